"""The test of each exercise, under the exercise's name. `exercises.check` runs them.

A test's reference is a hand calculation, a property or another library, and never the solution.
"""

import itertools
import tempfile
from collections import Counter
from pathlib import Path

import jax
import numpy as np
import optax
import scipy.special
import scipy.stats

import my_gpt
from course import to_gptlab
from gptlab.architectures import build_model, flops_per_token
from gptlab.attention import rope
from gptlab.tensors import state_dict, with_tensors

TESTS = {}


class Wrong(Exception):
    pass


def _test(function):
    TESTS[function.__name__] = function


def _need(condition, message):
    if not condition:
        raise Wrong(message)


def _same(got, expected, what, hint="", tolerance=1e-4):
    _need(got is not None, "It returns nothing.")
    got = np.asarray(got, float)
    expected = np.asarray(expected, float)
    shapes = f"{what} should have the shape {expected.shape}, and has {got.shape}. {hint}"
    _need(got.shape == expected.shape, shapes.strip())
    detail = "has the wrong values"
    if got.size <= 8:
        with np.printoptions(precision=4, suppress=True):
            detail = f"should be {expected.round(4)}, and is {got.round(4)}"
    _need(np.allclose(got, expected, tolerance, tolerance), f"{what} {detail}. {hint}".strip())


def _results(got, *names):
    _need(isinstance(got, tuple | list) and len(got) == len(names), f"It should return {', '.join(names)}.")
    return got


def _unlike(got, mistake, hint):
    """Give `hint` if `got` is just what a common mistake would make."""
    is_that = np.shape(got) == np.shape(mistake) and np.allclose(got, mistake, 1e-4, 1e-4)
    _need(not is_that, hint)


def _random(rng, tree):
    """Random numbers in the shapes of `tree`, so that no zero or one can hide a mistake."""
    return jax.tree.map(lambda w: np.float32(rng.normal(0, 0.4, np.shape(w))), tree)


def _layer(rng, fan_in, fan_out):
    return _random(rng, {"weight": np.zeros((fan_in, fan_out)), "bias": np.zeros(fan_out)})


def _apply(layer, x):
    return np.einsum("...i,io->...o", x, layer["weight"]) + layer["bias"]


def _jax_attention(q, k, v, heads, turn=lambda x: x, **options):
    """JAX's own, on (batch, time, dim)."""
    shape = q.shape
    q, k, v = (np.float32(x).reshape(*shape[:2], heads, -1) for x in (q, k, v))
    return np.reshape(jax.nn.dot_product_attention(turn(q), turn(k), v, is_causal=True, **options), shape)


# Counting, tokens and batches


@_test
def mean_surprise(f, rng):
    _same(f([0.5]), 1, "For one probability of 1/2, the loss", "Use base 2, and change the sign.")
    _same(f([0.5, 0.125]), 2, "For 1/2 and 1/8, the loss", "Take each logarithm first, and then their mean.")


@_test
def interpolated(f, rng):
    text = b"abcabd."
    counts = Counter(text[i:j] for i in range(len(text)) for j in range(i, len(text) + 1))
    alone = (1 + 4 / 256) / 11
    after_b = (1 + 4 * alone) / 6
    _same(f(counts, b"", ord("c")), alone, f"In {text}, with no context, p(c)", "The formula holds here too.")
    _same(f(counts, b"b", ord("c")), after_b, "After b, p(c)", "It builds on the p(c) of no context.")
    _same(f(counts, b"ab", ord("c")), (1 + 4 * after_b) / 6, "After ab, p(c)", "Drop the oldest byte, not the newest.")
    _same(sum(f(counts, b"zb", byte) for byte in range(256)), 1, "After an unseen context, the sum of all p")


@_test
def merge_commonest(f, rng):
    for ids, expected, hint in [
        ([1, 2, 3, 1, 2], [256, 3, 256], ""),
        ([7, 7, 7, 2], [256, 7, 2], "A token can be part of only one pair, and the last token must be kept."),
        ([9, 4, 5, 6, 5, 6, 9], [9, 4, 256, 256, 9], "Count every pair of neighbours, wherever it begins."),
    ]:
        got = f(list(ids), 256)
        _need(got == expected, f"{ids} should give {expected}, and gives {got}. {hint}".strip())


