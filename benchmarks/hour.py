"""The default for an hour on `novels`, with a kill and a resume on the way; and what the hour buys over a minute."""

import shutil
import subprocess
import time
from pathlib import Path

import numpy as np

import gptlab
from gptlab.data.tasks import read_tasks

from common import COMMAND, HERE, Figures
from common import gptlab as command

FOLDER = HERE.parent / "runs/hour"  # an hour's model is worth keeping
EXAMPLE = HERE.parent / "examples/novels.gptlab"
EXAMPLE_BYTES = 3_000_000
TASKS = ("blimp", "lambada", "arc_easy", "piqa")
LIMIT = 2000  # items of each
KILL_AT = 1230  # seconds of training
PROMPT = "It was late in the evening when"


def _progress(folder: Path) -> Figures:
    """The newest record of the training loss."""
    records = gptlab.read_metrics(folder) if (folder / "metrics.jsonl").exists() else []
    return next((each for each in reversed(records) if "train_loss" in each), {"seconds": 0})


def train_with_a_kill() -> Figures:
    began = time.perf_counter()
    with subprocess.Popen([COMMAND, "train", "--data", "novels", "--seconds", "1h", "--out", FOLDER]) as first:
        while _progress(FOLDER)["seconds"] < KILL_AT:
            if first.poll() is not None:
                raise RuntimeError("the run ended before it could be killed")
            time.sleep(10)
        first.kill()
    killed_at = _progress(FOLDER)
    run = command("train", "--resume", "--out", FOLDER)
    return run | {"killed_at": killed_at, "wall": time.perf_counter() - began}


def _blimp_without_a_space() -> float:
    """Its accuracy when each sentence begins the text, without the space that the harness puts in front."""
    items = read_tasks(["blimp"], LIMIT)["blimp"]
    scored = gptlab.logprobs(FOLDER, [sentence for item in items for sentence in item.choices])
    totals = np.reshape([each["logprobs"].sum() for each in scored], (-1, 2))
    return float(np.mean(totals.argmax(1) == [item.answer for item in items]))


def _example() -> Figures:
    """Make the small copy that the repository keeps."""
    command("quantize", FOLDER, "--max-bytes", EXAMPLE_BYTES, "--out", "small.gptlab")
    shutil.copyfile("small.gptlab", EXAMPLE)
    return {"bytes": EXAMPLE.stat().st_size, "val_bpb": command("eval", EXAMPLE)["val_bpb"]}


def describe(run: Figures) -> Figures:
    minute = command("train", "--data", "novels", "--out", "minute")
    keys = ("val_bpb", "n_params", "train_tokens", "steps", "artifact_bytes", "peak_memory_bytes", "wall")
    runs = {}
    for name, each in {"a minute": minute, "an hour": run}.items():
        runs[name] = {key: each[key] for key in keys} | {"model": each["config"]["model"]}
    tasks = gptlab.compare([minute["run_dir"], FOLDER], tasks=TASKS, limit=LIMIT)["tasks"]
    records = gptlab.read_metrics(FOLDER)
    return {
        "runs": runs,
        "killed_at": {key: run["killed_at"][key] for key in ("step", "seconds")},
        "resumed_from_step": run["resumed_from_step"],
        "curve": [(each["seconds"], each["val_bpb"]) for each in records if "evaluation" in each],
        "prompt": PROMPT,
        "samples": gptlab.sample(FOLDER, PROMPT, tokens=100, count=5),
        "tasks": {task: dict(zip(runs, scores.values())) for task, scores in tasks.items()},
        "all_of_blimp": gptlab.evaluate(FOLDER, tasks="blimp")["tasks"]["blimp"],
        "blimp_without_a_space": _blimp_without_a_space(),
        "example": _example(),
    }


def hour() -> Figures:
    if FOLDER.exists():
        raise SystemExit(f"this benchmark keeps its run in {FOLDER}. Move that folder away first.")
    return describe(train_with_a_kill())
