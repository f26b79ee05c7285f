"""Scores after a minute, against nanoGPT's recipe and the compressors; and a step against PyTorch's."""

import functools
import tempfile

from gptlab import read_metrics

from common import Figures, baseline, gptlab, interleave, text


def _train(name: str, *flags: object, **environment: str) -> Figures:
    return gptlab("train", "--data", text(name), "--backend", "jax", *flags, **environment)


def step() -> Figures:
    """Milliseconds a step of the same model and batch."""
    data, steps = text("tinyshakespeare"), 100

    def ours() -> float:
        flags = ["--set", "eval.max_tokens=64", "--set", "log.sample_tokens=0", "--until", steps]
        return _train("tinyshakespeare", "--preset", "nanogpt-cpu", *flags)["train_time_ms"] / steps

    def theirs(mode: str) -> float:
        return baseline("--text", data, "--steps", steps, "--mode", mode, "--evaluations", 0)["seconds"] / steps * 1e3

    return interleave({"gptlab": ours} | {mode: functools.partial(theirs, mode) for mode in ("eager", "compiled")})


def minute(name: str, preset: str) -> Figures:
    """One run of 60 seconds, through the command line and with empty caches. Ours are then also scored adapting."""
    flags = ["--preset", preset, "--seconds", 60, "--set", "train.evaluations=6"]
    flags += ["--set", "data.val_fraction=0.02"] * (name == "python-10mb")
    with tempfile.TemporaryDirectory() as cache:
        run = _train(name, *flags, GPTLAB_CACHE=cache)
        figures = {key: run[key] for key in ("val_bpb", "steps", "n_params", "baselines", "kept_step")}
        if preset != "nanogpt-cpu":
            adapted = gptlab("eval", run["run_dir"], "--adapt", "--backend", "jax", GPTLAB_CACHE=cache)
            figures |= {"adapted": adapted["val_bpb"], "bytes_a_second": adapted["val_bytes"] / adapted["seconds"]}
    curve = [(each["seconds"], each["val_bpb"]) for each in read_metrics(run["run_dir"]) if "evaluation" in each]
    return figures | {"curve": curve}
