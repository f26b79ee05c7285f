"""README.md, as nbs/index.ipynb gives it."""

import configparser
import json
import re
from pathlib import Path
from statistics import mean, stdev

import nbformat

ROOT = Path(__file__).resolve().parent.parent
DEMO = "<!-- On the site, that model writes here. -->"


def headline() -> dict[str, str]:
    """The figures that the index names in double braces, from the benchmarks' results."""
    stored = json.loads((ROOT / "benchmarks/results.json").read_text())
    names = {"tinyshakespeare-100kb": "100 kB of Shakespeare", "tinyshakespeare": "1 MB of Shakespeare"}
    names |= {"python-docs": "Python's documentation", "python-10mb": "10 MB of Python code"}
    names |= {"moby-dick": "*Moby-Dick*", "tour-du-monde": "*Le Tour du monde*, in French"}
    lines = []
    for name, label in names.items():
        found = stored[f"minute:{name}"]["figures"]
        xz, ppmd, zpaq = (f"{found['baselines'][key]:.3f}" for key in ("xz", "ppmd", "zpaq"))
        default = f"**{mean(found['network_val_bpb']):.3f}** ± {stdev(found['network_val_bpb']):.3f}"
        best, adapted = (f"{mean(found[key]):.3f}" for key in ("val_bpb", "adapted"))
        wall = f"{mean(found['wall']):.0f} s"
        lines.append(f"| {label} | {xz} | {ppmd} | {default} | {wall} | {best} | {adapted} | {zpaq} |")
    rows = stored["compression"]["figures"]["rows"]
    (their_size, their_score), (size, score) = next(iter(rows.values())), rows["`--max-bytes` at 60% of that"]
    novels = stored["hour"]["figures"]["runs"]
    return {
        "novels_minute": f"{novels['a minute']['val_bpb']:.3f}",
        "novels_hour": f"{novels['an hour']['val_bpb']:.3f}",
        "minute": "\n".join(lines),
        "smaller": f"{1 - size / their_size:.0%}",
        "smaller_cost": f"{score - their_score:.4f}",
    }


def git_url() -> str:
    settings = configparser.ConfigParser()
    settings.read(ROOT / "settings.ini")
    return settings["DEFAULT"]["git_url"]


def with_figures(text: str) -> str:
    figures = headline() | {"git_url": git_url()}
    return re.sub(r"\{\{(\w+)\}\}", lambda name: figures[name[1]], text)


def readme() -> str:
    """The index's text, with its figures, and its links made relative to the top of the repository."""
    text = "\n\n".join(cell.source for cell in nbformat.read(ROOT / "nbs/index.ipynb", as_version=4).cells)
    text = text.replace(f"{DEMO}\n\n", "")
    text = re.sub(r"\]\((?!https?:|#)", "](nbs/", with_figures(text))
    return f"<!-- Made from nbs/index.ipynb: edit that. -->\n\n{text}\n"
