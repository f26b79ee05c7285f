"""gptlab's step as a contender on a GPU, with the device's peak and a profile."""

import json
import sys
import tempfile
import timeit
from collections import Counter
from pathlib import Path
from typing import Any

import jax
from safetensors.numpy import load_file

from gptlab.architectures import build_model
from gptlab.backend import get_backend
from gptlab.data.loader import Batches
from gptlab.data.shards import Tokens
from gptlab.run.config import resolve
from gptlab.tensors import with_tensors
from gptlab.training.loop import Trainer

from common import Figures, serve


def _peak(is_cpu: bool) -> float:
    """Operations a second in one large matrix product."""
    size, product = 512 if is_cpu else 8192, jax.jit(jax.numpy.matmul)
    x = jax.random.normal(jax.random.key(0), (size, size), "float32" if is_cpu else "bfloat16")
    return 2 * size**3 / min(timeit.repeat(lambda: product(x, x).block_until_ready(), number=1, repeat=20))


def _profile(work: Any) -> dict[str, float]:
    """The fraction of the device's time in each of its ten longest kinds of kernel."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            work()
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    times: Counter[str] = Counter()
    for plane in (plane for plane in trace.planes if plane.name.startswith("/device")):
        for event in (event for line in plane.lines if "Stream" in line.name for event in line.events):
            times[event.name.rstrip("0123456789_.")[:60]] += int(event.duration_ns)
    return {name: time / times.total() for name, time in times.most_common(10)}


def main(settings: str, path: str) -> None:
    config, weights = resolve(json.loads(settings)), load_file(path)
    rows, backend = weights.pop("rows"), get_backend("jax")
    batches = Batches([Tokens([rows[0, :-1], rows[0]])], rows.shape[1] - 1, "sequential")
    model = with_tensors(build_model(config.model), weights)
    trainer = Trainer(model, batches, backend, config.train, config.optimizer, config.schedule)

    def steps(count: int) -> float:
        return float([trainer.update() for _ in range(count)][-1].packed[0])

    def last() -> Figures:
        figures = {"peak_memory_bytes": backend.peak_memory(), "profile": _profile(lambda: steps(2))}
        return figures | {"peak_flops": _peak(backend.device == "cpu")}

    serve(steps, last)


if __name__ == "__main__":
    main(*sys.argv[1:])