@_test
def get_batch(f, rng):
    inputs, targets = _results(f(np.arange(10), 300, 4, rng), "inputs", "targets")
    _need(isinstance(inputs, np.ndarray) and isinstance(targets, np.ndarray), "Make each an array, with `np.stack`.")
    _need(inputs.dtype.kind == targets.dtype.kind == "i", "The tokens should still be whole numbers.")
    _same(inputs, inputs[:300, :1] + np.arange(4), "`inputs`", "A row is `context` tokens that follow each other.")
    _need(len(inputs) == 300, "There should be `batch_size` rows.")
    _same(targets, inputs + 1, "`targets`", "Each target is the token after its input.")
    starts = sorted(set(inputs[:, 0].tolist()))
    _need(starts == list(range(6)), f"In 10 tokens, a row of 4 can start at 0 to 5, and yours start at {starts}.")
    first, again = (f(np.arange(999), 5, 4, np.random.default_rng(1))[0] for _ in range(2))
    _need((first == again).all(), "The same seed gives another batch. Draw from `rng`.")


# Layers and the loss


@_test
def linear(f, rng):
    layer = {"weight": np.array([[1.0, 0, 2], [0, 1, 3]]), "bias": np.array([10.0, 20, 30])}
    _same(f(layer, np.array([[1.0, 2]])), [[11, 22, 38]], "The result", "Multiply by the weight, and add the bias.")
    x = rng.normal(size=(4, 5, 2))
    _same(jax.jit(f)(layer, x), _apply(layer, x), "For a batch, the result")


@_test
def softmax(f, rng):
    _same(f(np.log([1.0, 3])), [0.25, 0.75], "The softmax of [ln 1, ln 3]")
    logits = rng.normal(size=(3, 3, 3))
    hint = "Each row is on its own: use axis=-1 and keepdims=True."
    _same(jax.jit(f)(logits), scipy.special.softmax(logits, -1), "For a batch, the result", hint)
    hint = "Subtract each row's own largest logit first."
    _same(f(np.array([[1000.0, 1000], [0, 0]])), np.full((2, 2), 0.5), "For [[1000, 1000], [0, 0]], the result", hint)


@_test
def cross_entropy(f, rng):
    logits = np.log([[2.0, 1, 1], [1, 6, 1]])
    hint = "Use the natural logarithm, and take the mean."
    _same(f(logits, np.array([0, 2])), np.log(4), "For targets with probabilities of 1/2 and 1/8, the loss", hint)
    logits = np.float32(rng.normal(size=(2, 5, 7)))
    targets = rng.integers(7, size=(2, 5))
    expected = optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean()
    _same(jax.jit(f)(logits, targets), expected, "For logits of the shape (batch, time, vocabulary), the loss")
    hint = "The target's probability rounds to 0 here. Use the formula that does not need it."
    _same(f(np.array([[500.0, 0]]), np.array([1])), 500, "For the logits [500, 0] and the target 1, the loss", hint)


# Backpropagation


@_test
def multiply(f, rng):
    a = my_gpt.Node(2.0)
    b = my_gpt.Node(5.0)
    node = f(a, b)
    _need(isinstance(node, my_gpt.Node) and list(node.inputs) == [a, b], "Return a Node whose inputs are [a, b].")
    _same(node.value, 10, "The value of 2 × 5")
    _same(node.rule(1.0), [5, 2], "For 2 × 5 and a gradient of 1, the rule's result", "Each gets the other's value.")
    _same(node.rule(3.0), [15, 6], "For a gradient of 3, the rule's result", "The chain rule multiplies by `grad`.")


@_test
def backward(f, rng):
    times = my_gpt.multiply
    a = my_gpt.Node(2.0)
    b = my_gpt.Node(5.0)
    f(times(a, b))
    _same([a.grad, b.grad], [5, 2], "For 2 × 5, the gradients", "The loss's own gradient is 1.")
    a = my_gpt.Node(2.0)
    f(times(times(a, my_gpt.Node(3.0)), my_gpt.Node(4.0)))
    _same(a.grad, 12, "For (a × 3) × 4, the gradient of a", "Go from the loss backward.")
    a = my_gpt.Node(2.0)
    square = times(a, a)
    f(times(square, square))
    _same(a.grad, 32, "For (a × a) × (a × a) at 2, the gradient", "A node that is used twice gets the sum of both.")


@_test
def matmul(f, rng):
    x = np.float32(rng.normal(size=(2, 3)))
    w = np.float32(rng.normal(size=(3, 4)))
    grad = np.float32(rng.normal(size=(2, 4)))
    inputs = [my_gpt.Node(x), my_gpt.Node(w)]
    node = f(*inputs)
    _need(list(node.inputs) == inputs, "Return a Node whose inputs are [x, w].")
    value, rule = jax.vjp(jax.numpy.matmul, x, w)
    _same(node.value, value, "The value")
    for name, got, expected in zip("xw", _results(node.rule(grad), "x's gradient", "w's"), rule(grad)):
        _same(got, expected, f"The gradient of {name}", "It has the shape of its own array, and x's comes first.")


