"""A notebook's stamp: a hash of its code and its stored outputs, which is written only after running it."""

import hashlib
import json
from pathlib import Path

from readme import ROOT

# A notebook whose code has these words shows what the file holds, so the file counts as its source too.
ALSO_SOURCE = {
    "from course import": "nbs/course.py",
    "from exercises import": "nbs/solutions.py",
    "from pictures import": "nbs/pictures.py",
    "glossary()": "nbs/reference/glossary.ipynb",
    "results.json": "benchmarks/results.json",
}


def needs_stamp(path: Path) -> bool:
    """The tests are no pages, and store no outputs."""
    return "tests" not in path.relative_to(ROOT).parts


def _digest(path: Path) -> str:
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    sources = ["".join(cell["source"]) for cell in cells]
    files = [(ROOT / name).read_text() for words, name in ALSO_SOURCE.items() if words in "".join(sources)]
    content = json.dumps([sources, [cell["outputs"] for cell in cells], files], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def stamp(path: Path) -> None:
    notebook = json.loads(path.read_bytes())
    notebook["metadata"]["stamp"] = _digest(path)
    path.write_text(json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n")


def unstamped() -> list[Path]:
    """The notebooks whose stored outputs do not come from their present source."""
    paths = [path for path in sorted(ROOT.glob("nbs/**/*.ipynb")) if ".ipynb_checkpoints" not in path.parts]
    stamps = {path: json.loads(path.read_bytes())["metadata"].get("stamp") for path in filter(needs_stamp, paths)}
    return [path for path, found in stamps.items() if found != _digest(path)]
