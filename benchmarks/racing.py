"""Against nanoGPT's CPU recipe: the time of a step, the time to its score, and the score after three minutes."""

import functools
import statistics
import tempfile

from gptlab import read_metrics

from common import Figures, baseline, gptlab, interleave, text


def _train(name: str, *flags: object, **environment: str) -> Figures:
    return gptlab("train", "--data", text(name), "--backend", "jax", *flags, **environment)


@functools.cache
def step() -> Figures:
    """Milliseconds a step of the same model and batch."""
    data, steps = text("tinyshakespeare"), 250

    def ours() -> float:
        flags = ["--set", "eval.max_tokens=64", "--set", "log.sample_tokens=0", "--until", steps]
        return _train("tinyshakespeare", "--preset", "nanogpt-cpu", *flags)["train_time_ms"] / steps

    def theirs(mode: str) -> float:
        return baseline("--text", data, "--steps", steps, "--mode", mode, "--evaluations", 0)["seconds"] / steps * 1e3

    return interleave({"gptlab": ours} | {mode: functools.partial(theirs, mode) for mode in ("eager", "compiled")})


def race(name: str) -> Figures:
    """The whole `quick` process, with empty and with warm caches, against the baseline's steps alone."""
    mode = min(("eager", "compiled"), key=step().__getitem__)
    runs: dict[str, list[Figures]] = {"baseline": [], "cold": [], "warm": []}
    for seed in range(3):
        flags = ["--text", text(name), "--mode", mode, "--seed", seed, "--evaluations", 1 if seed else 5]
        runs["baseline"].append(baseline(*flags))
        with tempfile.TemporaryDirectory() as cache:
            for caches in ("cold", "warm"):
                runs[caches].append(_train(name, "--preset", "quick", "--seed", seed, GPTLAB_CACHE=cache))
    losses = [run["val_loss"] for run in runs["baseline"]]
    if name == "tinyshakespeare" and not 1.86 <= statistics.median(losses) <= 1.92:
        raise RuntimeError(f"the baseline is not nanoGPT's recipe: its losses are {losses}")
    return {
        "mode": mode,
        "seconds": {who: [run["seconds" if who == "baseline" else "wall"] for run in runs[who]] for who in runs},
        "bpb": {who: [run["val_bpb"] for run in runs[who]] for who in ("baseline", "cold")},
        "losses": losses,
        "curve": runs["baseline"][0]["curve"],
    }


def three_minutes(name: str) -> Figures:
    """The default preset for 180 seconds, with three seeds."""
    runs = [_train(name, "--seconds", 180, "--seed", seed, "--set", "eval.periodic_tokens=0") for seed in range(3)]
    records = [record for record in read_metrics(runs[0]["run_dir"]) if "val_bpb" in record]
    return {
        "curve": [(record["seconds"], record["val_bpb"]) for record in records],
        "context": runs[0]["protocol"]["context"],
        **{key: [run[key] for run in runs] for key in ("val_bpb", "steps", "n_params")},
    }