@_test
def lookup(f, rng):
    table = np.float32(rng.normal(size=(4, 2)))
    for ids, hint in [([2, 0], "Row i gets the gradient of token i."), ([1, 3, 1], "A repeated token gets their sum.")]:
        grad = np.float32(rng.normal(size=(len(ids), 2)))
        node = f(my_gpt.Node(table), np.array(ids))
        _need(len(node.inputs) == 1, "Its inputs should be [table]. The ids have no gradient.")
        _same(node.value, table[ids], "The value")
        (got,) = _results(node.rule(grad), "from its rule a list with one array in it")
        _same(got, np.eye(4)[ids].T @ grad, f"For the ids {ids}, the gradient", hint)


@_test
def sgd(f, rng):
    params = {"a": np.array([1.0, 2]), "b": [{"c": np.array(3.0)}]}
    grads = {"a": np.array([10.0, 0]), "b": [{"c": np.array(-10.0)}]}
    moved, _ = _results(f(params, grads, None, 0.1), "params", "state")
    _same([*moved["a"], moved["b"][0]["c"]], [0, 2, 4], "[1, 2, 3] after one step", "Move against the gradient.")
    _same(params["a"], [1, 2], "The array that it was given", "Make new arrays, and leave the old ones alone.")


# An MLP, and the loop


@_test
def gelu(f, rng):
    x = np.float32([-3, -1, 0, 0.5, 2])
    _same(jax.jit(f)(x), jax.nn.gelu(x), f"GELU of {x}", "Check the brackets, and the cube.", 1e-5)


@_test
def mlp(f, rng):
    params = {"up": _layer(rng, 3, 6), "down": _layer(rng, 6, 2)}
    x = rng.normal(size=(2, 5, 3))
    expected = _apply(params["down"], jax.nn.gelu(_apply(params["up"], x)))
    _same(jax.jit(f)(params, x), expected, "The result", "GELU goes between the two layers, and nowhere else.")


@_test
def init_linear(f, rng):
    for fan_in, fan_out, gain in [(400, 100, 1), (50, 800, 1), (200, 200, 0.5)]:
        layer = f(rng, fan_in, fan_out, gain)
        _same(layer["bias"], np.zeros(fan_out), "The bias")
        _need(np.shape(layer["weight"]) == (fan_in, fan_out), "The weight's shape should be (fan_in, fan_out).")
        size = (rng.normal(size=(500, fan_in)) @ layer["weight"]).std()
        said = f"With a fan-in of {fan_in} and a gain of {gain}, the outputs' size is {size:.3g}, not {gain}."
        _need(0.95 < size / gain < 1.05, said)
        _need(abs(layer["weight"].mean()) < 0.1 * layer["weight"].std(), "The weights should have a mean of zero.")


def _bowl(params, batch):
    return (params["w"] - batch) ** 2


def _counting_sgd(params, grads, state, lr):
    return {"w": params["w"] - lr * grads["w"]}, state + 1


@_test
def train_step(f, rng):
    got = jax.jit(f, static_argnums=(0, 1))(_bowl, _counting_sgd, {"w": 5.0}, 7, 2.0, 0.1)
    params, state, value = _results(got, "params", "state", "the loss")
    _same(value, 9, "The loss (5 - 2)²", "Return the loss from before the step.")
    _same(params["w"], 4.4, "After a step from 5, w", "Return the optimizer's new parameters.")
    _same(state, 8, "A state that counts up from 7", "Return the optimizer's new state.")


@_test
def train(f, rng):
    got = f(_bowl, _counting_sgd, {"w": 5.0}, 0, [1.0, 0.0, 2.0], [0.25, 0.5, 0.25])
    params, state, losses = _results(got, "params", "state", "losses")
    _same(losses, [16, 9, 4], "The list of losses", "Each step has its own batch and rate, and the newest parameters.")
    _same(params["w"], 1, "In the end, w")
    _same(state, 3, "A state that counts the steps", "Pass each step's state on to the next.")


# AdamW, and a schedule


