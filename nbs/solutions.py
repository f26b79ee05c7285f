"""The solution of every exercise, in the order of the course. Together they are a GPT, its optimizers and its loop.

A lesson uses one of these only until you have written your own. `my_gpt.py` says how.
"""

import itertools
import math
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats

# Counting, tokens and batches


def mean_surprise(probabilities):
    surprises = [-math.log2(p) for p in probabilities]
    return sum(surprises) / len(surprises)


def interpolated(counts, context, byte):
    if context:
        shorter = interpolated(counts, context[1:], byte)
    else:
        shorter = 1 / 256
    return (counts[context + bytes([byte])] + 4 * shorter) / (counts[context] + 4)


def merge_commonest(ids, new_id):
    commonest, _ = Counter(itertools.pairwise(ids)).most_common(1)[0]
    merged = []
    i = 0
    while i < len(ids):
        if tuple(ids[i : i + 2]) == commonest:
            merged.append(new_id)
            i += 2
        else:
            merged.append(ids[i])
            i += 1
    return merged


def get_batch(ids, batch_size, context, rng):
    starts = rng.integers(len(ids) - context, size=batch_size)
    inputs = np.stack([ids[start : start + context] for start in starts])
    targets = np.stack([ids[start + 1 : start + context + 1] for start in starts])
    return inputs, targets


# Layers and the loss


def linear(params, x):
    return x @ params["weight"] + params["bias"]


def softmax(logits):
    largest = logits.max(axis=-1, keepdims=True)
    exponentials = jnp.exp(logits - largest)
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def cross_entropy(logits, targets):
    shifted = logits - logits.max(axis=-1, keepdims=True)
    log_total = jnp.log(jnp.exp(shifted).sum(axis=-1))
    of_target = jnp.take_along_axis(shifted, targets[..., None], axis=-1)[..., 0]
    return (log_total - of_target).mean()


# Backpropagation


class Node:
    """A value, and how it was computed."""

    def __init__(self, value, inputs=(), rule=None):
        self.value = value
        self.inputs = inputs  # the nodes that it was computed from
        self.rule = rule  # given this node's gradient, it returns a list: what each input gets
        self.grad = 0  # the slope of the loss with respect to `value`, which `backward` fills in


def in_order(node):
    """`node` and all that it was computed from. Each comes once, and after its own inputs."""
    order = []

    def visit(each):
        if each not in order:
            for earlier in each.inputs:
                visit(earlier)
            order.append(each)

    visit(node)
    return order


def multiply(a, b):
    def rule(grad):
        return [grad * b.value, grad * a.value]

    return Node(a.value * b.value, [a, b], rule)


def backward(loss):
    loss.grad = 1
    for node in reversed(in_order(loss)):
        if node.inputs:
            for earlier, share in zip(node.inputs, node.rule(node.grad)):
                earlier.grad = earlier.grad + share


def matmul(x, w):
    def rule(grad):
        return [grad @ w.value.T, x.value.T @ grad]

    return Node(x.value @ w.value, [x, w], rule)


def lookup(table, ids):
    def rule(grad):
        table_grad = np.zeros_like(table.value)
        for token, row in zip(ids, grad):
            table_grad[token] += row
        return [table_grad]

    return Node(table.value[ids], [table], rule)


def sgd(params, grads, state, lr):
    params = jax.tree.map(lambda w, g: w - lr * g, params, grads)
    return params, state


# An MLP, and the loop


