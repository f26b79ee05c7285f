"""The checks of the course's exercises. `check(f)` finds the test that has the name of `f`, and says what is wrong.

Each test's reference is a hand calculation, a property or another library, so reading this file gives little away.
"""

import functools
import itertools
import json
import traceback
import types
from collections import Counter

import jax
import numpy as np
import optax
import scipy.special

from course import bpb, fit, recipe, section, texts
from gptlab.architectures import build_model, flops_per_token
from gptlab.experiments.trials import paired
from gptlab.layers import Flow
from gptlab.model import GolfAttention, GolfConfig
from gptlab.tensors import Init, state_dict, with_tensors

TESTS = {}


class Wrong(Exception):
    pass


def problem(answer):
    """What is wrong with `answer`, or None."""
    if (name := getattr(answer, "__name__", None)) not in TESTS:
        return "No exercise has that name. Keep the name that the stub had, and pass the function itself."
    try:
        with np.errstate(all="ignore"):
            TESTS[name](answer, np.random.default_rng(0))
    except NotImplementedError:
        return "It is not written yet."
    except Wrong as wrong:
        return str(wrong)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame.line for frame in frames if frame.name in (name, *vars(answer)) and frame.filename != __file__]
        where = f", in `{own[-1]}`" if own and own[-1] else ". Does it return what the exercise asks for?"
        return f"{type(error).__name__}: {error}{where}"
    return None


def check(answer):
    print(f"✗ {found}" if (found := problem(answer)) else "✓ That is right.")


def _test(function):
    TESTS[function.__name__] = function


def _need(condition, message):
    if not condition:
        raise Wrong(message)


def _same(got, expected, what, hint="", tolerance=1e-4):
    _need(got is not None, "It returns nothing.")
    got, expected = np.asarray(got, float), np.asarray(expected, float)
    shapes = f"{what} should have the shape {expected.shape}, and has {got.shape}. {hint}"
    _need(got.shape == expected.shape, shapes.strip())
    with np.printoptions(precision=4, suppress=True):
        detail = f"should be {expected.round(4)}, and is {got.round(4)}" if got.size <= 8 else "has the wrong values"
    _need(np.allclose(got, expected, tolerance, tolerance), f"{what} {detail}. {hint}".strip())


def _attention(q, k, v, window=None):
    """JAX's own, on (heads, time, d)."""
    q, k, v = (np.float32(x).swapaxes(0, 1) for x in (q, k, v))
    size = window and (window - 1, 0)
    return jax.nn.dot_product_attention(q, k, v, is_causal=True, local_window_size=size).swapaxes(0, 1)


@_test
def perplexity(f, rng):
    hint = "Use the same base for the logarithm and the power."
    _same(f(np.full((3, 5), 0.2), np.array([0, 4, 2])), 5, "The perplexity of a blind guess among 5", hint)
    probs, hint = np.array([[0.5, 0.3, 0.2], [0.8, 0.075, 0.125]]), "Average the logarithms, not the probabilities."
    _same(f(probs, np.array([0, 2])), 4, "For targets with probabilities of 1/2 and 1/8, the perplexity", hint)


@_test
def interpolated(f, rng):
    text = b"abcabd."
    counts = Counter(text[i:j] for i in range(len(text)) for j in range(i, len(text) + 1))
    _same(f(counts, b"", ord("c")), alone := (1 + 4 / 256) / 11, f"In {text}, with no context, p(c)")
    _same(f(counts, b"b", ord("c")), after_b := (1 + 4 * alone) / 6, "After b, p(c)", "It builds on no context's.")
    _same(f(counts, b"ab", ord("c")), (1 + 4 * after_b) / 6, "After ab, p(c)", "Drop the oldest byte, not the newest.")
    _same(sum(f(counts, b"zb", byte) for byte in range(256)), 1, "After an unseen context, the sum of all p")


@_test
def merge_commonest(f, rng):
    for ids, expected, hint in [
        ([1, 2, 3, 1, 2], [256, 3, 256], ""),
        ([7, 7, 7, 2], [256, 7, 2], "A token can be part of only one pair, and the last token must be kept."),
        ([9, 4, 5, 6, 5, 6, 9], [9, 4, 256, 256, 9], "Count every pair of neighbours, wherever it begins."),
    ]:
        _same(f(list(ids), 256), expected, f"The result for {ids}", hint)


