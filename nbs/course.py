"""What the lessons share: one text, one model that each of them improves, and its scoreboard.

Every function here is explained by a lesson before it is used without comment.
"""

import functools
import hashlib
import inspect
import json
import lzma
from pathlib import Path
from typing import NamedTuple

import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
import safetensors.numpy
from cycler import cycler
from IPython.display import Markdown, display

import gptlab
from gptlab import ops
from gptlab.architectures import build_model
from gptlab.backend import get_backend
from gptlab.core.files import cache_dir, locked, write_bytes
from gptlab.core.plots import COLORS
from gptlab.core.settings import build
from gptlab.data.bpe import train_bpe
from gptlab.data.loader import Batches
from gptlab.data.shards import Tokens
from gptlab.nn.induction_init import init_induction
from gptlab.nn.ngrams import fit_ngrams, with_ngrams
from gptlab.optimizers import OptimizerConfig
from gptlab.schedules import ScheduleConfig
from gptlab.tensors import state_dict, with_tensors
from gptlab.training.config import TrainConfig
from gptlab.training.loop import Trainer

HERE = Path(__file__).resolve().parent

plt.rcParams.update({"axes.prop_cycle": cycler(color=COLORS), "axes.spines.top": False, "axes.spines.right": False})
plt.rcParams.update({"figure.figsize": (5.5, 3), "figure.constrained_layout.use": True, "legend.frameon": False})


def close(got, expected, tolerance=1e-5):
    """Assert that two arrays have the same shape, and nearly the same values."""
    got = np.asarray(got, float)
    expected = np.asarray(expected, float)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance, equal_nan=False, strict=True)


def show_source(function):
    display(Markdown(f"```python\n{inspect.getsource(function)}```"))


class Splits(NamedTuple):
    train: object
    val: object
    test: object
    dev: object  # for the few numbers that are fitted after training, in lesson 14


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


def _context(model):
    return model.config.context if hasattr(model, "config") else 64


def token_bits(model, ids):
    """The loss of each token but the first, in bits. `model` maps (batch, time) tokens to logits."""
    context = _context(model)
    bits = []
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(ids, (0, context - 1)), context + 1)[::context]
    for batch in np.split(windows, range(16, len(windows), 16)):
        logits = np.asarray(model(batch[:, :-1]))
        bits.append((ops.logsumexp(logits) - ops.gather(logits, batch[:, 1:])).ravel() / np.log(2))
    return np.concatenate(bits)[: len(ids) - 1]


def bpb(model, text=None):
    """A model's loss in bits per byte. By default, on the validation text."""
    ids = tokens().val if text is None else tokenizer().encode(text)
    return float(token_bits(model, ids).sum() / tokenizer().count_bytes(ids[1:], ids[:-1]).sum())


def sample(model, prompt="Return the", count=60, temperature=0.7):
    """Print what a model generates after `prompt`."""
    ids = tokenizer().encode(prompt).tolist()
    context = _context(model)
    rng = np.random.default_rng(0)
    for _ in range(count):
        window = ids[-context:]
        padded = window + [0] * (context - len(window))
        logits = np.float64(model(np.int32([padded]))[0, len(window) - 1])
        weights = np.exp((logits - logits.max()) / temperature)
        ids.append(rng.choice(len(weights), p=weights / weights.sum()))
    print(tokenizer().decode(ids))