def gelu(x):
    return 0.5 * x * (1 + jnp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def mlp(params, x):
    hidden = gelu(linear(params["up"], x))
    return linear(params["down"], hidden)


def init_linear(rng, fan_in, fan_out, gain=1.0):
    weight = rng.normal(0, gain / math.sqrt(fan_in), (fan_in, fan_out))
    return {"weight": weight, "bias": np.zeros(fan_out)}


def pair_model(params, tokens):
    """Logits from each token and the one before it."""
    x = params["embedding"][tokens]  # (batch, time, 64)
    nothing = jnp.zeros_like(x[:, :1])  # what comes before the first token
    before = jnp.concatenate([nothing, x[:, :-1]], axis=1)  # x, moved one position later
    both = jnp.concatenate([before, x], axis=-1)  # (batch, time, 128)
    return mlp(params["mlp"], both)  # (batch, time, 1024)


def init_pair_model(rng):
    layers = {"up": init_linear(rng, 128, 64), "down": init_linear(rng, 64, 1024, gain=0)}
    return {"embedding": rng.normal(0, 1, (1024, 64)), "mlp": layers}


def pair_loss(params, batch):
    inputs, targets = batch
    return cross_entropy(pair_model(params, inputs), targets)


def train_step(loss, optimizer, params, state, batch, lr):
    value, grads = jax.value_and_grad(loss)(params, batch)
    params, state = optimizer(params, grads, state, lr)
    return params, state, value


def train(loss, optimizer, params, state, batches, rates):
    step = jax.jit(train_step, static_argnums=(0, 1))
    losses = []
    for batch, lr in zip(batches, rates):
        params, state, value = step(loss, optimizer, params, state, batch, lr)
        losses.append(float(value))
    return params, state, losses


# AdamW, and a schedule


def adam_state(params):
    """What Adam remembers, before its first step."""
    zeros = jax.tree.map(np.zeros_like, params)
    return {"t": 0, "m": zeros, "v": zeros}


def adamw(params, grads, state, lr, beta1=0.9, beta2=0.95, weight_decay=0.01):
    t = state["t"] + 1
    m = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, state["m"], grads)
    v = jax.tree.map(lambda v, g: beta2 * v + (1 - beta2) * g**2, state["v"], grads)

    def moved(w, m, v):
        mean = m / (1 - beta1**t)
        size = jnp.sqrt(v / (1 - beta2**t))
        return w - lr * (mean / (size + 1e-8) + weight_decay * w)

    return jax.tree.map(moved, params, m, v), {"t": t, "m": m, "v": v}


def wsd(peak, steps, warmup, decay):
    rates = []
    for t in range(steps):
        rising = (t + 1) / (warmup + 1)
        falling = (steps - t) / decay
        rates.append(peak * min(rising, 1, falling))
    return rates


# Attention


def causal_softmax(scores):
    allowed = np.tri(scores.shape[-1], dtype=bool)
    return softmax(jnp.where(allowed, scores, -jnp.inf))


def attend(q, k, v):
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1])
    return causal_softmax(scores) @ v


def split_heads(x, heads):
    batch, time, dim = x.shape
    return x.reshape(batch, time, heads, dim // heads).swapaxes(1, 2)


def join_heads(x):
    batch, heads, time, head_dim = x.shape
    return x.swapaxes(1, 2).reshape(batch, time, heads * head_dim)


def attention(params, x, heads):
    q = split_heads(linear(params["query"], x), heads)
    k = split_heads(linear(params["key"], x), heads)
    v = split_heads(linear(params["value"], x), heads)
    return linear(params["output"], join_heads(attend(q, k, v)))


# GPT-2


def layer_norm(params, x):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred**2).mean(axis=-1, keepdims=True)
    return centred / jnp.sqrt(variance + 1e-5) * params["gain"] + params["bias"]


def block(params, x, heads):
    x = x + attention(params["attention"], layer_norm(params["norm1"], x), heads)
    x = x + mlp(params["mlp"], layer_norm(params["norm2"], x))
    return x


def gpt(params, tokens, heads=2):
    time = tokens.shape[1]
    x = params["embedding"][tokens] + params["positions"][:time]
    for each in params["blocks"]:
        x = block(each, x, heads)
    return layer_norm(params["norm"], x) @ params["head"]


def init_gpt(rng, vocab_size, context, dim, layers):
    """The parameters of a new GPT."""

    def new_norm():
        return {"gain": np.ones(dim), "bias": np.zeros(dim)}

    def new_block():
        attention = {
            "query": init_linear(rng, dim, dim, gain=0.5),
            "key": init_linear(rng, dim, dim, gain=0.5),
            "value": init_linear(rng, dim, dim),
            "output": init_linear(rng, dim, dim, gain=0),
        }
        mlp = {"up": init_linear(rng, dim, 4 * dim), "down": init_linear(rng, 4 * dim, dim, gain=0)}
        return {"norm1": new_norm(), "attention": attention, "norm2": new_norm(), "mlp": mlp}

    return {
        "embedding": rng.normal(0, 0.5, (vocab_size, dim)),
        "positions": rng.normal(0, 0.2, (context, dim)),
        "blocks": [new_block() for _ in range(layers)],
        "norm": new_norm(),
        "head": np.zeros((dim, vocab_size)),
    }


