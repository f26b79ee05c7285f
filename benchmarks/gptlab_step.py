"""A whole `gptlab.train` as a contender. It uses only public names, so it runs on any release."""

import json
import os
import sys
from typing import Any

import gptlab

from common import serve


class Serve(gptlab.Callback):
    def on_start(self, trainer: Any) -> None:
        def steps(count: int) -> float:
            return float([trainer.update() for _ in range(count)][-1].packed[0])

        serve(steps, lambda: {"peak_memory_bytes": trainer.backend.peak_memory()})
        os._exit(0)


if __name__ == "__main__":
    gptlab.tune()
    gptlab.train(sys.argv[1], set=json.loads(sys.argv[2]), backend="jax", out=f"run-{os.getpid()}", callbacks=[Serve()])