@_test
def pretokenize(f, rng):
    for pieces in (
        ["Hello", " big", " world"],
        ["x", " ", " =", " 42", ";"],
        ["utf", "8", "...", "\n", "\t", "a", "_", "b"],
    ):
        got = f(text := "".join(pieces))
        _need("".join(got) == text, f"The pieces of {text!r} must join up to it again, and they are {got}.")
        _need(got == pieces, f"{text!r} should give {pieces}, and gives {got}.")


@_test
def shuffled_index(f, rng):
    first, second, other = ([f(n + start, 20, seed) for n in range(20)] for start, seed in [(0, 0), (20, 0), (0, 1)])
    _need(sorted(first) == sorted(second) == list(range(20)), "An epoch must use each sequence exactly once.")
    _need(first != second, "The second epoch has the same order as the first.")
    _need(first != other, "Another seed gives the same order.")
    _need([f(n, 20, 0) for n in (27, 3)] == [second[7], first[3]], "Asking again gives another answer.")


@_test
def near_duplicates(f, rng):
    a, b = ([f"w{i}" for i in rng.permutation(500)[:40]] for _ in range(2))
    documents = [" ".join(words) for words in (a, b, [*a[:20], "new", *a[21:]], b[::-1], b[:12])]
    found = sorted(map(tuple, f(documents)))
    _need((0, 2) in found, "Documents 0 and 2 differ in one word of 40, and (0, 2) is missing.")
    _need((1, 3) not in found, "Documents 1 and 3 have the same words in another order. Compare runs of three.")
    _need((1, 4) not in found, "Document 4 is only a small part of document 1. Divide by the size of the union.")
    _need(found == [(0, 2)], f"Only (0, 2) are near-duplicates, and it found {found}.")


@_test
def embedding_backward(f, rng):
    for ids, hint in [
        ([2, 0], "Row i gets the gradients of token i."),
        ([1, 3, 1], "A repeated token gets their sum."),
    ]:
        ids, grad = np.array(ids), rng.normal(size=(len(ids), 2))
        _, backward = jax.vjp(lambda table, ids=ids: table[ids], np.zeros((4, 2), np.float32))
        _same(f(ids, grad, 4), backward(np.float32(grad))[0], f"For the ids {ids}, the gradient", hint)


@_test
def init_linear(f, rng):
    for fan_in, fan_out in [(400, 100), (50, 800)]:
        _need(np.shape(w := f(rng, fan_in, fan_out)) == (fan_in, fan_out), "Its shape should be (fan_in, fan_out).")
        variance = (rng.normal(size=(500, fan_in)) @ w).var()
        _need(0.9 < variance < 1.1, f"With a fan-in of {fan_in}, the outputs have a variance of {variance:.3g}, not 1.")
        _need(abs(w.mean()) < 0.1 * w.std(), "The weights should be random, with a mean of zero.")


@_test
def grouped_query_attention(f, rng):
    for kv_heads, hint in [(6, "It should be plain attention."), (2, "Heads 0, 1 and 2 share the first keys.")]:
        q, (k, v) = rng.normal(size=(6, 5, 4)), rng.normal(size=(2, kv_heads, 5, 4))
        _same(f(q, k, v), _attention(q, k, v), f"With 6 query heads and {kv_heads} of keys, the result", hint)


@_test
def windowed_attention(f, rng):
    q, k, v = rng.normal(size=(3, 1, 7, 4))
    for window, hint in [(9, "Keep the causal mask, and divide by √d."), (1, "A position sees only itself."), (3, "")]:
        _same(
            f(q[0], k[0], v[0], window), _attention(q, k, v, window)[0], f"With a window of {window}, the result", hint
        )


@_test
def swiglu_branch(f, rng):
    x, (gate, up), down = 3 * rng.normal(size=(5, 4)), rng.normal(size=(2, 4, 6)), rng.normal(size=(6, 4))
    _same(f(x, gate, up, 0 * down), x, "When `down` is zero, the result", "Add the branch to x, not to its norm.")
    _same(f(9 * x, gate, up, down) - 9 * x, f(x, gate, up, down) - x, "For a larger x, the branch", "Normalize.", 1e-3)
    h = x / np.linalg.norm(x, axis=1, keepdims=True) * 2
    hidden = (h @ gate) * scipy.special.expit(h @ gate) * (h @ up)
    _same(f(x, gate, up, down), x + hidden @ down, "The result", "SiLU goes on the gate's output alone.", 1e-3)


