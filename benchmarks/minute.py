"""The default and `best` after a minute, against the compressors; its samples; and other ways to spend that minute."""

import json
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gptlab import read_metrics
from gptlab.run.presets import PRESETS

from common import HERE, Figures, gptlab, process, text
from sample_quality import splits_of

ORDER = PRESETS["best"].settings["train"]["ngram_order"]
SAMPLERS: dict[str, Figures] = {
    "temperature 1": {"temperature": 1},
    "temperature 0.7": {"temperature": 0.7, "hold_repeats": False},
    "temperature 1, min-p 0.1": {"temperature": 1, "min_p": 0.1},
    "temperature 0.7, repetition penalty 1.2": {"temperature": 0.7, "repetition_penalty": 1.2, "hold_repeats": False},
}


def _train(name: str, *flags: object) -> Figures:
    if name == "python-10mb":
        flags += ("--set", "data.val_fraction=0.02")
    return gptlab("train", "--data", text(name), "--backend", "jax", *flags)


def with_counts(run: Figures) -> Figures:
    """What `best` would have made of a run of the default, whose network is the same."""
    return gptlab("train", "--resume", "--out", run["run_dir"], "--set", f"train.ngram_order={ORDER}")


def _zpaq_bytes(content: bytes) -> int:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text").write_bytes(content)
        subprocess.run(["zpaq", "add", "a.zpaq", "text", "-m5", "-t1"], cwd=folder, check=True, capture_output=True)
        return Path(folder, "a.zpaq").stat().st_size


def _zpaq(run: str) -> float:
    """Bits per byte of the validation text, after the training text."""
    before, held_out = splits_of(run)
    # zpaq sizes its tables by the power of two above its input, so both inputs must be under the same one.
    power = 1 << (len(before) + len(held_out) + 4096).bit_length() - 1
    before = bytes(max(0, power - len(before)) if power >= 1 << 20 else 0) + before
    return 8 * (_zpaq_bytes(before + held_out) - _zpaq_bytes(before)) / len(held_out)


def minute(name: str) -> Figures:
    """Three seeds of 60 seconds, through the command line. What follows is not timed, and shares the cores."""
    if not shutil.which("zpaq"):
        sys.exit("this benchmark needs zpaq: apt install zpaq, or brew install zpaq")
    networks = [_train(name, "--seed", seed) for seed in range(3)]
    first = networks[0]["run_dir"]
    samplers = {"default": Figures()} | (SAMPLERS if name == "python-docs" else {})
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(with_counts, networks))
        program = [sys.executable, HERE / "sample_quality.py", first]
        samples = {
            label: pool.submit(process, *program, json.dumps(options), OPENBLAS_NUM_THREADS="1")
            for label, options in samplers.items()
        }
        zpaq = pool.submit(_zpaq, first)
        adapted = list(pool.map(lambda run: gptlab("eval", run["run_dir"], "--adapt", "--backend", "jax"), runs))
    keys = ("val_bpb", "network_val_bpb", "artifact_val_bpb", "artifact_bytes", "steps", "n_params", "ngrams")
    return {key: [run[key] for run in runs] for key in keys} | {
        "network_artifact_bytes": [run["artifact_bytes"] for run in networks],
        "wall": [run["wall"] for run in networks],
        "adapted": [each["val_bpb"] for each in adapted],
        "members": runs[0]["config"]["model"]["members"],
        "baselines": runs[0]["baselines"] | {"zpaq": zpaq.result()},
        "curve": [(each["seconds"], each["val_bpb"]) for each in read_metrics(first) if "evaluation" in each],
        "samples": {label: each.result() for label, each in samples.items()},
    }


def ensembles() -> Figures:
    """On the shortest text: the minute on one network, and half of it on an ensemble that teaches one for the rest."""
    name, student = "tinyshakespeare-100kb", ["--plugin", HERE / "distillation.py", "--set", "model.arch=student"]
    alone = ["--set", "model.members=1", "--set", "model.dim=96"]
    runs = {"one network": _train(name, *alone), "the teacher": _train(name, "--seconds", 30, "--out", "teacher")}
    runs["its student"] = _train(
        name, *student, "--seconds", 30, "--set", "model.members=1", "--set", "model.dropout=0"
    )
    return {label: {key: run[key] for key in ("val_bpb", "n_params")} for label, run in runs.items()}
