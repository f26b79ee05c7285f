"""Memory and time of `prepare`, `train` and `eval` as the text grows tenfold."""

import io
import json
import random
import shutil
import statistics
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from common import COMMAND, Figures, text


def _watch(*arguments: object, program: tuple[object, ...] = (COMMAND,)) -> dict[str, float]:
    """A command's seconds, and the most memory that it held, less what is mapped from files."""
    start, peak = time.perf_counter(), 0
    with psutil.Popen([*map(str, (*program, *arguments))], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"gptlab {arguments[0]} failed")
    return {"seconds": time.perf_counter() - start, "bytes": peak}


def write_large(megabytes: int) -> None:
    """`large.txt`: shuffled lines from the benchmark texts."""
    lines = [
        line for name in ("python-docs", "python-10mb") for line in text(name).read_bytes()[:1_100_000].splitlines(True)
    ]
    chance = random.Random(0)
    with open("large.txt", "wb") as file:
        while file.tell() < megabytes * 10**6:
            file.write(b"".join(chance.choices(lines, k=1000)))


def _write_other_forms() -> None:
    whole = Path("large.txt").read_text("utf-8")
    Path("row.jsonl").write_text(json.dumps({"text": whole}))
    starts = list(range(0, len(whole), 50_000))
    random.Random(0).shuffle(starts)
    with tarfile.open("files.tar.gz", "w:gz", compresslevel=1) as archive:
        for start in starts:
            member, content = tarfile.TarInfo(f"{start:010}.txt"), whole[start : start + 50_000].encode()
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def preparing() -> Figures:
    """`prepare` with and without the fingerprint, and on the same text as one row and as an archive."""
    start = "import gptlab.cli, gptlab.data.fingerprints as f; {}gptlab.cli.main()"
    usual, without = (
        (sys.executable, "-c", start.format(change)) for change in ("", "f.Fingerprinter.add = lambda *_: None; ")
    )
    contenders = {
        "no fingerprint": ("large.txt", without),
        "plain text": ("large.txt", usual),
        "one row": ("row.jsonl", usual),
        "an archive": ("files.tar.gz", usual),
    }
    figures: Figures = {}
    for megabytes in (10, 100):
        write_large(megabytes)
        _write_other_forms()
        runs: dict[str, list[dict[str, float]]] = {name: [] for name in contenders}
        for name, (source, program) in [*contenders.items(), *list(contenders.items())[:2] * 2]:
            runs[name].append(_watch("prepare", source, "--out", "tokens", program=program))
            shutil.rmtree("tokens")
        figures[str(megabytes)] = {
            name: {key: statistics.median(run[key] for run in each) for key in each[0]} for name, each in runs.items()
        }
    return figures


def scaling() -> Figures:
    """One large file, of which 1% is for validation."""
    figures = {}
    for megabytes in (100, 1000):
        write_large(megabytes)
        tokens, run = f"tokens{megabytes}", f"run{megabytes}"
        figures[str(megabytes)] = {
            "prepare": _watch("prepare", "large.txt", "--vocab-size", 1024, "--val-fraction", 0.01, "--out", tokens),
            "train": _watch("train", "--preset", "quick", "--data", tokens, "--out", run, "--backend", "jax"),
            "eval": _watch("eval", run, "--backend", "jax"),
        }
        scored = json.loads(Path(run, "result.json").read_text())["val_bytes"]
        if abs(scored / (megabytes * 10**4) - 1) > 0.02:
            raise RuntimeError(f"{scored:,} bytes were scored, which is not 1% of the text")
    return figures
