"""Your GPT: each function that you have written, and the solution for each that you have not.

`check` saves a function that passes in `my_answers/`, as a file with its name. Delete that file to go back to the
solution. All the functions live in this one module, so `attend` calls your `softmax`, whoever wrote `attend`.
"""

import os
from pathlib import Path

SOLUTIONS = Path(__file__).resolve().with_name("solutions.py")
ANSWERS = Path(os.environ.get("GPTLAB_ANSWERS") or SOLUTIONS.with_name("my_answers"))

for _path in [SOLUTIONS, *sorted(ANSWERS.glob("*.py"))]:
    exec(compile(_path.read_bytes(), _path, "exec"), globals())