@_test
def gpt2_parameters(f, rng):
    for vocab_size, context, dim, layers in [(100, 10, 8, 1), (50257, 1024, 768, 12)]:
        shape = {"vocab_size": vocab_size, "context": context, "dim": dim, "num_layers": layers, "num_heads": 2}
        expected = sum(w.size for w in state_dict(build_model({"arch": "gpt2", **shape})).values() if w.ndim == 2)
        gap = (got := f(vocab_size, context, dim, layers)) - expected
        hint = {vocab_size * dim: "The head is tied.", -context * dim: "Positions have embeddings too."}.get(gap, "")
        hint = hint or "A block has four square matrices in attention, and two in an MLP that is 4 times as wide."
        _need(not gap, f"For {(vocab_size, context, dim, layers)} it should be {expected:,}, and is {got:,}. {hint}")


@_test
def adamw_step(f, rng):
    for decay, hint in [(0, "Correct the bias of both moments."), (0.1, "Keep the weight decay out of the moments.")]:
        w = theirs = np.float32([1, -2, 3])
        m, v, state = 0 * w, 0 * w, (optimizer := optax.adamw(0.1, 0.9, 0.95, weight_decay=decay)).init(w)
        for t, g in enumerate(np.float32(rng.normal(size=(10, 3))), 1):
            w, m, v = f(w, g, m, v, t, 0.1, weight_decay=decay)
            updates, state = optimizer.update(g, state, theirs)
            _same(w, theirs := theirs + updates, f"After step {t}, with a weight decay of {decay}, w", hint)


@_test
def clip_by_global_norm(f, rng):
    for limit, factor, hint in [(1, 0.2, "Use one norm for all the arrays."), (10, 1, "Leave a short gradient alone.")]:
        got = f({"a": np.array([3.0, 0]), "b": np.array([[4.0]])}, limit)
        _same([*got["a"], *got["b"][0]], factor * np.array([3, 0, 4]), f"[3, 0] and [4], clipped to {limit},", hint)


@_test
def warmup_cosine(f, rng):
    theirs = optax.warmup_cosine_decay_schedule(0, 1, 20, 100, 0.1)
    hints = {0: "", 5: "", 20: "The cosine starts where the warm-up ends.", 100: "It ends at the floor.", 45: ""}
    for t, hint in hints.items():
        _same(f(t, 100, 20), theirs(t), f"Step {t} of 100, with a warm-up of 20,", hint)


@_test
def range_test(f, rng):
    for curvature, expected in [(100, 0.018), (30, 0.06)]:
        start, scale = np.array([-4.0, 1]), np.array([1, curvature])
        rates = [0.001, 0.01, 0.018, 0.022, 0.06, 0.07, 0.3]
        try:
            got = f(lambda w, scale=scale: (scale * w * w).sum() / 2, lambda w, scale=scale: scale * w, start, rates)
        finally:
            _need(start.tolist() == [-4, 1], "It changed `start`, which later trials need. `w -= …` works in place.")
        _same(got, expected, f"In a valley with a curvature of {curvature}, the highest stable learning rate")


@_test
def accumulate(f, rng):
    def gradient(part):
        _need(len(part) <= 4, f"It gave {len(part)} sequences at once, and only 4 fit.")
        return np.mean(part, axis=0)

    for count, hint in [(12, "Average the parts, do not add them."), (10, "Weigh each micro-batch by its size.")]:
        batch = rng.normal(size=(count, 3))
        _same(f(gradient, batch, 4), batch.mean(0), f"For {count} sequences in parts of 4, the gradient", hint)


@_test
def EarlyStopping(cls, rng):
    for losses, expected in [([5, 4, 4.5, 4.2, 3], 4), ([5, 6, 4, 6, 3, 6], None), ([3, 5, 4, 2], 3)]:
        callback, stops = cls(2), []
        for count, loss in enumerate(losses, 1):
            trainer = types.SimpleNamespace(stop=lambda *reason, count=count, stops=stops: stops.append(count))
            callback.on_record(trainer, {"step": count, "train_loss": 1.0})
            callback.on_record(trainer, {"step": count, "val_loss": loss})
        should, does = (f"stop at loss number {n}" if n else "never stop" for n in (expected, min(stops, default=None)))
        _need(should == does, f"With a patience of 2 and the losses {losses}, it should {should}, but would {does}.")


