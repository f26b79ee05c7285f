"""Seeded random cases for each native kernel, and their comparison with the formula under XLA."""

import functools

import jax
import numpy as np

from gptlab import ops
from gptlab.attention import rope
from gptlab.core.cpp_extension import kernel_threads, load_kernels
from gptlab.layers import Flow, LanguageModel, Linear
from gptlab.masked_attention import attention, cached_attention
from gptlab.nn.losses import token_losses, training_loss
from gptlab.optimizers import orthogonalize


class Head(LanguageModel):
    """A model that is only an output layer, on given features."""

    x: jax.Array
    weight: jax.Array

    def features(self, tokens, flow):
        return self.x

    def output_layer(self):
        return Linear(self.weight), self.config


def _attention(rng, cached):
    batch, time, kv_heads, group, width = rng.integers([1, 8, 1, 1, 1], [3, 230, 3, 4, 70]).tolist()
    keys = time + cached * int(rng.integers(0, 120))
    window, documents = int(rng.integers(1, keys + 1)), np.cumsum(rng.random((batch, keys)) < 0.03, 1, np.int32)
    shapes = [(batch, time, kv_heads * group, width), *[(batch, keys, kv_heads, width)] * 2]
    if cached:
        return functools.partial(cached_attention, window=window, documents=documents), shapes
    options = {"window": window, "documents": documents, "drop": ops.Dropout(0.3, np.uint32([7]))}
    return functools.partial(attention, **{key: x for key, x in options.items() if rng.random() < 0.5}), shapes


def _loss(rng, training):
    batch, time, dim, vocab = rng.integers([1, 8, 1, 2], [4, 150, 150, 700]).tolist()
    rows = rng.integers(0, vocab, (batch, time + 1), np.int32)
    rows[-1, -int(rng.integers(1, 4)) :] = -1
    cap, z_loss = float(rng.choice([0, 5, 30])), float(rng.choice([0, 0.01]))

    def loss(x, weight):
        model = Head(cap, x * 2 * dim**-0.5, weight)
        return training_loss(model, rows, Flow(), 0.5, z_loss) if training else token_losses(model, rows, Flow())

    return loss, [(batch, time, dim), (vocab, dim)]


def _sizes(rng, low, high):
    return tuple(rng.integers(low, high).tolist())


def _linear(rng):
    rows, inputs, outputs = _sizes(rng, [4, 1, 1], [200, 300, 330])
    return ops.linear, [(2, rows, inputs), (outputs, inputs)]


def _rope(rng):
    *sizes, half = _sizes(rng, [1, 8, 1, 1], [3, 300, 4, 40])
    return functools.partial(rope, start=int(rng.integers(50))), [(*sizes, 2 * half)]


def _rowwise(f, scale=1):
    return lambda rng: (lambda x: f(scale * x), [_sizes(rng, [1, 8, 3], [3, 300, 300])])


CASES = {
    "linear": _linear,
    "attention": functools.partial(_attention, cached=False),
    "cached_attention": functools.partial(_attention, cached=True),
    "token_losses": functools.partial(_loss, training=False),
    "training_loss": functools.partial(_loss, training=True),
    "rms_norm": _rowwise(ops.rms_norm),
    "layer_norm": _rowwise(ops.layer_norm),
    "gelu": _rowwise(ops.gelu, 3),
    "rope": _rope,
    "orthogonalize": lambda rng: (orthogonalize, [_sizes(rng, [1, 8, 8], [4, 150, 150])]),
}
NO_GRADIENT = ("token_losses", "orthogonalize")


def compiled(name, f, threads):
    """A function of the inputs, which gives the results and their gradients."""

    def results(*inputs):
        with kernel_threads(threads):
            if name in NO_GRADIENT:
                return jax.tree.leaves(f(*inputs))
            y, backward = jax.vjp(f, *inputs)
            return [y, *backward(np.random.default_rng(0).standard_normal(y.shape, np.float32))]

    return jax.jit(results)


def draw(name, seed):
    rng = np.random.default_rng(seed)
    f, shapes = CASES[name](rng)
    return f, [rng.standard_normal(shape, np.float32) for shape in shapes]


def assert_alike(got, expected, about):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-4 * np.abs(b).max() + 1e-5, equal_nan=False, err_msg=about)


def check_kernel(name, cases=4):
    assert not load_kernels(), load_kernels()
    with jax.default_device(jax.devices("cpu")[0]):
        for seed in range(cases):
            f, inputs = draw(name, seed)
            xla, native = (compiled(name, f, threads) for threads in (0, 1))
            assert ["@gptlab" in each.lower(*inputs).as_text() for each in (xla, native)] == [False, True]
            assert_alike(native(*inputs), xla(*inputs), f"{name}, seed {seed}")
            for spoilt in range(len(inputs)):
                given = [x.copy() for x in inputs]
                given[spoilt][(0, -1, *[0] * (given[spoilt].ndim - 2))] = np.nan
                assert np.isnan(native(*given)[0]).any(), f"{name} lost a NaN in input {spoilt}"
        for one, two in zip(native(*inputs), compiled(name, f, 2)(*inputs)):
            np.testing.assert_array_equal(one, two)
