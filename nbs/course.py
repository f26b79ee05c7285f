"""What the lessons share: one text, and one way to score a model and to sample from it.

A model, here, is a function from tokens, `(batch, time)`, to logits, `(batch, time, vocabulary)`.
"""

import functools
import hashlib
import inspect
import json
import lzma
import pickle
import re
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from IPython.display import Markdown, display

import my_gpt
from gptlab import ops
from gptlab.architectures import build_model
from gptlab.core.files import cache_dir, locked, write_bytes
from gptlab.data.bpe import train_bpe
from gptlab.tensors import with_tensors

HERE = Path(__file__).resolve().parent
CONTEXT = 64  # tokens that our models see at once
LONG_RUN = 1500  # steps of the model that the last lessons use


def close(got, expected, tolerance=1e-5):
    """Assert that two arrays have the same shape, and nearly the same values."""
    got = np.asarray(got, float)
    expected = np.asarray(expected, float)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance, equal_nan=False, strict=True)


def show_source(*functions):
    code = "\n\n".join(map(inspect.getsource, functions))
    display(Markdown(f"```python\n{code}```"))


class Splits(NamedTuple):
    train: object
    val: object
    test: object
    dev: object  # for a number that is fitted after training


@functools.cache
def texts():
    """Python's documentation, split between documents. Of a held-out document, only the start is used."""
    documents = json.loads(lzma.decompress((HERE / "course_text/python-3.11-docs.json.xz").read_bytes()))
    starts = [document[:2500] for document in documents]
    return Splits(*map("".join, (documents[75:], starts[:30], starts[30:60], starts[60:75])))


@functools.cache
def tokenizer():
    return train_bpe([texts().train[:300_000]], 1024)


@functools.cache
def tokens():
    return Splits(*map(tokenizer().encode, texts()))


def glossary():
    """Each term of the glossary, with the first sentence of its meaning."""
    page = "".join(json.loads((HERE / "reference/glossary.ipynb").read_bytes())["cells"][0]["source"])
    rows = re.findall(r"(?m)^\| (.*?) \| (.*?) \|.*\.ipynb\) \|$", page)
    return {re.split(r",| \(", term)[0]: re.sub(r"[`*]|(?<=\.) .*", "", meaning) for term, meaning in rows}


def with_params(network, params):
    """A model, from a function `network(params, tokens)` and its parameters."""
    return functools.partial(jax.jit(network), jax.device_put(params))


def token_bits(model, ids):
    """The loss of each token but the first, in bits. The model reads the text in pieces of `CONTEXT` tokens."""
    padded = np.pad(ids, (0, CONTEXT - 1))
    windows = np.lib.stride_tricks.sliding_window_view(padded, CONTEXT + 1)[::CONTEXT]
    bits = []
    for start in range(0, len(windows), 16):
        batch = windows[start : start + 16]
        logits = np.asarray(model(batch[:, :-1]))
        nats = ops.logsumexp(logits) - ops.gather(logits, batch[:, 1:])
        bits.append(nats.ravel() / np.log(2))
    return np.concatenate(bits)[: len(ids) - 1]


def per_byte(bits, ids):
    """Bits per byte, from the loss of each token of `ids` but the first."""
    return float(np.sum(bits) / tokenizer().count_bytes(ids[1:], ids[:-1]).sum())


def bpb(model, text=None):
    """A model's loss in bits per byte. By default, on the validation text."""
    ids = tokens().val if text is None else tokenizer().encode(text)
    return per_byte(token_bits(model, ids), ids)


def predictor(model, context=CONTEXT):
    """A function from a list of tokens to the logits of the next one."""

    def next_logits(ids):
        window = list(ids[-context:])
        padded = window + [0] * (context - len(window))  # so that JAX compiles for one shape only
        logits = np.asarray(model(np.array([padded])))
        return logits[0, len(window) - 1]

    return next_logits


def sample(model, prompt="Return the", count=50, temperature=0.8, p=0.9):
    """Print what a model generates after `prompt`."""
    rng = np.random.default_rng(0)
    ids = my_gpt.generate(predictor(model), tokenizer().encode(prompt).tolist(), count, rng, temperature, p)
    print(prompt + tokenizer().decode(ids))


def trained(recipe, steps, seed=0, **functions):
    """What `recipe` returns for our training set. It is kept on disk, and run again if you change what it may call."""
    used = [each.__name__ for each in (recipe, *functions.values())]
    names = list(vars(my_gpt))  # in the order of the course, in which a function calls only earlier ones
    last = max(map(names.index, used))
    paths = [my_gpt.SOLUTIONS, *(my_gpt.ANSWERS / f"{name}.py" for name in names[: last + 1])]
    sources = [path.read_bytes() for path in paths if path.exists()]
    key = repr([sources, used, steps, seed]).encode() + tokens().train.tobytes()
    folder = cache_dir() / "course" / hashlib.sha256(key).hexdigest()[:16]
    path = folder / "trained.pickle"
    with locked(folder, wait=True):
        if not path.exists():
            result = recipe(tokens().train, steps, seed, **functions)
            write_bytes(path, pickle.dumps(jax.device_get(result)))
    return pickle.loads(path.read_bytes())


def pretrained():
    """The parameters of our best model."""
    params, _ = trained(my_gpt.pretrain, LONG_RUN)
    return params


def to_gptlab(params, context=CONTEXT):
    """gptlab's own Llama, with our parameters. It has other names for them, and stores a matrix as (out, in)."""
    tensors = {"embed_tokens.weight": params["embedding"], "lm_head.weight": params["head"].T}
    for i, block in enumerate(params["blocks"]):
        for name, w in block["attention"].items():
            tensors[f"layers.{i}.self_attn.{name[0]}_proj.weight"] = w.T
        for name, w in block["mlp"].items():
            tensors[f"layers.{i}.mlp.{name}_proj.weight"] = w.T
    vocab_size, dim = params["embedding"].shape
    shape = {"vocab_size": vocab_size, "dim": dim, "num_layers": len(params["blocks"]), "context": context}
    model = build_model({"arch": "llama", "num_heads": 2, "tie_embeddings": False, **shape}, seed=0)
    return with_tensors(model, {name: np.array(w, np.float32) for name, w in tensors.items()})