def train(forward, params, optimizer, steps=600, schedule=lambda step: 1.0, data=None):
    """The parameters after training, and the loss of each step in nats."""

    def loss(params, batch):
        logits = forward(params, batch[:, :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch[:, 1:]).mean()

    @jax.jit
    def step(params, state, batch, scale):
        value, gradients = jax.value_and_grad(loss)(params, batch)
        updates, state = optimizer.update(gradients, state, params)
        return jax.tree.map(lambda w, update: w + scale * update, params, updates), state, value

    batches = Batches([Tokens([tokens().train if data is None else data])], context=64)
    state = optimizer.init(params)
    losses = []
    for i in range(steps):
        params, state, value = step(params, state, batches.rows(first=16 * i, count=16), float(schedule(i)))
        losses.append(value)
    return jax.tree.map(np.asarray, params), np.array(losses)


def in_groups(for_matrices, for_the_rest):
    """One optimizer from two: the first gets the matrices in the blocks, and the second gets the other tensors."""

    def split(tensors):
        matrices = {name: w for name, w in tensors.items() if name.startswith("blocks.") and name.endswith(".weight")}
        return matrices, {name: w for name, w in tensors.items() if name not in matrices}

    def init(params):
        matrices, rest = split(params)
        return [for_matrices.init(matrices), for_the_rest.init(rest)]

    def update(grads, states, params):
        matrices, rest = split(params)
        matrix_grads, rest_grads = split(grads)
        matrix_updates, matrix_state = for_matrices.update(matrix_grads, states[0], matrices)
        rest_updates, rest_state = for_the_rest.update(rest_grads, states[1], rest)
        return matrix_updates | rest_updates, [matrix_state, rest_state]

    return optax.GradientTransformation(init, update)


SHAPE = {"vocab_size": 1024, "dim": 64, "num_layers": 2, "num_heads": 2, "context": 64, "tie_embeddings": False}

# From lesson 8 on, our model is a set of gptlab's settings. These are the changes that each lesson makes.
CHANGES = {
    8: {f"model.{name}": value for name, value in SHAPE.items()}
    | {"optimizer.name": "muon", "optimizer.lr": 0.04, "optimizer.adam_lr": 0.02, "optimizer.momentum": 0.9}
    | {"schedule.warmdown": 0.7, "schedule.momentum_warmup": 0}
    | {"train.steps": 600, "train.batch_size": 16, "train.precision": "float32"},
    9: {"train.head_start": True, "model.tie_embeddings": True, "model.embed_std": 0.05, "model.rope_base": 1e6}
    | {"model.context": 128, "train.batch_size": 8},
    11: {"model.bigram_rows": 16384, "optimizer.lazy_rows": True},
    12: {"model.dim": 96, "model.num_heads": 3, "train.steps": 800},
}


def recipe(lesson):
    """Our model's settings at the end of a lesson."""
    return {key: value for number in CHANGES if number <= lesson for key, value in CHANGES[number].items()}


def section(settings, name):
    return {key.partition(".")[2]: value for key, value in settings.items() if key.startswith(f"{name}.")}


def fit(settings, callbacks=(), data=None, model=None):
    """A new model, or `model`, trained as `settings` say."""
    config = build(TrainConfig, section(settings, "train"), "train")
    optimizer = build(OptimizerConfig, section(settings, "optimizer"), "optimizer")
    schedule = build(ScheduleConfig, section(settings, "schedule"), "schedule")
    if model is None:
        model = build_model(section(settings, "model"), config.seed)
        if config.head_start:  # lesson 9
            model = init_induction(model)
    batches = Batches([Tokens([tokens().train if data is None else data])], model.config.context, seed=config.seed)
    backend = get_backend("jax", kernels=config.kernels)
    trainer = Trainer(model, batches, backend, config, optimizer, schedule, callbacks)
    trainer.fit()
    return trainer.model()


@functools.cache
def trained(lesson):
    """Our model at the end of a lesson. It is trained once, and kept on disk until gptlab or this file changes."""
    sources = [Path(__file__), *sorted(Path(gptlab.__file__).parent.rglob("*.py"))]
    key = hashlib.sha256(repr(recipe(lesson)).encode() + b"".join(map(Path.read_bytes, sources))).hexdigest()
    folder = cache_dir() / "course" / key[:16]
    path = folder / "model.safetensors"
    with locked(folder, wait=True):
        if not path.exists():
            write_bytes(path, safetensors.numpy.save(state_dict(fit(recipe(lesson)))))
    return with_tensors(build_model(section(recipe(lesson), "model")), safetensors.numpy.load_file(path))


def mixed(model):
    """`model`, mixed with counts of the training text's n-grams."""
    return with_ngrams(model, fit_ngrams(model, tokens().train, tokens().dev, 6, get_backend("jax")))


def saved_scores(lesson):
    """What a lesson gave to `scoreboard`, when its notebook was last run and saved."""
    for path in HERE.glob(f"{lesson:02}_*.ipynb"):
        for cell in json.loads(path.read_bytes())["cells"]:
            for output in cell.get("outputs", ()):
                if "scores" in output.get("metadata", ()):
                    return output["metadata"]["scores"]
    return {}


def scoreboard(lesson, scores):
    """Show this lesson's validation losses under those of the earlier ones. The compressors are drawn as lines."""
    own = {name: round(float(score), 4) for name, score in scores.items()}
    rows = [(n, name, score) for n in range(lesson) for name, score in saved_scores(n).items()]
    rows += [(lesson, name, score) for name, score in own.items()]
    rows.sort(key=lambda row: (row[0], -row[2]))
    lines = [row for row in rows if row[1] in ("xz", "PPMd")]
    bars = [row for row in rows if row not in lines]
    figure, ax = plt.subplots(figsize=(6, 0.9 + 0.27 * len(bars)))
    labels = [f"{n}. {name}" for n, name, _ in bars]
    colors = ["C0" if n == lesson else "0.75" for n, _, _ in bars]
    drawn = ax.barh(labels, [score for _, _, score in bars], color=colors)
    ax.bar_label(drawn, fmt="%.2f", padding=3, bbox={"facecolor": "white", "linewidth": 0, "pad": 0.5})
    for (_, name, score), side in zip(lines, ("left", "right")):
        ax.axvline(score, color="C1", linestyle=":")
        ax.text(
            score, 1.01, f"{name} {score:.2f}", transform=ax.get_xaxis_transform(), ha=side, va="bottom", color="C1"
        )
    ax.set(xlabel="validation loss, bits per byte", xlim=(0, 3.3), ylim=(len(bars) - 0.4, -0.6))
    plt.close(figure)
    display(figure, metadata={"scores": own})
