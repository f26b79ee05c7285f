"""Run notebooks with nbdev_test and count them, since it prints no count and is content with none.

`quick` is the package and the lessons. `system` is what starts many runs, processes or a browser. `lessons` is the
whole course, with its long runs and downloads.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

SYSTEM_FOLDERS = "tests|howto|experiments|ui|server"
# These export nothing, and mostly train with solutions.py. `make check` sees that they have passed with that very file.
LONG_LESSONS = "llama|induction|scaling|chat"
SELECTIONS = {
    "quick": [
        "--skip_folder_re",
        f"^([_.]|({SYSTEM_FOLDERS}|runs)$)",
        "--skip_file_re",
        rf"^([_.]|\d+_({LONG_LESSONS})\.)",
    ],
    "system": [
        *("--skip_folder_re", f"^(?!({SYSTEM_FOLDERS}|nbs)$)"),
        *("--skip_file_re", "|".join(f"^{path.name}$" for path in Path("nbs").glob("*.ipynb"))),
    ],
    "lessons": ["--file_re", r"^\d\d_", "--flags", "notest"],
}


def main(suite: str) -> int:
    command = [str(Path(sys.executable).with_name("nbdev_test")), "--n_workers", "2", "--do_print", "--timing"]
    command += SELECTIONS[suite]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on the other worker's core
    # Many notebooks compile the same programs. JAX's cache is keyed by their content, so they can share one.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path("data/cache/compiled").resolve()))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    os.environ["GPTLAB_ANSWERS"] = str(Path("build/no_answers").resolve())  # test the solutions, not a student's work
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout or ():
            lines.append(line)
            print(line, end="", flush=True)
    output = "".join(lines)
    ran = len(re.findall(r"- Completed \S.*?\.ipynb", output))
    failed = len(re.findall(r"\.ipynb$", output.partition("Failed On The Following")[2], re.MULTILINE))
    if process.returncode and not failed:  # a worker died, and took the list with it
        failed = max(1, output.count("Starting ") - ran)
        ran += failed
    for error in re.findall(r"(?s)Error in \S+\.ipynb:.*?(?=\n- Completed)", output):  # again, where a log ends
        first, *rest = error.strip().splitlines()
        print(first, *(line[:200] for line in rest[-12:]), sep="\n")
    skipped = output.count("skipped: ")
    print(f"{ran - failed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
    return 1 if failed or not ran else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
