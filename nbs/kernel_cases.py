"""Seeded random cases for each native kernel, and their comparison with the formula under XLA."""

import functools

import jax
import ml_dtypes
import numpy as np

from gptlab import ops
from gptlab.attention import rope, rotate
from gptlab.backend import get_backend
from gptlab.core.cpp_extension import kernel_precision, kernel_threads, load_kernels
from gptlab.layers import Flow, LanguageModel, Linear
from gptlab.masked_attention import attention, cached_attention
from gptlab.nn.echo import longest_match
from gptlab.nn.losses import token_losses, training_loss
from gptlab.optimizers import newton_schulz, orthogonalize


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


def _rotate(rng):
    batch, time, heads, half = _sizes(rng, [1, 8, 1, 1], [3, 100, 4, 40])
    return rotate, [(batch, time, heads, 2 * half), (time, 1, half), (time, 1, half)]


def _frozen(case):
    """The same case with its last input, which is a weight, held in bfloat16 and given no gradient."""

    def frozen_case(rng):
        f, (*shapes, last) = case(rng)
        weight = rng.standard_normal(last).astype(ml_dtypes.bfloat16)
        return lambda *inputs: f(*inputs, weight if kernel_threads.value else np.float32(weight)), shapes

    return frozen_case


def _longest_match(rng):
    batch, places, longest = _sizes(rng, [1, 8, 1], [4, 300, 17])
    queries, spread = int(rng.integers(8, places + 1)), float(rng.choice([0.4, 1, 30]))
    return lambda x: longest_match((spread * x).astype(np.int32), longest, queries), [(batch, longest + places)]


def _rowwise(f, scale=1):
    return lambda rng: (lambda x: f(scale * x), [_sizes(rng, [1, 8, 3], [3, 300, 300])])


CASES = {
    "linear": _linear,
    "frozen_linear": _frozen(_linear),
    "attention": functools.partial(_attention, cached=False),
    "cached_attention": functools.partial(_attention, cached=True),
    "token_losses": functools.partial(_loss, training=False),
    "training_loss": functools.partial(_loss, training=True),
    "frozen_loss": _frozen(functools.partial(_loss, training=True)),
    "longest_match": _longest_match,
    "rms_norm": _rowwise(ops.rms_norm),
    "layer_norm": _rowwise(ops.layer_norm),
    "gelu": _rowwise(ops.gelu, 3),
    "rope": _rope,
    "rotate": _rotate,
    "orthogonalize": lambda rng: (orthogonalize, [_sizes(rng, [1, 8, 8], [4, 150, 150])]),
}
NO_GRADIENT = ("token_losses", "orthogonalize", "longest_match")
WITHOUT_PRODUCTS = ("rms_norm", "layer_norm", "gelu", "rope", "rotate", "longest_match")


def compiled(name, f, threads, precision="float32"):
    """A function of the inputs, which gives the results and their gradients."""

    def results(*inputs):
        with kernel_threads(threads), kernel_precision(precision):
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


def _errors(got, expected):
    pairs = [(np.float32(a), b) for a, b in zip(got, expected, strict=True) if b.dtype != "int32"]
    return [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs]


def rounding_limit(name, f, inputs):
    """Muon's iteration magnifies small singular values, and rounding with them. Its limit is XLA's error."""
    if name != "orthogonalize":
        return 0.03
    return _errors([jax.jit(f)(inputs[0].astype(ml_dtypes.bfloat16))], [jax.jit(f)(inputs[0])])[0]


def assert_rounded(got, expected, limit, about):
    """Results from factors in bfloat16 are near those from float32, and the first is not the same."""
    errors = _errors(got, expected)
    assert errors[0] > 1e-6 and max(errors) < limit, (about, errors, limit)


def check_kernel(name, cases=4):
    assert not load_kernels(), load_kernels()
    with jax.default_device(jax.devices("cpu")[0]):
        for seed in range(cases):
            f, inputs = draw(name, seed)
            xla, native = (compiled(name, f, threads) for threads in (0, 1))
            assert ["@gptlab" in each.lower(*inputs).as_text() for each in (xla, native)] == [False, True]
            assert_alike(native(*inputs), xla(*inputs), f"{name}, seed {seed}")
            if name != "longest_match":  # which is of integers
                _assert_keeps_nans(name, native, inputs)
        _assert_same_bits(native(*inputs), compiled(name, f, 2)(*inputs))
        if name not in WITHOUT_PRODUCTS:
            half = compiled(name, f, 1, "bfloat16")
            assert_rounded(half(*inputs), xla(*inputs), rounding_limit(name, f, inputs), name)
            _assert_keeps_nans(name, half, inputs)
            _assert_same_bits(half(*inputs), compiled(name, f, 2, "bfloat16")(*inputs))


def _assert_keeps_nans(name, native, inputs):
    for spoilt in range(len(inputs)):
        given = [x.copy() for x in inputs]
        given[spoilt][(0, -1, *[0] * (given[spoilt].ndim - 2))] = np.nan
        assert np.isnan(native(*given)[0]).any(), f"{name} lost a NaN in input {spoilt}"


def _assert_same_bits(got, expected):
    for one, two in zip(got, expected, strict=True):
        np.testing.assert_array_equal(one, two)


def _broadcast_shape(rng, shape):
    """A shape that broadcasts to `shape`: some axes are 1, and some leading ones are left out."""
    kept = [size if rng.random() < 0.6 else 1 for size in shape]
    return tuple(kept[rng.integers(len(kept) + 1) :])


