"""What the notebooks' examples and tests share: scratch folders, sample text, reference files."""

import atexit
import bz2
import contextlib
import functools
import gzip
import http.server
import importlib.util
import io
import json
import lzma
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pydoc_data.topics import topics

import jax
import numpy as np
import zstandard
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).resolve().parent.parent
os.environ["PATH"] += f"{os.pathsep}{ROOT}/.tools/bin"
BACKENDS = ["jax", "mlx"] if importlib.util.find_spec("mlx") else ["jax"]
TEXT = "\n".join(topics[name] for name in sorted(topics))[:120_000]
AWKWARD = [
    "  two leading spaces",
    "runs   of     spaces ",
    "line\n\nends\r\n\tand tabs",
    "é, 漢字 and 🚀\x01",
    "x = 12345",
]
SMALL_MODELS = [
    {"vocab_size": 48, "dim": 16, "context": 16, "num_layers": 2, "num_heads": 2, "bos": 0} | options
    for options in [
        {"arch": "golf", "num_kv_heads": 1, "bigram_rows": 61},
        {"arch": "golf", "num_physical_layers": 1, "mlp_type": "swiglu", "tie_embeddings": False}
        | {"bigram_rows": 61, "bigram_dim": 4, "logit_softcap": 0},
        {"arch": "gpt2", "dropout": 0.1, "attn_dropout": 0.1, "embed_dropout": 0.1},
        {"arch": "grug"},
        {"arch": "griffin", "num_layers": 1, "head_dim": 4, "window": 5},
        {"arch": "griffin", "num_layers": 1, "head_dim": 0},
    ]
]
COMPRESSORS = {".gz": gzip.compress, ".xz": lzma.compress, ".zst": zstandard.compress}
COMPRESSORS[".bz2"] = functools.partial(bz2.compress, compresslevel=1)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def scratch():
    """Move to a new temporary folder, with a dataset cache of its own and the sample text in `text.txt`."""
    folder = Path(tempfile.mkdtemp(prefix="gptlab-")).resolve()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.chdir(folder)
    os.environ["GPTLAB_CACHE"] = str(folder / ".cache")
    Path("text.txt").write_bytes(TEXT.encode())
    for each in (folder / ".cache", kernels := ROOT / "data/cache/kernels"):  # the kernels are built once for all
        each.mkdir(parents=True, exist_ok=True)
    (folder / ".cache/kernels").symlink_to(kernels)


def reference(name):
    """The path of a file made by one of the original programs, or None, with a notice, when there is none."""
    folder = os.environ.get("GPTLAB_REFERENCE_DIR")
    if not folder:
        os.write(2, f"skipped: the check against {name} (GPTLAB_REFERENCE_DIR is not set)\n".encode())
        return None
    return Path(folder, name)


def close(got, expected, tolerance=1e-5):
    """Assert that two arrays, or two dictionaries of arrays, have the same shapes and nearly the same values."""
    if isinstance(expected, dict):
        assert got.keys() == expected.keys(), got.keys() ^ expected.keys()
        for name in expected:
            try:
                close(got[name], expected[name], tolerance)
            except AssertionError as error:
                raise AssertionError(f"{name}: {error}") from None
        return
    got, expected = np.asarray(got, np.float64), np.asarray(expected, np.float64)
    assert got.shape == expected.shape, (got.shape, expected.shape)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance, equal_nan=False)


def perturbed(model):
    """The model with noise on every weight, so that no zero or one at the start can hide a mistake."""
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda x: x + 0.2 * rng.standard_normal(x.shape, np.float32), model)


def optimized(optimizer, params, gradients, backend):
    """The parameters after a step for each of `gradients`."""
    state, params = backend.put((optimizer.init(params), params))
    for grads in gradients:
        updates, state = optimizer.update(backend.put(grads), state, params)
        params = jax.tree.map(lambda w, change: w + change, params, updates)
    return backend.numpy(params)


