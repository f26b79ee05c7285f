"""What the benchmarks share: the texts, the command, and interleaved timing."""

import contextlib
import functools
import json
import os
import random
import re
import resource
import statistics
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
COMMAND = Path(sys.executable).with_name("gptlab")
BOOKS = {  # in the public domain, from Project Gutenberg. Nothing in gptlab was fitted on them
    "moby-dick": (
        "Moby-Dick--Or-The-Whale_2701/bdf1948e6cd00963730971e5624e764a35f238c3/2701-0.txt",
        "baf9b04fcf6e0008f30eaaa6697277751448c1070b20175e0082f28cbb161fd3",
        "utf-8",
    ),
    "tour-du-monde": (
        "Le-tour-du-monde-en-quatre-vingts-jours_800/28573e09606c48b809d9e50c66c619822fefe0ea/800-8.txt",
        "e3fb834a4b93a4b936f0c91fb32ec130187df4159be6c296570d727bb325ec1b",
        "latin-1",
    ),
}
TEXTS = ("tinyshakespeare-100kb", "tinyshakespeare", "python-docs", "python-10mb", "moby-dick", "tour-du-monde")
Figures = dict[str, Any]


def text(name: str) -> Path:
    """One of the benchmark texts, as one file in the working folder."""
    from gptlab.core.downloads import download
    from gptlab.core.files import cache_dir
    from gptlab.data.catalogue import catalogue, fetch, python_docs

    path = Path(f"{name}.txt").resolve()
    if not path.exists():
        if name == "python-docs":
            content = "\n".join(python_docs()).encode()
        elif name == "python-10mb":  # the standard library, without its tests and tables
            library, left_out = Path(sysconfig.get_path("stdlib")), {"test", "tests", "idle_test", "site-packages"}
            left_out |= {"encodings", "pydoc_data"}
            files = [
                file for file in sorted(library.rglob("*.py")) if not left_out & set(file.relative_to(library).parts)
            ]
            random.Random(0).shuffle(files)
            content = "".join(file.read_text("utf-8") for file in files)[:10_000_000].encode()
        elif name in BOOKS:
            place, checksum, encoding = BOOKS[name]
            book = cache_dir() / "downloads/benchmarks" / Path(place).name
            download(f"https://raw.githubusercontent.com/GITenberg/{place}", book, f"sha256:{checksum}")
            content = re.split(r"\*\*\* (?:START|END) OF .*", book.read_text(encoding))[1].encode()
        elif name.endswith("-100kb"):
            content = text(name.removesuffix("-100kb")).read_bytes()[:100_000]
        elif folder := os.environ.get("GPTLAB_REFERENCE_DIR"):
            content = Path(folder, "data", "tinyshakespeare.txt").read_bytes()
        else:
            content = fetch(name, catalogue()[name])[0].read_bytes()
        path.write_bytes(content)
    return path


def process(*command: object, **environment: str) -> Figures:
    """The JSON that a program prints, with the wall time of its whole process as `wall`."""
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return {"wall": time.perf_counter() - start, **json.loads(done.stdout)}


def gptlab(*arguments: object, **environment: str) -> Figures:
    return process(COMMAND, *arguments, "--json", **environment)


def baseline(*arguments: object) -> Figures:
    return process(sys.executable, HERE / "torch_baseline.py", *arguments)


def interleave(contenders: Mapping[str, Callable[[], float]], rounds: int = 3) -> dict[str, float]:
    """Each contender's median. They take turns, so that a drift in the machine's speed falls on all alike."""
    results: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            results[name].append(measure())
    return {name: statistics.median(values) for name, values in results.items()}


def peak_memory() -> int:
    """The most bytes that this process has held, measured as gptlab measures its own, but without loading JAX."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def serve(steps: Callable[[int], float], last: Callable[[], Figures]) -> None:
    """Be a contender in a process of its own: compile, and then time as many steps as each line of input says."""
    start = time.perf_counter()
    print(json.dumps({"first_loss": steps(1), "compile_seconds": time.perf_counter() - start}), flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        steps(int(line))
        print(time.perf_counter() - start, flush=True)
    print(json.dumps(last()), flush=True)


def _ask(server: Any, line: object = None) -> Any:
    if line is not None:
        print(line, file=server.stdin, flush=True)
    if not (answer := server.stdout.readline()):
        raise RuntimeError(f"{server.args[1]} failed")
    return json.loads(answer)


def race(programs: Mapping[str, tuple[list[str], Mapping[str, str]]], steps: int, rounds: int = 3) -> Figures:
    """Start programs that `serve`, each with its environment. They compile at once, and then take turns."""
    pipes: Figures = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        running = {
            name: stack.enter_context(
                subprocess.Popen([sys.executable, HERE / file, *rest], env=os.environ | dict(more), **pipes)
            )
            for name, ((file, *rest), more) in programs.items()
        }
        found = {name: _ask(server) for name, server in running.items()}
        seconds = interleave({name: functools.partial(_ask, server, steps) for name, server in running.items()}, rounds)
        for name, server in running.items():
            found[name] |= json.loads(server.communicate()[0]) | {"seconds": seconds[name] / steps}
    return found
