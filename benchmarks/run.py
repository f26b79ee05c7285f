"""Run the benchmarks that are named, or all of them, and rewrite nbs/benchmarks.ipynb from results.json."""

import compileall
import contextlib
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import gptlab
from gptlab.files import write_json

from artifacts import compression
from common import HERE, Figures
from kernels import griffin, peak_share, sampling
from racing import other_texts, race, step, three_minutes
from search import search
from widget_cost import widget

PARTS: list[Callable[[], Figures]] = [
    step,
    race,
    three_minutes,
    other_texts,
    sampling,
    griffin,
    peak_share,
    compression,
    search,
    widget,
]


def machine() -> str:
    about = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    cpu = found[1] if (found := re.search(r"model name\s*: (.*)", about)) else platform.processor()
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("jax", "torch"))
    return f"{os.cpu_count()} cores of {cpu}, {platform.system()}, Python {platform.python_version()}, {versions}"


def main(names: list[str]) -> None:
    parts = {part.__name__: part for part in PARTS}
    if unknown := set(names) - set(parts):
        sys.exit(f"no such benchmark: {', '.join(unknown)}. Choose from: {', '.join(parts)}")
    compileall.compile_dir(HERE.parent / "gptlab", quiet=1)  # as pip does when it installs a package
    gptlab.tune()
    path = HERE / "results.json"
    for name in names or parts:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            figures = {"machine": machine(), "figures": parts[name]()}
        write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | {name: figures})
    subprocess.run([sys.executable, HERE.parent / "tools/refresh.py", HERE.parent / "nbs/benchmarks.ipynb"], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
