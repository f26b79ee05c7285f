"""Against nanoGPT's CPU recipe: the time of a step, the time to its score, and scores on other texts."""

import functools
import statistics
import tempfile

from gptlab import read_metrics

from common import Figures, baseline, gptlab, interleave, text


@functools.cache
def step() -> Figures:
    """Milliseconds a step of the same model and batch."""
    data, steps = text("tinyshakespeare"), 120

    def ours() -> float:
        flags = ["--set", "eval.max_tokens=64", "--set", "log.sample_tokens=0", "--until", steps]
        return gptlab("train", "--preset", "nanogpt-cpu", "--data", data, *flags)["train_time_ms"] / steps

    def theirs(mode: str) -> float:
        return baseline("--text", data, "--steps", steps, "--mode", mode, "--evaluations", 0)["seconds"] / steps * 1e3

    return interleave({"gptlab": ours} | {mode: functools.partial(theirs, mode) for mode in ("eager", "compiled")})


def race() -> Figures:
    """The whole `quick` process, with empty and with warm caches, against the baseline's steps alone."""
    data, mode = text("tinyshakespeare"), min(("eager", "compiled"), key=step().__getitem__)
    runs: dict[str, list[Figures]] = {"baseline": [], "cold": [], "warm": []}
    for seed in range(3):
        runs["baseline"].append(
            baseline("--text", data, "--mode", mode, "--seed", seed, "--evaluations", 1 if seed else 5)
        )
        with tempfile.TemporaryDirectory() as cache:
            for caches in ("cold", "warm"):
                runs[caches].append(
                    gptlab("train", "--preset", "quick", "--data", data, "--seed", seed, GPTLAB_CACHE=cache)
                )
    losses = [run["val_loss"] for run in runs["baseline"]]
    if not 1.86 <= statistics.median(losses) <= 1.92:
        raise RuntimeError(f"the baseline is not nanoGPT's recipe: its losses are {losses}")
    seconds = {name: [run["seconds" if name == "baseline" else "wall"] for run in each] for name, each in runs.items()}
    scores = {name: [run["val_bpb"] for run in runs[name]] for name in ("baseline", "cold")}
    return {
        "mode": mode,
        "seconds": seconds,
        "bpb": scores,
        "losses": losses,
        "curve": runs["baseline"][0]["curve"],
    }


def three_minutes() -> Figures:
    """The default preset for 180 seconds on Tiny Shakespeare."""
    result = gptlab("train", "--seconds", 180, "--data", text("tinyshakespeare"), "--set", "eval.periodic_tokens=0")
    curve = [
        (record["seconds"], record["val_bpb"]) for record in read_metrics(result["run_dir"]) if "val_bpb" in record
    ]
    return {"curve": curve, **{key: result[key] for key in ("val_bpb", "steps", "n_params")}}


def other_texts() -> Figures:
    """`quick` and the baseline on two other texts, with the same settings, over three seeds."""
    scores = {}
    for name in ("python-docs", "python-code"):
        quick = [gptlab("train", "--preset", "quick", "--data", text(name), "--seed", seed) for seed in range(3)]
        theirs = [baseline("--text", text(name), "--seed", seed) for seed in range(3)]
        scores[name] = {
            "quick": [run["val_bpb"] for run in quick],
            "baseline": [run["val_bpb"] for run in theirs],
        }
    return scores
