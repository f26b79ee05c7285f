"""README.md, as nbs/index.ipynb gives it."""

import re
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parent.parent


def readme() -> str:
    """The index's text, with its links made relative to the top of the repository."""
    text = "\n\n".join(cell.source for cell in nbformat.read(ROOT / "nbs/index.ipynb", as_version=4).cells)
    return "<!-- Made from nbs/index.ipynb: edit that. -->\n\n" + re.sub(r"\]\((?!https?:|#)", "](nbs/", text) + "\n"