def group_states(params):
    """A state of Adam for each entry of `params`."""
    return {name: adam_state(group) for name, group in params.items()}


def adamw_in_groups(params, grads, state, lr):
    """AdamW, with a fifth of the learning rate for the blocks."""
    new_params = {}
    new_state = {}
    for name in params:
        rate = lr / 5 if name == "blocks" else lr
        new_params[name], new_state[name] = adamw(params[name], grads[name], state[name], rate)
    return new_params, new_state


def train_gpt(ids, steps, seed):
    def loss(params, batch):
        inputs, targets = batch
        return cross_entropy(gpt(params, inputs), targets)

    rng = np.random.default_rng(seed)
    params = init_gpt(rng, vocab_size=1024, context=64, dim=64, layers=2)
    batches = [get_batch(ids, 16, 64, rng) for _ in range(steps)]
    rates = wsd(0.03, steps, warmup=0.1 * steps, decay=0.7 * steps)
    params, _, losses = train(loss, adamw_in_groups, params, group_states(params), batches, rates)
    return params, losses


# Generation


def top_p(probs, p):
    kept = np.zeros(len(probs))
    for token in np.argsort(-probs):
        kept[token] = probs[token]
        if kept.sum() >= p:
            break
    return kept / kept.sum()


def choose_token(logits, rng, temperature, p):
    if temperature == 0:
        return int(np.argmax(logits))
    probs = top_p(np.array(softmax(logits / temperature)), p)
    return int(rng.choice(len(probs), p=probs))


def generate(next_logits, prompt, count, rng, temperature=1.0, p=1.0, stop=None):
    ids = list(prompt)
    for _ in range(count):
        token = choose_token(next_logits(ids), rng, temperature, p)
        if token == stop:
            break
        ids.append(token)
    return ids[len(prompt) :]


def from_gpt2(theirs, layers):
    def layer(name):
        return {"weight": theirs[f"{name}.weight"], "bias": theirs[f"{name}.bias"]}

    def norm(name):
        return {"gain": theirs[f"{name}.weight"], "bias": theirs[f"{name}.bias"]}

    blocks = []
    for i in range(layers):
        weights = np.split(theirs[f"h.{i}.attn.c_attn.weight"], 3, axis=-1)
        biases = np.split(theirs[f"h.{i}.attn.c_attn.bias"], 3, axis=-1)
        attention = {"output": layer(f"h.{i}.attn.c_proj")}
        for name, weight, bias in zip(["query", "key", "value"], weights, biases):
            attention[name] = {"weight": weight, "bias": bias}
        mlp = {"up": layer(f"h.{i}.mlp.c_fc"), "down": layer(f"h.{i}.mlp.c_proj")}
        blocks.append({"norm1": norm(f"h.{i}.ln_1"), "attention": attention, "norm2": norm(f"h.{i}.ln_2"), "mlp": mlp})
    return {
        "embedding": theirs["wte.weight"],
        "positions": theirs["wpe.weight"],
        "blocks": blocks,
        "norm": norm("ln_f"),
        "head": theirs["wte.weight"].T,
    }


# Llama's changes


def rotary(x, start=0):
    time, head_dim = x.shape[-2:]
    half = head_dim // 2
    speeds = 10000 ** (-np.arange(half) / half)
    positions = start + np.arange(time)
    angles = positions[:, None] * speeds
    cos = np.cos(angles)
    sin = np.sin(angles)
    a = x[..., :half]
    b = x[..., half:]
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)


def rotary_attention(params, x, heads):
    q = split_heads(x @ params["query"], heads)
    k = split_heads(x @ params["key"], heads)
    v = split_heads(x @ params["value"], heads)
    return join_heads(attend(rotary(q), rotary(k), v)) @ params["output"]


def rms_norm(x):
    mean_square = (x**2).mean(axis=-1, keepdims=True)
    return x / jnp.sqrt(mean_square + 1e-5)


def swiglu(params, x):
    gate = x @ params["gate"]
    hidden = gate * jax.nn.sigmoid(gate) * (x @ params["up"])
    return hidden @ params["down"]