@_test
def adamw(f, rng):
    step = jax.jit(f)
    for decay, hint in [(0.0, "Correct the bias of m and of v."), (0.1, "Keep the weight decay out of m and v.")]:
        params = theirs = {"layer": {"w": np.float32([1, -2, 3])}}
        optimizer = optax.adamw(0.1, 0.9, 0.95, weight_decay=decay)
        their_state = optimizer.init(theirs)
        state = my_gpt.adam_state(params)
        for t in range(1, 6):
            grads = _random(rng, params)
            params, state = _results(step(params, grads, state, 0.1, weight_decay=decay), "params", "state")
            updates, their_state = optimizer.update(grads, their_state, theirs)
            theirs = optax.apply_updates(theirs, updates)
            _same(state["t"], t, f"After step {t}, the state's t")
            what = f"After step {t}, with a weight decay of {decay}, w"
            _same(params["layer"]["w"], theirs["layer"]["w"], what, hint)


@_test
def wsd(f, rng):
    _same(f(6, 6, 2, 1), [2, 4, 6, 6, 6, 6], "wsd(6, 6, 2, 1)", "The first step is t = 0, and its rate is not zero.")
    _same(f(8, 6, 0, 4), [8, 8, 8, 6, 4, 2], "wsd(8, 6, 0, 4)", "The last step's rate is not zero.")


# Attention


@_test
def causal_softmax(f, rng):
    hint = "Row t sees the columns up to t, and adds up to 1. Hide scores before the softmax, by minus infinity."
    _same(f(np.zeros((2, 2))), [[1, 0], [0.5, 0.5]], "For scores of zero, the weights", hint)
    scores = rng.normal(size=(2, 3, 4, 4))
    expected = jax.nn.softmax(scores, where=np.tri(4, dtype=bool))
    _same(jax.jit(f)(scores), expected, "With more axes in front, the result", "Take the size from the last axis.")


@_test
def attend(f, rng):
    q, k, v = rng.normal(size=(3, 2, 5, 4))
    got = f(q[0], k[0], v[0])
    _unlike(got, _jax_attention(q, k, v, 1, scale=1)[0], "Divide the scores by √d.")
    _unlike(got, _jax_attention(k, q, v, 1)[0], "The queries and keys are swapped: a row of scores is one query's.")
    _same(got, _jax_attention(q, k, v, 1)[0], "The result", "d is the length of one query.")
    _same(jax.jit(f)(q, k, v), _jax_attention(q, k, v, 1), "For a batch, the result", "Swap only the last two axes.")


@_test
def split_heads(f, rng):
    x = rng.normal(size=(2, 5, 12))
    hint = "Reshape the last axis into two, and then swap the axes of time and heads."
    _same(f(x, 3), np.stack(np.split(x, 3, axis=-1), axis=1), "With 3 heads, the result for (2, 5, 12)", hint)
    jax.jit(f, static_argnums=1)(x, 3)


@_test
def join_heads(f, rng):
    x = rng.normal(size=(2, 3, 5, 4))
    hint = "Swap the axes of heads and time before you reshape."
    _same(jax.jit(f)(x), np.concatenate([x[:, 0], x[:, 1], x[:, 2]], axis=-1), "The result for (2, 3, 5, 4)", hint)


def _multi_head(params, x, heads):
    q, k, v = (_apply(params[name], x) for name in ("query", "key", "value"))
    return _apply(params["output"], _jax_attention(q, k, v, heads))


@_test
def attention(f, rng):
    params = {name: _layer(rng, 8, 8) for name in ("query", "key", "value", "output")}
    x = rng.normal(size=(2, 5, 8))
    for heads, hint in [(1, "There are four linear layers, and `output` is last."), (2, "Split q, k and v alike.")]:
        got = jax.jit(f, static_argnums=2)(params, x, heads)
        _same(got, _multi_head(params, x, heads), f"With heads={heads}, the result", hint)


# GPT-2


def _normalized(params, x):
    return np.asarray(jax.nn.standardize(x, epsilon=1e-5)) * params["gain"] + params["bias"]


@_test
def layer_norm(f, rng):
    plain = {"gain": np.ones(2), "bias": np.zeros(2)}
    _same(f(plain, np.array([1.0, 5])), [-1, 1], "The result for [1, 5]", "Divide by the root of the variance.")
    params = _random(rng, {"gain": np.zeros(4), "bias": np.zeros(4)})
    x = rng.normal(size=(4, 4, 4))
    hint = "Each vector is on its own: use axis=-1 and keepdims=True. The gain comes before the bias."
    _same(jax.jit(f)(params, x), _normalized(params, x), "For a batch, the result", hint)
    _same(f(params, x / 1000), _normalized(params, x / 1000), "For tiny inputs, the result", "Add 1e-5 under the root.")


def _block(params, x, heads):
    x = x + _multi_head(params["attention"], _normalized(params["norm1"], x), heads)
    hidden = jax.nn.gelu(_apply(params["mlp"]["up"], _normalized(params["norm2"], x)))
    return x + _apply(params["mlp"]["down"], hidden)