def _any_rotate(rng):
    batch, time, heads, half = _sizes(rng, [1, 8, 1, 1], [4, 12, 9, 9])
    choices = [(time, 1, half), (1, time, 1, half), (time, heads, half), (batch, time, 1, half), (half,)]
    choices.append(_broadcast_shape(rng, (batch, time, heads, half)))
    cos = choices[rng.integers(len(choices))]
    sin = cos if rng.random() < 0.7 else choices[rng.integers(len(choices))]
    return rotate, [(batch, time, heads, 2 * half), cos, sin]


def _any_norm(f):
    def case(rng):
        shape = (*_sizes(rng, [1] * (axes := int(rng.integers(3))), [4] * axes), 9, int(rng.integers(3, 40)))
        if rng.random() < 0.5:
            return functools.partial(f, eps=0.1), [shape]
        return lambda x, eps: f(x, eps * eps + 0.1), [shape, _broadcast_shape(rng, (*shape[:-1], 1))]

    return case


class _Halving(ops.Dropout):
    def __call__(self, x):
        return x / 2


def _any_attention(rng):
    batch, time, kv_heads, group, width = _sizes(rng, [1, 8, 1, 1, 1], [4, 20, 3, 3, 9])
    is_cached = rng.random() < 0.3
    keys = time + 5 * is_cached
    documents = np.cumsum(rng.random((rng.choice([1, batch]), keys)) < 0.2, 1) - 1
    documents = documents * np.float32(0.5) if rng.random() < 0.3 else documents.astype(rng.choice(["int8", "int32"]))
    value_width = width + 3 * (rng.random() < 0.3)
    shapes = [
        (batch, time, kv_heads * group, width),
        (batch, keys, kv_heads, width),
        (batch, keys, kv_heads, value_width),
    ]
    window = int(rng.integers(-1, 12))
    if is_cached:
        return functools.partial(cached_attention, window=window, documents=documents), shapes
    drop = [None, None, ops.Dropout(0.3, np.uint32([7])), _Halving(0.3, np.uint32([7]))][rng.integers(4)]
    return functools.partial(attention, window=window, documents=documents, drop=drop), shapes


def _any_linear(rng):
    leading = _sizes(rng, [1] * (axes := int(rng.integers(4))), [9] * axes)
    inputs, outputs = _sizes(rng, [1, 1], [40, 40])
    return ops.linear, [(*leading, inputs), (outputs, inputs)]


def _any_loss(rng):
    batch, time, dim, vocab = _sizes(rng, [1, 4, 1, 2], [4, 12, 20, 40])
    rows = rng.integers(-1, vocab, (batch, time + 1)).astype(rng.choice(["int16", "int32"]))
    cap = float(rng.choice([0, -5, 5]))

    def loss(x, weight, scale):
        return training_loss(Head(cap, x, weight), rows, Flow(), scale)

    def scores(x, weight):
        return sum(token_losses(Head(cap, x, weight), rows, Flow())[:2])

    shapes = [(batch, time, dim), (vocab, dim)]
    return (loss, [*shapes, ()]) if rng.random() < 0.5 else (scores, shapes)


def _any_newton_schulz(rng):
    shape = (*[2] * int(rng.integers(3)), *_sizes(rng, [8, 2], [20, 20]))
    if rng.random() < 0.5:
        return lambda x: newton_schulz(x / 10, [(1.5, -0.5, 0.1)] * 2), [shape]
    return lambda x, a: newton_schulz(x / 10, [(a, -0.5, 0.1)]), [shape, ()]


def _second_derivative(rng):
    def inner_gradient(x, weight):
        return jax.grad(lambda weight: (ops.rms_norm(ops.linear(x, weight)) ** 3).sum())(weight)

    return inner_gradient, [(9, 5), (int(rng.integers(3, 9)), 5)]


# Whatever a formula takes, whether or not its kernel does.
ANY_ARGUMENTS = {
    "rotate": _any_rotate,
    "rms_norm": _any_norm(ops.rms_norm),
    "layer_norm": _any_norm(ops.layer_norm),
    "gelu": lambda rng: (functools.partial(ops.gelu, approximate=rng.random() < 0.3), [_sizes(rng, [1, 1], [30, 30])]),
    "attention": _any_attention,
    "linear": _any_linear,
    "loss": _any_loss,
    "newton_schulz": _any_newton_schulz,
    "second derivative": _second_derivative,
}


def check_any_arguments(name, seed):
    """A public function gives the same value, and gradient of each argument, with the kernels as without."""
    rng = np.random.default_rng(seed)
    f, shapes = ANY_ARGUMENTS[name](rng)
    types = [np.float32] * 6 + [np.float16, ml_dtypes.bfloat16]
    inputs = [np.asarray(rng.standard_normal(shape), types[rng.integers(len(types))]) for shape in shapes]

    def results(*inputs):
        y, backward = jax.vjp(f, *inputs)
        return [y, *backward(np.asarray(np.random.default_rng(0).standard_normal(y.shape), y.dtype))]

    native, xla = (get_backend("jax", kernels=kernels).jit(results)(*inputs) for kernels in ("native", "xla"))
    assert [(x.shape, x.dtype) for x in native] == [(x.shape, x.dtype) for x in xla], f"{name}, seed {seed}"
    for got, expected in zip(native, xla):
        tolerance = 2e-4 if all(x.dtype == np.float32 for x in inputs) else 2e-2
        got, expected = np.float32(got), np.float32(expected)
        np.testing.assert_allclose(
            got, expected, 0, tolerance * (1 + np.abs(expected).max()), False, f"{name}, seed {seed}"
        )
