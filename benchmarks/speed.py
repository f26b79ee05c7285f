"""The step, against PyTorch; and the time that goes on adapting and on waiting."""

import itertools
import json
import platform
import random
import subprocess
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from gptlab.architectures import build_model, flops_per_token
from gptlab.commands.train import train
from gptlab.core.cpp_extension import FLAGS, SOURCES, compilers
from gptlab.core.devices import usable_cores
from gptlab.run.config import resolve
from gptlab.tensors import state_dict

from common import HERE, Figures, gptlab, interleave, race, text

SHAPE = {"model.dim": 96, "model.num_layers": 2, "model.num_heads": 3, "model.context": 512, "train.batch_size": 4}
LARGER_SHAPE = SHAPE | {"model.dim": 224, "model.num_layers": 5, "model.num_heads": 7}
GOLF: Figures = {"model.arch": "golf"}
ECHO: Figures = {
    "model.bigram_rows": 16384,
    "model.members": 1,
    "model.window": 0,
}  # golf's GPT, hints and a table
ECHO |= dict.fromkeys(["model.key_offset", "model.token_shift", "model.xsa", "model.value_embeddings"], False)
PRECISIONS = ("float32", "bfloat16")


def fma_peak() -> float:
    """GFLOP/s of all the cores at once: the best of five tries."""
    native = ["-march=native"] if platform.machine() == "x86_64" else []
    subprocess.run([*compilers()[0], *FLAGS, *native, "-I", SOURCES, HERE / "fma_peak.cc", "-o", "peak"], check=True)
    tries = ([subprocess.Popen("./peak", stdout=subprocess.PIPE) for _ in range(usable_cores())] for _ in range(5))
    return max(sum(float(core.communicate()[0]) for core in cores) for cores in tries)


def _steps_at(shape: Figures, steps: int) -> Figures:
    programs: dict[str, tuple[list[str], dict[str, str]]] = {}
    flops = {}
    for (arch, own), precision in itertools.product({"golf": GOLF, "echo": ECHO}.items(), PRECISIONS):
        settings = shape | own | {"model.dropout": 0, "data.vocab_size": 1024, "train.average": 0}
        settings |= {"train.matmul_precision": precision}
        name = f"{arch} {precision}"
        programs[name] = (["gptlab_step.py", str(text("tinyshakespeare")), json.dumps(settings)], {})
        flops[name] = 2048 * flops_per_token(build_model(resolve(settings, {"model.vocab_size": 1024}).model))
    model = build_model(resolve(shape, GOLF, {"model.vocab_size": 1024}).model, seed=0)
    save_file(state_dict(model) | {"rows": np.random.default_rng(0).integers(0, 1024, (4, 513))}, "default.safetensors")
    for mode, precision in itertools.product(("eager", "compiled"), ("float32", "autocast")):
        programs[f"{mode} {precision}"] = (["torch_step.py", "golf", "default.safetensors", mode, precision], {})
    seconds = {name: found["seconds"] for name, found in race(programs, steps=steps, rounds=7).items()}
    return {"seconds": seconds, "flops": flops}


def default_step() -> Figures:
    """Seconds a step of golf's GPT, of Echo and of PyTorch, at two shapes."""
    shapes = {"96 x 2": _steps_at(SHAPE, steps=30), "224 x 5": _steps_at(LARGER_SHAPE, steps=4)}
    return {"shapes": shapes, "peak": fma_peak()}


def _texts_that_are_not_prose() -> list[Path]:
    """A web server's log and a table, both made up, and some Python code."""
    rng = random.Random(0)
    paths = [f"/{rng.choice(['api', 'static', 'users'])}/{rng.randrange(5000)}" for _ in range(300)]
    log = [
        f"2026-03-{1 + i // 900:02} {i // 60 % 24:02}:{i % 60:02} 10.0.{rng.randrange(9)}.{rng.randrange(256)} "
        f"GET {rng.choice(paths)} {rng.choice([200, 200, 200, 304, 404])} {round(rng.expovariate(0.02))}ms\n"
        for i in range(20_000)
    ]
    Path("log.txt").write_text("".join(log))
    table = [f"{i},{rng.gauss(20, 4):.2f},{rng.choice(['north', 'south'])},{i % 7 * 3}\n" for i in range(40_000)]
    Path("table.txt").write_text("".join(table))
    Path("code.txt").write_bytes(text("python-10mb").read_text("utf-8")[:1_500_000].encode())
    return [Path("log.txt"), Path("table.txt"), Path("code.txt")]


def precision() -> Figures:
    """Bits per byte after equal steps of Echo, with its products in each precision, on three seeds."""
    cases = {path.stem: (path, SHAPE) for path in [text("tinyshakespeare"), *_texts_that_are_not_prose()]}
    cases["tinyshakespeare, 224 x 5"] = text("tinyshakespeare"), LARGER_SHAPE
    scores: Figures = {name: {each: [] for each in PRECISIONS} for name in cases}
    for (name, (path, shape)), each, seed in itertools.product(cases.items(), PRECISIONS, range(3)):
        settings = shape | ECHO | {"train.matmul_precision": each, "train.evaluations": 1}
        settings |= {"log.sample_tokens": 0}
        steps = 400 if shape is SHAPE else 150
        run = train(path, steps=steps, seed=seed, backend="jax", set=settings)
        scores[name][each].append(run["val_bpb"])
    return scores


def around_training() -> Figures:
    """Seconds of `eval --adapt`, and of all that is not training in a default run, with warm caches."""
    data = text("tinyshakespeare")

    def waiting() -> float:
        shape = [part for key, x in SHAPE.items() for part in ("--set", f"{key}={x}")]
        run = gptlab("train", "--data", data, "--steps", 30, *shape, "--backend", "jax")
        return run["wall"] - run["train_time_ms"] / 1000

    def adapt() -> float:
        return gptlab("eval", "runs/laptop-001", "--adapt", "--backend", "jax")["seconds"]

    waiting()  # to fill the caches
    adapt()
    return interleave({"waiting": waiting, "adapt": adapt})