@_test
def block(f, rng):
    x = rng.normal(1, 3, size=(2, 5, 8))
    (new,) = my_gpt.init_gpt(rng, 9, 5, 8, 1)["blocks"]
    _same(f(new, x, 2), x, "When both branches give zero, the result", "Add each branch to x itself, not to its norm.")
    params = _random(rng, new)
    hint = "The MLP reads, through norm2, the x to which attention has been added."
    _same(jax.jit(f, static_argnums=2)(params, x, 4), _block(params, x, 4), "The result", hint)


@_test
def gpt(f, rng):
    tokens = rng.integers(11, size=(2, 5))
    hints = {0: "Add the first `time` positions, and end with `norm` and `head`.", 3: "Pass `heads` to each block."}
    for layers, hint in hints.items():
        params = _random(rng, my_gpt.init_gpt(rng, 11, 7, 8, layers))
        x = np.eye(11)[tokens] @ params["embedding"] + np.eye(5, 7) @ params["positions"]
        for each in params["blocks"]:
            x = _block(each, x, 4)
        expected = _normalized(params["norm"], x) @ params["head"]
        _same(jax.jit(f, static_argnums=2)(params, tokens, 4), expected, f"With {layers} blocks, the result", hint)


@_test
def train_gpt(f, rng):
    calls = []

    def note_call(loss, optimizer, params, state, batches, rates):
        calls.append((loss, optimizer, params, state, list(batches), rates))
        return "trained", state, [1.0]

    scope = f.__globals__  # a copy of my_gpt's, made for this test
    scope["train"] = note_call
    params, losses = _results(f(np.arange(1024), 20, 0), "params", "losses")
    _need(params == "trained" and losses == [1.0], "Return the parameters and the losses that `train` returns.")
    f(np.arange(1024), 20, 1)
    loss, optimizer, params, state, batches, rates = calls[0]
    _need(optimizer is scope["adamw_in_groups"], "The optimizer should be `adamw_in_groups`.")
    _need(state.keys() == params.keys(), "Its state should come from `group_states`.")
    sizes = [*params["embedding"].shape, len(params["positions"]), len(params["blocks"])]
    _same(sizes, [1024, 64, 64, 2], "The model's vocabulary, width, context and number of blocks")
    _need(np.shape(batches) == (20, 2, 16, 64), "There should be a batch for each step, of 16 rows of 64 tokens.")
    _need((batches[0][0] != batches[1][0]).any(), "Every batch is the same. Make one `rng`, and keep drawing from it.")
    _need((params["embedding"] != calls[1][2]["embedding"]).any(), "Another seed should give other parameters.")
    _same(np.take(rates, [0, 2, 6, 13]), [0.01, 0.03, 0.03, 0.015], "Of 20 steps, the rate of steps 0, 2, 6 and 13")
    params = _random(rng, params)
    logits = jax.jit(my_gpt.gpt)(params, batches[0][0])
    expected = optax.softmax_cross_entropy_with_integer_labels(logits, batches[0][1]).mean()
    _same(
        jax.jit(loss)(params, batches[0]), expected, "The loss", "The GPT reads the inputs, and predicts the targets."
    )


# Generation


@_test
def top_p(f, rng):
    probs = np.array([0.1, 0.5, 0.15, 0.25])
    for p, is_kept, hint in [
        (0.6, [0, 1, 0, 1], "Keep the token that crosses p, and make the sum 1 again."),
        (0.1, [0, 1, 0, 0], "The likeliest token is always kept."),
        (1.5, [1, 1, 1, 1], "If the sum never reaches p, keep them all."),
    ]:
        kept = probs * is_kept
        _same(f(probs.copy(), p), kept / kept.sum(), f"The top {p} of {probs}", hint)


@_test
def choose_token(f, rng):
    logits = np.log(np.float32([0.1, 0.6, 0.3]))
    _need(f(logits, rng, 0, 1.0) == 1, "At a temperature of 0, take the likeliest token.")
    for temperature, p, expected, hint in [
        (1, 1.0, [0.1, 0.6, 0.3], "Draw with `rng.choice`."),
        (0.5, 1.0, [0.02, 0.78, 0.2], "Divide the logits by the temperature, before the softmax."),
        (1, 0.8, [0, 0.67, 0.33], "Pass the probabilities through `top_p`."),
    ]:
        shares = np.bincount([f(logits, rng, temperature, p) for _ in range(1000)], minlength=3) / 1000
        _same(shares, expected, f"At a temperature of {temperature} and p={p}, each token's share", hint, 0.04)


