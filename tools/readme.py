"""README.md, as nbs/index.ipynb gives it."""

import json
import re
from pathlib import Path
from statistics import median

import nbformat

ROOT = Path(__file__).resolve().parent.parent


def headline() -> dict[str, str]:
    """The figures that the index names in double braces, from the benchmarks' results."""
    stored = json.loads((ROOT / "benchmarks/results.json").read_text())
    seconds = stored["race:tinyshakespeare"]["figures"]["seconds"]
    sooner = {who: median(a / b for a, b in zip(seconds["baseline"], seconds[who])) for who in ("cold", "warm")}
    rows = stored["compression"]["figures"]["rows"]
    (their_size, their_score), (size, score) = next(iter(rows.values())), rows["`--max-bytes` at 60% of that"]
    return {
        **{f"sooner_{who}": f"{ratio:.0f}" for who, ratio in sooner.items()},
        "three_minutes": f"{median(stored['three_minutes:tinyshakespeare']['figures']['val_bpb']):.2f}",
        "smaller": f"{1 - size / their_size:.0%}",
        "smaller_cost": f"{score - their_score:.4f}",
    }


def with_figures(text: str) -> str:
    figures = headline()
    return re.sub(r"\{\{(\w+)\}\}", lambda name: figures[name[1]], text)


def readme() -> str:
    """The index's text, with its figures, and its links made relative to the top of the repository."""
    text = "\n\n".join(cell.source for cell in nbformat.read(ROOT / "nbs/index.ipynb", as_version=4).cells)
    text = re.sub(r"\]\((?!https?:|#)", "](nbs/", with_figures(text))
    return f"<!-- Made from nbs/index.ipynb: edit that. -->\n\n{text}\n"