@functools.cache
def trained_model():
    """A small model of bytes, trained for a second or two on all but the last 12,000 characters of `TEXT`."""
    from gptlab.architectures import build_model
    from gptlab.backend import get_backend
    from gptlab.data.loader import Batches
    from gptlab.data.shards import Tokens
    from gptlab.optimizers import OptimizerConfig
    from gptlab.schedules import ScheduleConfig
    from gptlab.training.config import TrainConfig
    from gptlab.training.loop import Trainer

    model = build_model({"vocab_size": 257, "dim": 64, "num_layers": 2, "num_heads": 2, "context": 32}, seed=0)
    batches = Batches([Tokens([np.frombuffer(TEXT[:-12_000].encode(), np.uint8)])], 32)
    config = TrainConfig(steps=250, batch_size=16)
    trainer = Trainer(model, batches, get_backend("jax"), config, OptimizerConfig(), ScheduleConfig())
    trainer.fit()
    return trainer.model()


@functools.cache
def hub_reachable():
    """Whether GPT-2 is in the Hugging Face cache or can be downloaded. If not, a notice says so."""
    import huggingface_hub as hub

    try:
        if not isinstance(hub.try_to_load_from_cache("openai-community/gpt2", "model.safetensors"), str):
            hub.get_hf_file_metadata(hub.hf_hub_url("openai-community/gpt2", "config.json"), timeout=20)
    except Exception as error:
        os.write(2, f"skipped: the checks with GPT-2 (no Hugging Face: {type(error).__name__})\n".encode())
        return False
    return True


def byte_level_tokenizer(path):
    """Write a tokenizer.json of the kind that GPT-2 and Llama 3 have, learnt from `TEXT`."""
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    special = ["<|begin_of_text|>", "<|endoftext|>"]
    tokenizer.train_from_iterator([TEXT], vocab_size=600, special_tokens=special, show_progress=False)
    tokenizer.save(path)
    return path


def zipped(files):
    """A zip archive of `files`, which maps names to bytes."""
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, body in files.items():
            archive.writestr(name, body)
    return content.getvalue()


def tarred(files):
    """A tar archive of `files`, in their order."""
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for name, body in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(body)
            archive.addfile(member, io.BytesIO(body))
    return content.getvalue()


@contextlib.contextmanager
def serving(files):
    """A web server on loopback for `files`, by path. With its `cut` set, it hangs up after that many bytes."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            content = files.get(self.path.split("?")[0].replace("%2F", "/"))
            if content is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: server.cut])

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.address, server.cut = f"http://127.0.0.1:{server.server_port}", None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def in_chromium(use):
    """The result of `use(browser)`. Playwright needs a thread with no event loop, which a notebook's is not."""
    from playwright.sync_api import sync_playwright

    def run():
        with sync_playwright() as playwright:
            quiet = [
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--disable-quic",
            ]
            return use(playwright.chromium.launch(executable_path=chromium_path(), args=quiet))

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


def chromium_path():
    names = [
        "chromium",
        "chromium-browser",
        "google-chrome",
        "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    ]
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, "this test needs Chromium or Chrome"
    return path


def wait_for(condition, seconds=180):
    """Poll until `condition()` is true, and return it. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


# A shell's background job ignores Ctrl-C, and so would the commands that the tests start and then interrupt.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def start(*arguments, program="gptlab", **environment):
    """Start a command of this environment, with its output on pipes."""
    line = [Path(sys.executable).with_name(program), *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(line, env=os.environ | environment, **pipes)


def stop(process, number, seconds=180):
    """Send a signal, and return the exit status and what was said. The limit only turns a hang into a failure."""
    process.send_signal(number)
    try:
        said = process.communicate(timeout=seconds)[1]
    finally:
        process.kill()
    return process.returncode, said


def command(*arguments, **environment):
    """The JSON result of a gptlab command that must succeed."""
    process = start(*arguments, "--json", **environment)
    out, said = process.communicate()
    assert process.returncode == 0, said[-3000:]
    return json.loads(out)


def refusal(*arguments, **environment):
    """What a gptlab command says when it refuses, as it must: with status 2, and no traceback."""
    process = start(*arguments, **environment)
    out, said = process.communicate()
    assert (process.returncode, out) == (2, "") and "Traceback" not in said, said[-3000:]
    return said


def source(*names):
    """Show files of the kernels' C++."""
    from IPython.display import Markdown

    files = [(name, (ROOT / "gptlab/kernels/csrc" / name).read_text()) for name in names]
    return Markdown("\n\n".join(f"```cpp\n// gptlab/kernels/csrc/{name}\n{text}```" for name, text in files))