@_test
def generate(f, rng):
    def next_is_sum(ids):
        return np.eye(50)[ids[-1] + ids[-2]]

    prompt = [1, 2]
    hint = "Give the model all the tokens so far, and return only the new ones."
    _same(
        f(next_is_sum, prompt, 4, rng, 0), [3, 5, 8, 13], "With a model that adds its last two tokens, [1, 2]'s", hint
    )
    _need(prompt == [1, 2], "It changed the prompt. Work on a copy, `list(prompt)`.")
    _same(f(next_is_sum, prompt, 4, rng, 0, stop=8), [3, 5], "With stop=8, the result", "Leave the stop token out.")
    _same(f(next_is_sum, prompt, 2, rng, 1.0, 0.01), [3, 5], "With p=0.01, the result", "Pass `p` on.")
    _need(f(next_is_sum, [0, 0], 1, rng, 99.0) != f(next_is_sum, [0, 0], 1, rng, 0), "Pass the temperature on.")


@_test
def from_gpt2(f, rng):
    shape = {"vocab_size": 11, "context": 7, "dim": 8, "num_layers": 3, "num_heads": 2}
    model = build_model({"arch": "gpt2", "gelu": "tanh", **shape}, seed=0)
    model = with_tensors(model, _random(rng, state_dict(model)))
    _, theirs = model.to_hf()
    params = f(theirs, 3)
    got = {jax.tree_util.keystr(path): np.shape(w) for path, w in jax.tree.leaves_with_path(params)}
    for path, w in jax.tree.leaves_with_path(my_gpt.init_gpt(rng, 11, 7, 8, 3)):
        place = jax.tree_util.keystr(path)
        _need(place in got, f"The result has no {place}.")
        _need(got[place] == w.shape, f"{place} should have the shape {w.shape}, and has {got[place]}.")
    used = np.concatenate([np.ravel(w) for w in jax.tree.leaves(params)])
    for name, w in theirs.items():
        _need(np.isin(w, used).all(), f"The result leaves out their {name}, or a part of it.")
    tokens = rng.integers(11, size=(2, 7))
    hint = "Every array is there, so two are swapped. Check the two norms, and the order of query, key and value."
    _same(jax.jit(my_gpt.gpt)(params, tokens), model(tokens), "With a small GPT-2's weights, `gpt`'s result", hint)


# Llama's changes


@_test
def rotary(f, rng):
    expected = [[1, 0], [np.cos(1), np.sin(1)]]
    _same(f(np.array([[1.0, 0], [1, 0]])), expected, "For the point (1, 0) at two positions, the result")
    x = np.float32(rng.normal(size=(2, 3, 5, 8)))
    hint = "The first half of a vector has the a of each point, and the second half the b."
    _same(jax.jit(f)(x), rope(x.swapaxes(1, 2)).swapaxes(1, 2), "For (batch, heads, time, 8), the result", hint)
    _same(f(x[:, :, 3:], 3), f(x)[:, :, 3:], "With start=3, the result", "The first position is `start`.")


def _rotary_layer(rng):
    return {name: _layer(rng, 8, 8)["weight"] for name in ("query", "key", "value", "output")}


def _rotary_attention(params, x):
    q, k, v = (x @ params[name] for name in ("query", "key", "value"))
    return _jax_attention(q, k, v, 2, rope) @ params["output"]


@_test
def rotary_attention(f, rng):
    params = _rotary_layer(rng)
    x = rng.normal(size=(2, 5, 8))
    hint = "Rotate the queries and the keys, after splitting them, and not the values."
    _same(jax.jit(f, static_argnums=2)(params, x, 2), _rotary_attention(params, x), "The result", hint)


@_test
def rms_norm(f, rng):
    x = np.array([[1.0, 7], [0, 0]])
    hint = "Do not subtract the mean. Each row is on its own, and 1e-5 goes under the root."
    _same(jax.jit(f)(x), [[0.2, 1.4], [0, 0]], "The result for [[1, 7], [0, 0]]", hint)


@_test
def swiglu(f, rng):
    params = _random(rng, {"gate": np.zeros((4, 6)), "up": np.zeros((4, 6)), "down": np.zeros((6, 4))})
    x = rng.normal(size=(2, 5, 4))
    expected = (jax.nn.silu(x @ params["gate"]) * (x @ params["up"])) @ params["down"]
    _same(jax.jit(f)(params, x), expected, "The result", "SiLU(a) is a × sigmoid(a), and goes on the gate alone.")