@_test
def longest_match(f, rng):
    for ids, expected, hint in [
        ([1, 2, 3], None, "The end of the list does not count as a match of itself."),
        ([5, 6, 5], 6, ""),
        ([1, 2, 3, 9, 2, 4, 1, 2], 3, "A longer match beats a later one."),
        ([1, 7, 1, 8, 1], 8, "Of equally long matches, take the latest."),
        ([4, 4], 4, ""),
    ]:
        _need((got := f(list(ids))) == expected, f"{ids} should give {expected}, and gives {got}. {hint}".strip())


@_test
def induction_score(f, rng):
    hint = "It is the key after the earlier copy, and only the second half's queries count."
    for back, expected, name in [
        (3, 1, "a perfect induction head"),
        (4, 0, "a head that reads the earlier copy itself"),
    ]:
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
def linear_seconds(f, rng):
    _same(f(10, 20, 30, 1, 1e12), 12_000, "At one FLOP a second, the time of (10, 20) × (20, 30)", "Count × and +.")
    _same(f(10, 20, 30, 1e12, 1), 4400, "At one byte a second, its time", "There are three arrays, of 4-byte numbers.")
    _same(f(10, 20, 30, 1, 1), 12_000, "With both that slow, its time", "The two overlap, so they do not add.")


@_test
def bootstrap_interval(f, rng):
    low, high = f(differences := rng.normal(3, 1, 100), rng)
    _need(high - low > 1e-6, "The interval has no width. Without replacement, every draw has the same mean.")
    expected = differences.mean() + np.array([-1.96, 1.96]) * differences.std() / 10
    hint = "Take the 2.5th and 97.5th percentiles of the means."
    _same([low - 3, high - 3], expected - 3, "For 100 differences near 3, the interval less 3", hint, 0.02)


@_test
def successive_halving(f, rng):
    def loss(candidate, steps):
        trials.append(steps)
        return abs(candidate - (4.1 if steps < 40 else 5))

    trials = []
    winner = f([7, 2, 5, 0, 4, 1, 6, 3], loss, 10)
    counts = dict(Counter(trials))
    _need(
        counts == {10: 8, 20: 4, 40: 2}, f"It should run 8 trials of 10 steps, 4 of 20 and 2 of 40, and ran {counts}."
    )
    _need(winner == 5, f"The winner should be 5, and is {winner}. Keep the half with the lower loss.")


@_test
def fit_power_law(f, rng):
    x = np.geomspace(10, 1e4, 6)
    c, e = f(x, 7 / x**0.3)
    _same(e, 0.3, "For y = 7 / x^0.3, the exponent", "The line's slope is minus the exponent.")
    _same(c, 7, "For y = 7 / x^0.3, the coefficient", "The line's intercept is its logarithm.")


@_test
def compute_optimal(f, rng):
    for flops, ratio in [(5.76e23, 20), (1e18, 150)]:
        parameters, tokens = f(flops, ratio)
        _same(tokens / parameters, ratio, "The number of tokens for each parameter")
        _same(6 * parameters * tokens / flops, 1, "The fraction of the budget that it spends", "A run costs 6ND.")


@_test
def top_p(f, rng):
    probs = np.array([0.1, 0.5, 0.15, 0.25])
    for p, kept, hint in [
        (0.6, [0, 1, 0, 1], "Keep the token that crosses p."),
        (0.1, [0, 1, 0, 0], ""),
        (0.95, 1, ""),
    ]:
        _same(f(probs.copy(), p), probs * kept / (probs * kept).sum(), f"The top {p} of {probs}", hint)


@_test
def cached_step(f, rng):
    q, k, v = rng.normal(size=(3, 1, 7, 4))
    for window, hint in [(9, "A token attends to itself too."), (3, "Drop the oldest keys and values.")]:
        keys, values = [], []
        got = [f(*step, keys, values, window) for step in zip(q[0], k[0], v[0])]
        _need(
            len(keys) == len(values) == min(7, window), f"With a window of {window}, the cache ends with {len(keys)}."
        )
        _same(got, _attention(q, k, v, window)[0], f"With a window of {window}, the result", hint)


