"""Memory and time of `prepare`, `train` and `eval` as the text grows tenfold."""

import json
import random
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from common import COMMAND, Figures, text


def _watch(*arguments: object) -> dict[str, float]:
    """A command's seconds, and the most memory that it held, less what is mapped from files."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"gptlab {arguments[0]} failed")
    return {"seconds": time.perf_counter() - start, "bytes": peak}


def scaling() -> Figures:
    """One file of shuffled lines from the benchmark texts, of which 1% is for validation."""
    lines = [line for name in ("python-docs", "python-code") for line in text(name).read_bytes().splitlines(True)]
    chance, figures = random.Random(0), {}
    for megabytes in (100, 1000):
        with open("large.txt", "wb") as file:
            while file.tell() < megabytes * 10**6:
                file.write(b"".join(chance.choices(lines, k=1000)))
        tokens, run = f"tokens{megabytes}", f"run{megabytes}"
        figures[str(megabytes)] = {
            "prepare": _watch("prepare", "large.txt", "--vocab-size", 1024, "--val-fraction", 0.01, "--out", tokens),
            "train": _watch("train", "--preset", "quick", "--data", tokens, "--out", run, "--backend", "jax"),
            "eval": _watch("eval", run, "--backend", "jax"),
        }
        scored = json.loads(Path(run, "result.json").read_text())["val_bytes"]
        if abs(scored / (megabytes * 10**4) - 1) > 0.02:
            raise RuntimeError(f"{scored:,} bytes were scored, which is not 1% of the text")
    return figures