@_test
def llama(f, rng):
    params = _random(rng, my_gpt.init_llama(rng, 11, 8, 3))
    tokens = rng.integers(11, size=(2, 5))
    hint = "Each branch reads `rms_norm(x)`, and so does the head."
    _same(jax.jit(f)(params, tokens), to_gptlab(params)(tokens), "The result", hint, 1e-3)


@_test
def training_flops(f, rng):
    params = my_gpt.init_llama(rng, 100, 8, 3)
    in_matrices = 3 * 10 * 8 * 8 + 8 * 100
    _same(f(params, 0), 6 * in_matrices, "With no context, the count", "The head counts, and the embedding does not.")
    _same(f(params, 16), flops_per_token(to_gptlab(params, 16)), "With a context of 16, the count", "Add 12 L T d.")


# Muon


def _flattened(g):
    u, s, vt = np.linalg.svd(g, full_matrices=False)
    s = s / np.linalg.norm(s)
    for _ in range(5):
        s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
    return (u * s) @ vt


@_test
def orthogonalized(f, rng):
    for shape in [(3, 5), (5, 3)]:
        g = 10 * rng.normal(size=shape)
        _same(jax.jit(f)(g), _flattened(g), f"The result for {shape}", "Scale it first, and repeat five times.", 1e-3)
    _same(f(np.zeros((2, 2))), np.zeros((2, 2)), "For a gradient of zero, the result", "Add 1e-7 to the divisor.")


@_test
def muon(f, rng):
    params = [{"w": rng.normal(size=(3, 4))}]
    state = my_gpt.adam_state(params)
    first, second = rng.normal(size=(2, 3, 4))
    for g, direction, hint in [(first, first, ""), (second, 0.81 * first + 1.9 * second, "Use g + momentum × m.")]:
        expected = params[0]["w"] - 0.1 * _flattened(direction)
        params, state = _results(jax.jit(f)(params, [{"w": g}], state, 0.1), "params", "state")
        _need(state.keys() == {"t", "m", "v"}, "Keep the other entries of the state.")
        _same(params[0]["w"], expected, "After a step, w", hint, 1e-3)


# Long runs


@_test
def accumulate(f, rng):
    def gradient(batch):
        inputs, targets = batch
        _need(len(inputs) <= 4, f"It gave {len(inputs)} rows at once, and only 4 fit.")
        return {"layer": {"w": (inputs * targets).mean(axis=0)}}

    inputs, targets = rng.normal(size=(2, 12, 3))
    got = f(gradient, inputs, targets, 4)["layer"]["w"]
    _same(got, (inputs * targets).mean(axis=0), "For 12 rows in parts of 4, the gradient", "Take the parts' mean.")


@_test
def load_checkpoint(f, rng):
    tree = {"layers": [np.array(float(number)) for number in range(12)], "t": np.array(5)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "checkpoint.npz")
        my_gpt.save_checkpoint(path, tree)
        got = f(path, jax.tree.map(np.zeros_like, tree))
    _need(jax.tree.structure(got) == jax.tree.structure(tree), "The result should be nested as `like` is.")
    _same(jax.tree.leaves(got), jax.tree.leaves(tree), "What comes back", "Read the arrays in the order of 0, 1, 2, …")


# Copying, and speed


@_test
def induction_score(f, rng):
    hint = "It is the key after the earlier copy, and only the second half's queries count."
    for back, expected, name in [(3, 1, "a perfect induction head"), (4, 0, "a head that reads the earlier copy")]:
        weights = np.eye(8)
        weights[4:] = np.eye(8, k=-back)[4:]
        _same(f(weights, 4), expected, f"The score of {name}", hint)
    _same(f(np.tri(4) / np.arange(1, 5)[:, None], 2), (1 / 3 + 1 / 4) / 2, "The score of a plain average", hint)


@_test
def online_logsumexp(f, rng):
    for logits, what, hint in [
        (np.arange(12.0)[::-1], "falling logits", "Add back what you subtracted, after the logarithm."),
        (np.arange(12.0), "rising logits", "Rescale the total when the largest logit changes."),
        (1000 + rng.normal(size=12), "logits near 1,000", "Subtract the largest so far before the exponential."),
    ]:
        _same(f(iter(np.split(logits, 4))), scipy.special.logsumexp(logits), f"For {what}, the result", hint, 1e-6)


@_test
def cached_attention(f, rng):
    params = _rotary_layer(rng)
    x = rng.normal(size=(1, 3, 8))
    expected = _rotary_attention(params, x)
    cache = {"keys": [], "values": []}
    for t in range(3):
        got = f(params, x[:, t : t + 1], cache, 2)
        _need(len(cache["keys"]) == len(cache["values"]) == t + 1, "Each call should add one key and one value.")
        hint = "Rotate the query and the new key by their position, divide the scores by √d, and use no mask."
        _same(got, expected[:, t : t + 1], f"At position {t}, the result", hint)


