"""Check that gptlab/ and README.md are what the notebooks export, and that their stored outputs are fresh."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat

from readme import ROOT, readme
from stamps import unstamped


def stale_modules() -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "nbs", Path(folder, "nbs"))
        shutil.copy(ROOT / "settings.ini", folder)
        subprocess.run([Path(sys.executable).with_name("nbdev_export")], cwd=folder, check=True)
        fresh, kept = (
            {str(path.relative_to(top)): path.read_text() for path in Path(top, "gptlab").rglob("*.py")}
            for top in (folder, ROOT)
        )
    return [f"{name} does not match its notebook" for name in sorted(fresh | kept) if fresh.get(name) != kept.get(name)]


def stale_outputs() -> list[str]:
    problems = [f"{path.relative_to(ROOT)} has changed since its outputs were stored" for path in unstamped()]
    for path in sorted(ROOT.glob("nbs/**/*.ipynb")):
        outputs = [output for cell in nbformat.read(path, as_version=4).cells for output in cell.get("outputs", [])]
        texts = [output.get("text") or output.get("data", {}).get("text/plain", "") for output in outputs]
        if any(output.output_type == "error" for output in outputs):
            problems.append(f"{path.name} has an error among its outputs")
        if any(re.search(r"(?<![\w.])/(tmp|home|root|Users|private|work)/", text) for text in texts):
            problems.append(f"{path.name} has a local path among its outputs")
    return problems


if __name__ == "__main__":
    found = stale_modules() + stale_outputs()
    if (ROOT / "README.md").read_text() != readme():
        found.append("README.md does not match nbs/index.ipynb")
    sys.exit("\n".join([*found, "Run: make sync"]) if found else 0)
