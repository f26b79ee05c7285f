"""Peak memory on a CPU: the estimate against the real thing, and fine-tuning SmolLM2."""

from common import Figures, gptlab, text

_BRIEF = ["--steps", "2", "--backend", "jax", "--set", "eval.max_tokens=512", "--set", "log.sample_tokens=0"]


def memory() -> Figures:
    """Bytes: what `gptlab info` says of a run's settings, and the peak of a first run's resident set."""
    found = {}
    for preset, batch in [("golf-tiny", 16), ("chargpt", 8), ("golf", 2)]:
        flags = ["--preset", preset, "--set", f"train.batch_size={batch}", "--set", "artifact.max_bytes=0"]
        flags += [*_BRIEF, "--set", "train.evaluations=1"]
        empty_cache = {"JAX_COMPILATION_CACHE_DIR": f"compiled-{preset}"}
        run = gptlab("train", "--data", text("python-docs"), *flags, **empty_cache)
        estimate = gptlab("info", "--config", f"{run['run_dir']}/config.json")["memory_bytes"]
        found[f"{preset}, batch {batch}"] = {"estimate": estimate, "peak": run["peak_memory_bytes"]}
    return found


def finetuning(preset: str) -> Figures:
    """Two steps of SmolLM2-135M, with the preset's own batch and context."""
    flags = ["--init", "HuggingFaceTB/SmolLM2-135M", "--preset", preset]
    run = gptlab("train", "--data", text("python-docs"), *flags, *_BRIEF)
    return {"peak_memory_bytes": run["peak_memory_bytes"]}