@_test
def sliding_losses(f, rng):
    def losses(window):  # the tens say which token it is, and the units how much context it had
        _need(len(window) <= 5, f"A window has {len(window)} tokens, and at most context + 1 fit.")
        return [10 * token + seen for seen, token in enumerate(window)][1:]

    for stride, seen in [(4, [1, 2, 3, 4, 1, 2, 3]), (2, [1, 2, 3, 4, 3, 4, 3]), (1, [1, 2, 3, 4, 4, 4, 4])]:
        got = list(f(losses, list(range(8)), 4, stride))
        scored, had = [x // 10 for x in got], [x % 10 for x in got]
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
        (reads := np.tri(6))[query, key] = 1
        _need(not f(model(reads), np.arange(6)), f"It passes a model whose position {query} sees position {key}.")


@_test
def best_adapter(f, rng):
    change = rng.normal(size=(7, 5))
    b, a = f(change, 2)
    _need(
        (b.shape, a.shape) == ((7, 2), (2, 5)), f"The shapes should be (7, 2) and (2, 5), not {b.shape} and {a.shape}."
    )
    least = np.linalg.eigvalsh(change.T @ change)[:3].sum()
    _same(((change - b @ a) ** 2).sum(), least, "The squared error", "Are the singular values in the product, once?")


@_test
def answer_loss(f, rng):
    log_probs, ids = -np.arange(1.0, 16).reshape(5, 3), np.array([0, 2, 1, 0, 2])
    hint = "Row t predicts ids[t + 1], so the mask must be shifted too. Divide by the number of answer tokens."
    _same(f(log_probs, ids, np.array([False, False, True, True, False])), (5 + 7) / 2, "The loss", hint)


@_test
def pack_4_bits(f, rng):
    integers = np.int8([-7, 7, 0, 1, 7, -1])
    _need(isinstance(got := f(integers), bytes), "It should return bytes. An array has the method `tobytes`.")
    _need(len(got) == 3, f"Six integers should take 3 bytes, and take {len(got)}. Use the type uint8.")
    unpacked = [half - 8 for byte in got for half in (byte % 16, byte // 16)]
    _same(unpacked, integers, "What comes back from the bytes", "The first of each pair goes in the low bits.")


@_test
def binarize(f, rng):
    w = jax.numpy.array([0.5, -1.0, 3.0])
    _same(f(w), [1.5, -1.5, 1.5], f"The result for {w}")
    _same(jax.jacobian(f)(w), np.eye(3), "The gradient", "Add to w a correction whose gradient is stopped.")


@_test
def GatedAttention(cls, rng):
    config, x = GolfConfig(dim=8, num_heads=2), np.float32(rng.normal(size=(1, 5, 8)))
    identity, gate = {"proj.weight": np.eye(8, dtype=np.float32)}, np.float32(rng.normal(size=(2, 8)))
    plain, gated = (with_tensors(each(config, Init(0)), identity) for each in (GolfAttention, cls))
    _same(gated(x, Flow()), plain(x, Flow()), "With a gate of zeros, the result", "It should start with no effect.")
    expected = plain(x, Flow()) * np.repeat(1 + np.tanh(x @ gate.T / 2), 4, axis=-1)
    _same(with_tensors(gated, {"gate.weight": gate})(x, Flow()), expected, "The result", "Each head has its own gate.")


@functools.cache
def _short_runs(changes):
    settings = recipe(9) | {"train.steps": 50} | json.loads(changes)
    return {seed: bpb(fit(settings | {"train.seed": seed}), texts().val[:12_000]) for seed in range(4)}


@_test
def my_changes(f, rng):
    changes = f()
    allowed = all(key.startswith(("model.", "optimizer.", "schedule.")) and "bigram" not in key for key in changes)
    _need(allowed, "Change only the model, the optimizer or the schedule, and leave out the table of bigrams.")
    _need(changes.get("model.context", 128) == 128, "Another context would change the number of tokens.")
    before, after = (flops_per_token(build_model(section(recipe(9) | each, "model"))) for each in ({}, changes))
    _need(after <= before, f"It takes {after / before:.2f} times the FLOPs.")
    found = paired(_short_runs("{}"), _short_runs(json.dumps(changes)))
    gap = "{:+.3f} ({:+.3f} to {:+.3f})".format(found["difference"], *found["interval"])
    _need(found["verdict"] == "better", f"The loss changes by {gap}: {found['verdict']}.")
