"""On an NVIDIA GPU: `golf` against compiled PyTorch, `gpt2`, and agreement with the CPU."""

import subprocess
import sys
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from gptlab import load, read_metrics
from gptlab.ops import logsumexp, pick
from gptlab.tensors import named

from common import HERE, Figures, gptlab, interleave, process, text


def _train(preset: str, steps: int, settings: dict[str, Any], platform: str) -> Figures:
    settings = settings | {"eval.max_tokens": 4096, "log.sample_tokens": 0, "artifact.max_bytes": 0}
    flags = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    flags += ["--preset", preset, "--steps", str(steps), "--set", "train.evaluations=1", "--backend", "jax"]
    return gptlab("train", "--data", text("python-docs"), *flags, JAX_PLATFORMS=platform)


def _speed(result: Figures) -> float:
    return result["train_tokens"] / result["train_time_ms"] * 1e3


def measure(device: str, steps: int, golf: dict[str, Any], gpt2: dict[str, Any]) -> Figures:
    """Tokens a second, and losses. The device and sizes are arguments so that a CPU can try this code."""
    curves = {}
    for name, platform, precision in [
        ("cpu", "cpu", "float32"),
        ("float32", device, "float32"),
        ("bfloat16", device, "bfloat16"),
    ]:
        run = _train("golf-tiny", 20, {"train.precision": precision}, platform)
        curves[name] = np.array([r["train_loss"] for r in read_metrics(run["run_dir"]) if "train_loss" in r])

    run = _train("golf", 5, golf, device)
    model = load(run["run_dir"]).model
    shape = golf["train.batch_size"], model.config.context + 1
    rows = np.random.default_rng(0).integers(0, model.config.vocab_size, shape[1]) + np.zeros(shape, int)
    save_file(named(model) | {"rows": rows}, "golf.safetensors")
    logits = model(rows[:1, :-1])

    def theirs() -> float:
        result = process(sys.executable, HERE / "torch_golf.py", "golf.safetensors", steps, device)
        if not np.isclose(result["first_loss"], (logsumexp(logits) - pick(logits, rows[:1, 1:])).mean(), rtol=0.01):
            raise RuntimeError("the PyTorch model is not the same model")
        return result["tokens_per_second"]

    speeds = interleave(
        {
            "golf, gptlab": lambda: _speed(_train("golf", steps, golf, device)),
            "golf, compiled PyTorch": theirs,
            "gpt2, gptlab": lambda: _speed(_train("gpt2", steps, gpt2, device)),
        }
    )
    gaps = {name: np.abs(curves[name] - curves["cpu"]).max().item() for name in ("float32", "bfloat16")}
    return {"tokens_per_second": speeds, "loss_gaps": gaps}


def gpu() -> Figures:
    try:
        name = subprocess.check_output(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"], text=True)
    except (OSError, subprocess.CalledProcessError):
        print("There is no NVIDIA GPU.")
        return {}
    gpt2 = {"train.batch_size": 16, "data.tokenizer": "byte", "model.vocab_size": 50_257}
    return {"gpu": name.strip(), **measure("cuda", 50, {"train.batch_size": 64}, gpt2)}