def llama(params, tokens, heads=2):
    x = params["embedding"][tokens]
    for each in params["blocks"]:
        x = x + rotary_attention(each["attention"], rms_norm(x), heads)
        x = x + swiglu(each["mlp"], rms_norm(x))
    return rms_norm(x) @ params["head"]


def init_llama(rng, vocab_size, dim, layers):
    """The parameters of a new Llama."""

    def matrix(fan_in, fan_out, gain=1.0):
        return init_linear(rng, fan_in, fan_out, gain)["weight"]

    def new_block():
        attention = {name: matrix(dim, dim) for name in ("query", "key", "value")}
        attention["output"] = matrix(dim, dim, gain=0)
        mlp = {"gate": matrix(dim, 2 * dim), "up": matrix(dim, 2 * dim), "down": matrix(2 * dim, dim, gain=0)}
        return {"attention": attention, "mlp": mlp}

    return {
        "embedding": rng.normal(0, 0.5, (vocab_size, dim)),
        "blocks": [new_block() for _ in range(layers)],
        "head": np.zeros((dim, vocab_size)),
    }


def llama_loss(params, batch):
    """The loss of a Llama on a batch."""
    inputs, targets = batch
    return cross_entropy(llama(params, inputs), targets)


def train_llama(ids, steps, seed, optimizer, peak=0.03, prepare=None):
    """`train_gpt`, for a Llama. Later lessons give another `optimizer`, and `prepare` the initial parameters."""
    rng = np.random.default_rng(seed)
    params = init_llama(rng, vocab_size=1024, dim=64, layers=2)
    if prepare:
        params = prepare(params)
    batches = [get_batch(ids, 16, 64, rng) for _ in range(steps)]
    rates = wsd(peak, steps, warmup=0.1 * steps, decay=0.7 * steps)
    params, _, losses = train(llama_loss, optimizer, params, group_states(params), batches, rates)
    return params, losses


def training_flops(params, context):
    in_blocks = sum(w.size for w in jax.tree.leaves(params["blocks"]))
    in_matrices = in_blocks + params["head"].size
    dim = params["embedding"].shape[1]
    return 6 * in_matrices + 12 * len(params["blocks"]) * context * dim


# Muon


def orthogonalized(g):
    x = g / (jnp.sqrt((g**2).sum()) + 1e-7)
    for _ in range(5):
        square = x @ x.T
        x = 3.4445 * x + (-4.7750 * square + 2.0315 * square @ square) @ x
    return x


def muon(params, grads, state, lr, momentum=0.9):
    m = jax.tree.map(lambda m, g: momentum * m + g, state["m"], grads)

    def moved(w, m, g):
        return w - lr * orthogonalized(g + momentum * m)

    return jax.tree.map(moved, params, m, grads), state | {"m": m}


def muon_and_adamw(params, grads, state, lr):
    """Muon for the blocks, and AdamW for the rest."""
    new_params = {}
    new_state = {}
    for name in params:
        optimizer = muon if name == "blocks" else adamw
        new_params[name], new_state[name] = optimizer(params[name], grads[name], state[name], lr)
    return new_params, new_state


# Long runs


def accumulate(gradient, inputs, targets, size):
    parts = []
    for start in range(0, len(inputs), size):
        parts.append(gradient((inputs[start : start + size], targets[start : start + size])))
    return jax.tree.map(lambda *each: sum(each) / len(parts), *parts)


def save_checkpoint(path, tree):
    """Write each array of a pytree to a file, under its number."""
    arrays = {str(number): array for number, array in enumerate(jax.tree.leaves(tree))}
    np.savez(path, **arrays)


def load_checkpoint(path, like):
    with np.load(path) as stored:
        arrays = [stored[str(number)] for number in range(len(stored))]
    return jax.tree.unflatten(jax.tree.structure(like), arrays)


# Copying


def induction_score(weights, period):
    return np.mean([weights[t, t - period + 1] for t in range(period, 2 * period)])


