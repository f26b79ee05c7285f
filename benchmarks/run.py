"""Run the benchmarks that are named, or all of them, and rewrite nbs/benchmarks.ipynb from results.json."""

import compileall
import contextlib
import functools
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

import jax
from hour import hour
from kneser_ney import kneser_ney

from gptlab.core.files import write_json

from advice import advice
from artifacts import compression
from chat_speed import chat, lists, prompts
from common import HERE, TEXTS, Figures
from gpu import gpu
from ideas import papers, parts, record
from lora import large_lora, lora
from memory import finetuning, memory
from minute import ensembles, minute
from pages import pages
from racing import step
from referee import referee
from scaling import preparing, scaling
from search import search
from speed import around_training, default_step, precision
from step_parts import griffin, mlx_step, peak_share, sampling, step_costs
from task_scores import blimp, harness, lambada
from widget_cost import widget

PARTS: dict[str, Callable[[], Figures]] = {
    **{part.__name__: part for part in (step, default_step, precision, around_training)},
    **{f"minute:{name}": functools.partial(minute, name) for name in TEXTS},
    **{part.__name__: part for part in (hour, kneser_ney, ensembles, advice)},
    **{part.__name__: part for part in (lambada, harness, blimp, chat, prompts, pages, lists)},
    **{part.__name__: part for part in (step_costs, mlx_step, sampling, griffin, peak_share, scaling, preparing)},
    **{f"finetuning:{preset}": functools.partial(finetuning, preset) for preset in ("finetune", "lora")},
    **{
        part.__name__: part
        for part in (lora, large_lora, memory, compression, record, papers, parts, referee, search, widget, gpu)
    },
}


def machine() -> str:
    about = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    cpu = found[1] if (found := re.search(r"model name\s*: (.*)", about)) else platform.processor()
    if family := re.search(r"cpu family\s*: (\d+)", about):  # a virtual machine's model name says little
        cpu += f" (family {family[1]}, {'with' if 'avx512f' in about else 'no'} AVX-512)"
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("jax", "torch"))
    return f"{os.cpu_count()} cores of {cpu}, {platform.system()}, Python {platform.python_version()}, {versions}"


def main(names: list[str]) -> None:
    if unknown := set(names) - set(PARTS):
        sys.exit(f"no such benchmark: {', '.join(unknown)}. Choose from: {', '.join(PARTS)}")
    os.environ["JAX_PLATFORMS"] = "cpu"  # like the baselines; the GPU part asks for its device itself
    jax.config.update("jax_platforms", "cpu")
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    compileall.compile_dir(HERE.parent / "gptlab", quiet=1)  # as pip does when it installs a package
    path = HERE / "results.json"
    for name in names or PARTS:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            figures = PARTS[name]()
        if figures:
            write_json(path, json.loads(path.read_text()) | {name: {"machine": machine(), "figures": figures}})
    subprocess.run([sys.executable, HERE.parent / "tools/refresh.py", HERE.parent / "nbs/benchmarks.ipynb"], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
