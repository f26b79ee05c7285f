"""The speed of single parts: MLX, sampling, Griffin at a long context, and each architecture's share of the peak."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gptlab.architectures import build_model, flops_per_token
from gptlab.backend import get_backend
from gptlab.core.runtime import training_tuned
from gptlab.data.loader import Batches
from gptlab.data.shards import Tokens
from gptlab.evaluation.generation import generate
from gptlab.ops import gather, logsumexp
from gptlab.run.config import resolve
from gptlab.run.machine_speed import faster_matmul_precision
from gptlab.tensors import state_dict
from gptlab.training.loop import Trainer
from gptlab.training.step import Hyperparams

from common import Figures, baseline, interleave


def _trainer(layer: dict[str, Any]) -> Trainer:
    config = resolve({"model.vocab_size": 256, "train.backend": "jax"}, layer)
    batches = Batches([Tokens([np.random.default_rng(0).integers(0, 256, 1 << 16)])], config.model["context"])
    model = build_model(config.model, seed=0)
    return Trainer(model, batches, get_backend(config.train.backend), config.train, config.optimizer, config.schedule)


def _seconds_a_token(layer: dict[str, Any]) -> float:
    trainer = _trainer(layer)
    trainer.fit()
    return trainer.progress.seconds / (trainer.progress.rows * trainer.batches.context)


def mlx_step() -> Figures:
    """Milliseconds a step of `golf-tiny`. gptlab loads MLX first, so both contenders have the same BLAS."""
    layer = {"preset": "golf-tiny", "model.vocab_size": 512, "train.backend": "mlx", "train.steps": 30}
    trainer = _trainer(layer)
    trainer.fit()
    from mlx_baseline import train

    model, size = trainer.model(), trainer.config.batch_size
    batches = [trainer.batches.rows(i * size, size) for i in range(31)]
    logits = model(batches[0][:, :-1])

    def theirs() -> float:
        loss, seconds = train(model.config, state_dict(model), batches)
        if not np.isclose(loss, (logsumexp(logits) - gather(logits, batches[0][:, 1:])).mean(), atol=1e-4):
            raise RuntimeError("the mlx.nn model is not the same model")
        return seconds * 1e3

    tokens = size * trainer.batches.context
    return interleave({"gptlab": lambda: _seconds_a_token(layer) * tokens * 1e3, "plain": theirs}, rounds=9)


def sampling() -> Figures:
    """Seconds for 256 tokens from `chargpt`."""
    model = build_model(resolve({"preset": "chargpt", "model.vocab_size": 65}).model, seed=0)

    def ours() -> float:
        start = time.perf_counter()
        generate(model, get_backend("jax"), [0], 256)
        return time.perf_counter() - start

    return interleave({"gptlab": ours, "torch": lambda: baseline("--sample", 256)["seconds"]})


def griffin() -> Figures:
    """The `griffin` preset at two contexts, with 8,192 tokens in a step at both."""
    layers = {
        str(context): {
            "preset": "griffin",
            "model.context": context,
            "train.batch_size": 8192 // context,
            "train.steps": 1,
        }
        for context in (512, 4096)
    }
    memory = {}
    for context, layer in layers.items():
        trainer = _trainer(layer)
        rows = trainer.backend.put_batch(trainer.batches.rows(0, trainer.config.batch_size))
        lowered: Any = trainer.step_config.compiled[1]
        hparams = Hyperparams(1, 1, 0, 0, 0, 1, rates=list(trainer.groups.values())).pack()
        account = lowered.lower(trainer.state, None, rows, hparams).compile().memory_analysis()
        memory[context] = account.temp_size_in_bytes * trainer.backend.device_count / 8192
    times = interleave({context: functools.partial(_seconds_a_token, layer) for context, layer in layers.items()})
    return {"seconds_a_token": times, "bytes_a_token": memory}


def peak_share() -> Figures:
    """GFLOP/s of a large matrix product, and of each architecture's whole step at one size."""
    x, product = jax.numpy.ones((2048, 2048)), jax.jit(lambda x: x @ x)
    product(x).block_until_ready()

    def peak() -> float:
        start = time.perf_counter()
        jax.block_until_ready([product(x) for _ in range(20)])
        return 20 * 2 * 2048**3 / (time.perf_counter() - start) / 1e9

    def speed(arch: str) -> float:
        layer = {"preset": f"{arch}-tiny", "model.dim": 256, "model.context": 128, "train.steps": 12}
        return flops_per_token(_trainer(layer).step_config.model) / _seconds_a_token(layer) / 1e9

    speeds = {arch: functools.partial(speed, arch) for arch in ("golf", "gpt2", "grug", "griffin")}
    return interleave({"peak": peak} | speeds, rounds=7)


def step_costs() -> Figures:
    """Milliseconds a step of golf's GPT, at 2,048 tokens, with one thing changed at a time."""
    usual: Figures = {"model.dim": 96, "model.num_layers": 3, "model.context": 128, "train.batch_size": 16}
    usual["model.arch"] = "golf"
    usual["train.matmul_precision"] = faster_matmul_precision(get_backend("jax"))
    changes: dict[str, Figures] = {
        "default": {},
        "context 512": {"model.context": 512, "train.batch_size": 4},
        "65,536 bigram rows": {"model.bigram_rows": 65_536},
        "width 256, Muon": {"model.dim": 256},
        "width 256, AdamW": {"model.dim": 256, "optimizer.name": "adamw"},
    }

    def timer(change: Figures) -> Callable[[], float]:
        config = resolve({"model.vocab_size": 1024, "train.steps": 1000} | usual | change)
        batches = Batches([Tokens([np.random.default_rng(0).integers(0, 1024, 100_000)])], config.model["context"])
        recipe = config.train, config.optimizer, config.schedule
        trainer = Trainer(build_model(config.model, 0), batches, get_backend("jax"), *recipe)
        trainer.backend.sync(trainer.update())

        def milliseconds() -> float:
            trainer.backend.sync([trainer.update() for _ in range(3)])  # the contender before has had the caches
            start = time.perf_counter()
            trainer.backend.sync([trainer.update() for _ in range(15)])
            return (time.perf_counter() - start) / 15 * 1e3

        return milliseconds

    with training_tuned():
        return interleave({name: timer(change) for name, change in changes.items()}, rounds=9)
