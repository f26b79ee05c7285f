"""Parameter golf's GPT and its training step, written plainly with `mlx.nn` and `mlx.optimizers`."""

import time
from collections.abc import Sequence
from typing import Any

import mlx.core as mx
from mlx import nn, optimizers


def norm(x: Any) -> Any:
    return mx.fast.rms_norm(x, None, 1e-6)


class Attention(nn.Module):
    def __init__(self, dim: int, heads: int, kv_heads: int) -> None:
        super().__init__()
        self.width = dim // heads
        self.c_q, self.proj = nn.Linear(dim, dim, bias=False), nn.Linear(dim, dim, bias=False)
        self.c_k, self.c_v = (nn.Linear(dim, kv_heads * self.width, bias=False) for _ in range(2))
        self.q_gain, self.rope = mx.ones(heads), nn.RoPE(self.width)

    def __call__(self, x: Any) -> Any:
        q, k, v = (f(x).reshape(*x.shape[:2], -1, self.width).swapaxes(1, 2) for f in (self.c_q, self.c_k, self.c_v))
        q, k = self.rope(norm(q)) * self.q_gain[:, None, None], self.rope(norm(k))
        mixed = mx.fast.scaled_dot_product_attention(q, k, v, scale=self.width**-0.5, mask="causal")
        return self.proj(mixed.swapaxes(1, 2).reshape(x.shape))


class MLP(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.fc, self.proj = nn.Linear(dim, 2 * dim, bias=False), nn.Linear(2 * dim, dim, bias=False)

    def __call__(self, x: Any) -> Any:
        return self.proj(nn.relu2(self.fc(x)))


class Block(nn.Module):
    def __init__(self, dim: int, heads: int, kv_heads: int) -> None:
        super().__init__()
        self.attn, self.mlp = Attention(dim, heads, kv_heads), MLP(dim)
        self.attn_scale, self.mlp_scale, self.resid_mix = mx.ones(dim), mx.ones(dim), mx.ones((2, dim))

    def __call__(self, x: Any, x0: Any) -> Any:
        x = self.resid_mix[0] * x + self.resid_mix[1] * x0
        x = x + self.attn_scale * self.attn(norm(x))
        return x + self.mlp_scale * self.mlp(norm(x))


class Golf(nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.tok_emb = nn.Embedding(config.vocab_size, config.dim)
        self.blocks = [Block(config.dim, config.num_heads, config.num_kv_heads) for _ in range(config.num_layers)]
        self.skip_weights = mx.ones((config.num_layers // 2, config.dim))

    def __call__(self, rows: Any) -> Any:
        """The mean loss."""
        x = x0 = norm(self.tok_emb(rows[:, :-1]))
        half, saved = len(self.blocks) // 2, []
        for block in self.blocks[:half]:
            saved.append(x := block(x, x0))
        for i, block in enumerate(self.blocks[half:]):
            x = block(x + self.skip_weights[i] * saved.pop() if saved else x, x0)
        logits = 30 * mx.tanh(self.tok_emb.as_linear(norm(x)) / 30)
        return nn.losses.cross_entropy(logits, rows[:, 1:], reduction="mean")


def train(config: Any, weights: dict[str, Any], batches: Sequence[Any]) -> tuple[float, float]:
    """The first batch's loss, and the seconds that a step takes after that one."""
    model = Golf(config)
    model.load_weights([(name, mx.array(w)) for name, w in weights.items()])
    optimizer = optimizers.MultiOptimizer(
        [optimizers.Muon(0.04, weight_decay=0), optimizers.Adam(0.02, [0.9, 0.95], bias_correction=True)],
        [lambda name, _: name.startswith("blocks.") and name.endswith(".weight")],
    )
    gradient = nn.value_and_grad(model, model)

    def step(rows: Any) -> float:
        loss, grads = gradient(mx.array(rows))
        optimizer.update(model, grads)
        mx.eval(model.parameters(), optimizer.state)
        return loss.item()

    first, start = step(batches[0]), time.perf_counter()
    for rows in batches[1:]:
        step(rows)
    return first, (time.perf_counter() - start) / (len(batches) - 1)
