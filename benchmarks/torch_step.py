"""Parameter golf's GPT and GPT-2 in PyTorch, compiled or eager: the yardsticks for a step."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file
from torch.nn import functional

from common import serve
from torch_baseline import GPT

Weights = dict[str, Any]


def norm(x: Any) -> Any:
    return functional.rms_norm(x, x.shape[-1:], eps=1e-6)


def rotate(x: Any) -> Any:
    steps, half = x.shape[2], x.shape[3] // 2
    speeds = 10000 ** (-torch.arange(half, device=x.device) / half)
    angles = torch.arange(steps, device=x.device)[:, None] * speeds
    cos, sin, (a, b) = angles.cos().to(x.dtype), angles.sin().to(x.dtype), x.chunk(2, -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)


def block(w: Weights, x: Any, x0: Any) -> Any:
    x = w["resid_mix"][0] * x + w["resid_mix"][1] * x0
    y, width = norm(x), x.shape[-1] // len(w["attn.q_gain"])
    q, k, v = ((y @ w[f"attn.c_{name}.weight"].T).unflatten(-1, (-1, width)).transpose(1, 2) for name in "qkv")
    q, k = rotate(norm(q)) * w["attn.q_gain"][:, None, None], rotate(norm(k))
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    x = x + w["attn_scale"] * (mixed.transpose(1, 2).flatten(2) @ w["attn.proj.weight"].T)
    return x + w["mlp_scale"] * ((norm(x) @ w["mlp.fc.weight"].T).relu().square() @ w["mlp.proj.weight"].T)


def mean_loss(weights: Weights, rows: Any, layers: int) -> Any:
    w = {name: x.bfloat16() if rows.is_cuda else x for name, x in weights.items()}
    x = x0 = norm(functional.embedding(rows[:, :-1], w["tok_emb.weight"]))
    saved: list[Any] = []
    for i in range(layers):
        if i >= layers // 2 and saved:
            x = x + w["skip_weights"][i - layers // 2] * saved.pop()
        x = block({name.removeprefix(f"blocks.{i}."): value for name, value in w.items()}, x, x0)
        if i < layers // 2:
            saved.append(x)
    logits = 30 * torch.tanh((norm(x) @ w["tok_emb.weight"].T).float() / 30)
    return functional.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())


class Float32Muon(torch.optim.Optimizer):
    """PyTorch's own works in bfloat16, which is slow on most CPUs."""

    def step(self) -> None:
        for w in self.param_groups[0]["params"]:
            momentum = self.state[w].setdefault("momentum", torch.zeros_like(w)).mul_(0.95).add_(w.grad)
            x, is_tall = w.grad.add(momentum, alpha=0.95), w.shape[0] > w.shape[1]
            x = (x.T if is_tall else x) / (x.norm() + 1e-7)
            for _ in range(5):
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            w.data.add_(x.T if is_tall else x, alpha=-0.04)


def _golf(weights: Weights, rows: Any, in_bfloat16: bool) -> tuple[Callable[[], Any], list[Any]]:
    layers = sum(name.endswith("q_gain") for name in weights)
    groups: dict[bool, list[Any]] = {True: [], False: []}
    for name, w in weights.items():
        groups[name.startswith("blocks.") and name.endswith(".weight")].append(w.requires_grad_())
    optimizers = [
        torch.optim.Muon(groups[True], 0.04, weight_decay=0) if in_bfloat16 else Float32Muon(groups[True], {}),
        torch.optim.Adam(groups[False], 0.04, fused=True),
    ]
    compiled = torch.compile(mean_loss)

    def loss() -> Any:
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16 and not rows.is_cuda):
            return compiled(weights, rows, layers)

    return loss, optimizers


def _gpt2(weights: Weights, rows: Any, in_bfloat16: bool) -> tuple[Callable[[], Any], list[Any]]:
    (vocab, dim), layers = weights["wte.weight"].shape, sum(name.endswith("ln_1.weight") for name in weights)
    model = GPT(vocab, rows.shape[1] - 1, layers, max(1, dim // 64), dim, bias=True).to(rows.device)
    compiled, inputs, targets = torch.compile(model), rows[:, :-1].contiguous(), rows[:, 1:].contiguous()

    def loss() -> Any:
        with torch.autocast(rows.device.type, torch.bfloat16, enabled=in_bfloat16):
            return compiled(inputs, targets)

    return loss, [torch.optim.AdamW(model.parameters(), 6e-4, fused=True)]


def main(preset: str, path: str, mode: str = "compiled", precision: str = "float32") -> None:
    """`path` holds the weights under gptlab's names, and one batch called `rows`. A GPU always uses bfloat16."""
    torch.compiler.set_stance("force_eager" if mode == "eager" else "default")
    weights = load_file(path, device="cuda" if torch.cuda.is_available() else "cpu")
    rows = weights.pop("rows").long()
    forward, optimizers = (_golf if preset == "golf" else _gpt2)(weights, rows, rows.is_cuda or precision == "autocast")

    def steps(count: int) -> float:
        for _ in range(count):
            (loss := forward()).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        return loss.item()

    serve(steps, lambda: {"peak_memory_bytes": torch.cuda.max_memory_allocated() if rows.is_cuda else None})


if __name__ == "__main__":
    main(*sys.argv[1:])
