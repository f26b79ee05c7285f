"""The step, against PyTorch; and the time that goes on adapting and on waiting."""

import json
import platform
import subprocess

import numpy as np
from safetensors.numpy import save_file

from gptlab.architectures import build_model, flops_per_token
from gptlab.core.cpp_extension import FLAGS, SOURCES, compilers
from gptlab.core.devices import usable_cores
from gptlab.run.config import resolve
from gptlab.tensors import state_dict

from common import HERE, Figures, gptlab, interleave, race, text

SHAPE = {"model.dim": 96, "model.num_layers": 2, "model.num_heads": 3, "model.context": 512, "train.batch_size": 4}


def fma_peak() -> float:
    """GFLOP/s of all the cores at once: the best of five tries."""
    native = ["-march=native"] if platform.machine() == "x86_64" else []
    subprocess.run([*compilers()[0], *FLAGS, *native, "-I", SOURCES, HERE / "fma_peak.cc", "-o", "peak"], check=True)
    tries = ([subprocess.Popen("./peak", stdout=subprocess.PIPE) for _ in range(usable_cores())] for _ in range(5))
    return max(sum(float(core.communicate()[0]) for core in cores) for cores in tries)


def default_step() -> Figures:
    """Seconds a step of the default and of `best`, at one small shape."""
    programs: dict[str, tuple[list[str], dict[str, str]]] = {}
    flops = {}
    for preset in ("laptop", "best"):
        settings = SHAPE | {"preset": preset, "model.dropout": 0, "data.vocab_size": 1024}
        settings |= {f"model.{part}": True for part in ("key_offset", "token_shift", "xsa") if preset == "best"}
        line = ["gptlab_step.py", str(text("tinyshakespeare")), json.dumps(settings)]
        programs[preset] = (line, {})
        flops[preset] = 2048 * flops_per_token(build_model(resolve(settings, {"model.vocab_size": 1024}).model))
    model = build_model(resolve(SHAPE, {"model.vocab_size": 1024}).model, seed=0)
    save_file(state_dict(model) | {"rows": np.random.default_rng(0).integers(0, 1024, (4, 513))}, "default.safetensors")
    programs |= {mode: (["torch_step.py", "golf", "default.safetensors", mode], {}) for mode in ("eager", "compiled")}
    seconds = {name: found["seconds"] for name, found in race(programs, steps=10, rounds=11).items()}
    return {"seconds": seconds, "flops": flops, "peak": fma_peak()}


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