# Experiments and scores


@_test
def confidence_interval(f, rng):
    differences = rng.normal(3, 1, 4)
    expected = scipy.stats.ttest_1samp(differences, 0).confidence_interval()
    hint = "Use ddof=1 for the deviation, and n - 1 for Student's t."
    _same(f(list(differences)), expected, "For four differences, the interval", hint)


@_test
def compute_optimal(f, rng):
    for flops, ratio in [(5.76e23, 20), (1e18, 150)]:
        parameters, tokens = _results(f(flops, ratio), "parameters", "tokens")
        _same(tokens / parameters, ratio, "The number of tokens for each parameter")
        _same(6 * parameters * tokens / flops, 1, "The fraction of the budget that it spends", "A run costs 6ND.")


@_test
def sliding_losses(f, rng):
    def losses(window):  # the tens say which token it is, and the units how much context it had
        _need(len(window) <= 5, f"A window has {len(window)} tokens, and at most context + 1 fit.")
        return [10 * token + seen for seen, token in enumerate(window)][1:]

    for stride, seen in [(4, [1, 2, 3, 4, 1, 2, 3]), (2, [1, 2, 3, 4, 3, 4, 3]), (1, [1, 2, 3, 4, 4, 4, 4])]:
        got = list(f(losses, list(range(8)), 4, stride))
        scored = [x // 10 for x in got]
        had = [x % 10 for x in got]
        _need(
            scored == list(range(1, 8)), f"With a stride of {stride}, it scores the tokens {scored}. Score each once."
        )
        _need(had == seen, f"With a stride of {stride}, the targets should have {seen} tokens of context, not {had}.")


@_test
def is_causal(f, rng):
    def model(reads):
        return lambda ids: reads @ np.eye(16)[ids]

    _need(f(model(np.tri(6)), np.arange(6)), "It accuses a causal model. A position may see its own token.")
    for query, key in itertools.combinations(range(6), 2):
        reads = np.tri(6)
        reads[query, key] = 1
        _need(not f(model(reads), np.arange(6)), f"It passes a model whose position {query} sees position {key}.")


# After pre-training


@_test
def with_adapters(f, rng):
    params = {"embedding": np.ones(2), "blocks": [{"w": np.eye(2)}]}
    got = jax.jit(f)(params, [{"w": np.array([[1.0], [2]])}], [{"w": np.array([[10.0, 20]])}])
    _same(got["blocks"][0]["w"], [[11, 20], [20, 41]], "The adapted matrix", "Add a @ b to it.")
    _need("embedding" in got, "Keep the parameters outside the blocks as they are.")
    f(params, [{"w": np.ones((2, 1))}], [{"w": np.ones((1, 2))}])
    _same(params["blocks"][0]["w"], np.eye(2), "The matrix that it was given", "Leave `params` itself alone.")


@_test
def round_rows(f, rng):
    w = np.array([[0.3, -0.75, 0.1], [6, 1.1, -2.9]])
    hint = "Each row has its own scale: its largest size, divided by the largest integer."
    _same(f(w, 3), [[0.25, -0.75, 0], [6, 2, -2]], f"At 3 bits, {w.tolist()}", hint)
    _same(f(w, 2), [[0, -0.75, 0], [6, 0, 0]], "At 2 bits, it", hint)


@_test
def chat_tokens(f, rng):
    ids, is_answer = _results(f([([1, 2], [3]), ([4], [5, 6])], 97, 98, 99), "ids", "is_answer")
    _same(ids, [97, 1, 2, 99, 98, 3, 99, 97, 4, 99, 98, 5, 6, 99], "`ids`", "Every turn ends with `end`.")
    hint = "The answer's `end` counts, so that the model learns to stop. The `assistant` token does not."
    _same(is_answer, [0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 1, 1, 1], "`is_answer`", hint)


@_test
def answer_loss(f, rng):
    probs = np.array([[[0.5, 0.25, 0.25], [0.2, 0.3, 0.5], [0.125, 0.5, 0.375], [0.1, 0.1, 0.8]]])
    got = jax.jit(f)(np.log(probs) + 3, np.array([[0, 1, 2, 0]]), np.array([[False, False, True, True]]))
    hint = "Position t predicts ids[t + 1], so the mask is shifted too. Divide by the number of answer tokens."
    _same(got, np.log(4), "For answers with probabilities of 1/2 and 1/8, the loss", hint)
