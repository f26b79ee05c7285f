"""Bring edited notebooks up to date: format, export, run, and store clean outputs.

With no arguments, it takes the notebooks that differ from the last commit, or whose outputs are out of date.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from readme import ROOT, readme
from stamps import needs_stamp, stamp, unstamped


def changed() -> list[Path]:
    listing = ["git", "ls-files", "--modified", "--others", "--exclude-standard", "nbs/*.ipynb"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    return sorted({*unstamped(), *(ROOT / name for name in names if (ROOT / name).exists())})


def execute(path: Path) -> bool:
    """Run a notebook in a new kernel and store what it shows. Progress on standard error is not kept."""
    notebook = nbformat.read(path, as_version=4)
    os.environ["GPTLAB_USE_STDERR"] = "1"
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    os.environ["GPTLAB_ANSWERS"] = str(ROOT / "build/no_answers")  # the lessons store what the solutions give
    for cell in notebook.cells:
        if "#| eval: false" in cell.source:
            cell.metadata["tags"] = ["skip-execution"]
    client = NotebookClient(
        notebook,
        resources={"metadata": {"path": path.parent}},
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
    )
    try:
        client.execute()
    except CellExecutionError as error:
        print(error, file=sys.stderr)
        return False
    for cell in notebook.cells:
        cell.metadata.pop("tags", None)
        cell.metadata.pop("jupyter", None)
        if path.parent.name == "nbs" and re.match(r"(#\| export.*\n)?#\| (hide|fold)", cell.source):
            cell.metadata["jupyter"] = {"source_hidden": True}  # JupyterLab folds it
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr" and needs_stamp(path)]
    nbformat.write(notebook, path)
    subprocess.run(["nbdev_clean", "--fname", path], check=True)
    if needs_stamp(path):
        stamp(path)
    return True


def main() -> int:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    paths = [Path(name).resolve() for name in sys.argv[1:]] or changed()
    if paths:
        subprocess.run(["ruff", "format", "--quiet", *paths], check=True)
    subprocess.run(["nbdev_export"], cwd=ROOT, check=True)
    (ROOT / "README.md").write_text(readme())
    failures = 0
    for path in paths:
        start = time.monotonic()
        passed = execute(path)
        failures += not passed
        print(f"{'ok' if passed else 'FAILED'} {path.name} ({time.monotonic() - start:.0f} s)", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
