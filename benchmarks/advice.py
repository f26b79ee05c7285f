"""Is a run's advice right? Each of three runs is given all three remedies."""

from pathlib import Path

from common import Figures, gptlab, text

CASES: dict[str, Figures] = {
    "few steps": {"size": 2_000_000, "dim": 64, "steps": 100},
    "a tiny model": {"size": 2_000_000, "dim": 16, "steps": 1500},
    "little text": {"size": 20_000, "dim": 64, "steps": 250},
}


def _train(size: int, dim: int, steps: int) -> Figures:
    code = text("python-10mb").read_text("utf-8")
    Path("train.txt").write_text(code[:size], "utf-8")
    Path("val.txt").write_text(code[-60_000:], "utf-8")
    settings: Figures = {"model.dim": dim, "model.num_heads": max(1, dim // 32), "model.num_layers": 2}
    settings |= {"model.context": 64}
    settings |= {"model.arch": "golf", "train.batch_size": 16, "log.sample_tokens": 0, "eval.periodic_tokens": 8192}
    flags = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    return gptlab("train", "--data", "train.txt", "--val", "val.txt", "--vocab-size", 512, "--steps", steps, *flags)


def advice() -> Figures:
    found = {}
    for name, case in CASES.items():
        remedies = {"time": {"steps": 4 * case["steps"]}, "size": {"dim": 2 * case["dim"]}}
        remedies |= {"text": {"size": 4 * case["size"]}}
        run = _train(**case)
        found[name] = {"limited_by": run["limited_by"], "val_bpb": run["val_bpb"]}
        found[name] |= {remedy: _train(**case | change)["val_bpb"] for remedy, change in remedies.items()}
    return found