def with_induction_head(params):
    """A new Llama of width 64, with the circuit written into the first head of each of its two blocks."""
    params = jax.tree.map(np.copy, params)
    first = params["blocks"][0]["attention"]
    second = params["blocks"][1]["attention"]
    for matrix in ("query", "key", "value"):
        first[matrix][:, :32] = 0  # the first head has the first 32 columns
        second[matrix][:, :32] = 0

    # Give jobs to the 64 coordinates of the residual stream.
    constant = 0
    name = np.arange(1, 17)
    meaning = np.arange(17, 48)
    note = np.arange(48, 64)
    params["embedding"][:, constant] = 2
    params["embedding"][:, note] = 0

    # 1. Look one back: set the query's five fastest hands back by one position's angle.
    fast = np.arange(5)
    angle = 10000 ** (-fast / 16)
    first["key"][constant, fast] = 1.5
    first["query"][constant, fast] = 1.5 * np.cos(-angle)
    first["query"][constant, fast + 16] = 1.5 * np.sin(-angle)

    # 2. Write the name that is found there into the note.
    first["value"][name, np.arange(16)] = 1.5
    first["output"][np.arange(16), note] = 0.5

    # 3. Compare my name with each position's note, on the eight slowest hands.
    slow = np.concatenate([np.arange(8, 16), np.arange(24, 32)])
    second["query"][name, slow] = 2.2
    second["key"][note, slow] = 2.2

    # 4. Copy the meaning of the token that is found, and let the output head recognize it.
    second["value"][meaning, np.arange(31)] = 1.5
    second["output"][np.arange(31), meaning] = 0.35
    params["head"] = 0.2 * params["embedding"].T
    return params


def pretrain(ids, steps, seed, peak=0.03):
    """Our best recipe: a Llama that starts with an induction head, and is trained by Muon."""
    return train_llama(ids, steps, seed, muon_and_adamw, peak, with_induction_head)


# Speed


def online_logsumexp(tiles):
    largest = -np.inf
    total = 0.0
    for z in tiles:
        new_largest = max(largest, z.max())
        total = total * np.exp(largest - new_largest) + np.exp(z - new_largest).sum()
        largest = new_largest
    return largest + np.log(total)


def cached_attention(params, x, cache, heads):
    position = len(cache["keys"])
    q = rotary(split_heads(x @ params["query"], heads), position)
    cache["keys"].append(rotary(split_heads(x @ params["key"], heads), position))
    cache["values"].append(split_heads(x @ params["value"], heads))
    k = np.concatenate(cache["keys"], axis=2)
    v = np.concatenate(cache["values"], axis=2)
    weights = softmax(q @ k.swapaxes(-1, -2) / math.sqrt(q.shape[-1]))
    return join_heads(weights @ v) @ params["output"]


# Experiments and scores


def confidence_interval(differences):
    n = len(differences)
    error = np.std(differences, ddof=1) / math.sqrt(n)
    reach = scipy.stats.t.ppf(0.975, n - 1) * error
    return np.mean(differences) - reach, np.mean(differences) + reach


def compute_optimal(flops, tokens_per_parameter):
    parameters = math.sqrt(flops / (6 * tokens_per_parameter))
    return parameters, tokens_per_parameter * parameters


def sliding_losses(losses, ids, context, stride):
    found = []
    start = 0
    while len(found) < len(ids) - 1:
        in_window = list(losses(ids[start : start + context + 1]))
        already_scored = len(found) - start
        found += in_window[already_scored:]
        start += stride
    return found


def is_causal(logits, ids):
    for t in range(1, len(ids)):
        changed = ids.copy()
        changed[t] += 1
        if not np.allclose(logits(changed)[:t], logits(ids)[:t], atol=1e-4):
            return False
    return True


# After pre-training


def with_adapters(params, a, b):
    blocks = jax.tree.map(lambda w, a, b: w + a @ b, params["blocks"], a, b)
    return params | {"blocks": blocks}


def round_rows(w, bits):
    largest_integer = 2 ** (bits - 1) - 1
    scale = np.abs(w).max(axis=1, keepdims=True) / largest_integer
    return scale * np.round(w / scale)


def chat_tokens(pairs, user, assistant, end):
    ids = []
    is_answer = []
    for question, answer in pairs:
        prompt = [user, *question, end, assistant]
        reply = [*answer, end]
        ids += prompt + reply
        is_answer += [False] * len(prompt) + [True] * len(reply)
    return ids, is_answer


def answer_loss(logits, ids, is_answer):
    log_probs = jax.nn.log_softmax(logits[:, :-1])
    losses = -jnp.take_along_axis(log_probs, ids[:, 1:, None], axis=-1)[..., 0]
    counted = is_answer[:, 1:]
    return (losses * counted).sum() / counted.sum()
