"""nanoGPT's CPU recipe in plain PyTorch, and sampling without a cache: the yardsticks for gptlab's speed."""

import argparse
import json
import math
import time
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, dim: int, heads: int, bias: bool) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(dim, bias=bias), nn.LayerNorm(dim, bias=bias)
        self.qkv, self.mix = nn.Linear(dim, 3 * dim, bias), nn.Linear(dim, dim, bias)
        self.up, self.down = nn.Linear(dim, 4 * dim, bias), nn.Linear(4 * dim, dim, bias)

    def forward(self, x: Any) -> Any:
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.mix(functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


class GPT(nn.Module):
    def __init__(self, vocab: int, context: int, layers: int, heads: int, dim: int, bias: bool) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocab, dim), nn.Embedding(context, dim)
        self.blocks = nn.Sequential(*(Block(dim, heads, bias) for _ in range(layers)))
        self.norm = nn.LayerNorm(dim, bias=bias)
        for name, weight in self.named_parameters():
            if weight.ndim == 2:
                writes_to_stream = ".mix." in name or ".down." in name
                nn.init.normal_(weight, std=0.02 / math.sqrt(2 * layers if writes_to_stream else 1))

    def forward(self, ids: Any, targets: Any = None) -> Any:
        """The mean loss; or with no targets, the logits of the next token."""
        x = self.norm(self.blocks(self.tokens(ids) + self.positions.weight[: ids.shape[1]]))
        if targets is None:
            return x[:, -1] @ self.tokens.weight.T
        return functional.cross_entropy((x @ self.tokens.weight.T).flatten(0, 1), targets.flatten())


def rate(step: int) -> float:
    if step < 100:
        return 1e-3 * (step + 1) / 101
    return 1e-4 + 9e-4 * (1 + math.cos(math.pi * (step - 100) / 1900)) / 2


def validation_loss(model: GPT, ids: Any) -> float:
    """Over the whole split, in windows of 64, the short last one included."""
    whole = (len(ids) - 1) // 64 * 64
    inputs, targets = ids[:whole].view(-1, 64), ids[1 : whole + 1].view(-1, 64)
    batches = [*zip(inputs.split(64), targets.split(64)), (ids[None, whole:-1], ids[None, whole + 1 :])]
    with torch.no_grad():
        return sum(model(x, y).item() * y.numel() for x, y in batches if y.numel()) / (len(ids) - 1)


def train(path: Path, steps: int, compiled: bool, evaluations: int) -> dict[str, Any]:
    source = path.read_bytes().decode()
    index = {char: i for i, char in enumerate(sorted(set(source)))}
    ids, cut = torch.tensor([index[char] for char in source]), len(source) * 9 // 10
    bits_per_nat = (len(ids) - cut - 1) / len(source[cut + 1 :].encode()) / math.log(2)
    model = GPT(len(index), context=64, layers=4, heads=4, dim=128, bias=False)
    groups = [
        {"params": [p for p in model.parameters() if (p.ndim == 2) == decays], "weight_decay": 0.1 * decays}
        for decays in (True, False)
    ]
    optimizer, run = torch.optim.AdamW(groups, betas=(0.9, 0.99)), torch.compile(model) if compiled else model

    def backward() -> None:
        rows = ids[torch.randint(cut - 64, (12, 1)) + torch.arange(65)]
        optimizer.zero_grad()
        run(rows[:, :-1].contiguous(), rows[:, 1:].contiguous()).backward()

    backward()  # compilation and start-up are left out
    seconds, loss, curve = 0.0, None, []
    for step in range(steps):
        start = time.perf_counter()
        for group in optimizer.param_groups:
            group["lr"] = rate(step)
        backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        seconds += time.perf_counter() - start
        if evaluations and (step + 1) % (steps // evaluations) == 0:
            loss = validation_loss(model, ids[cut:])
            curve.append((seconds, loss * bits_per_nat))
    return {"seconds": seconds, "val_loss": loss, "val_bpb": loss and loss * bits_per_nat, "curve": curve}


def sample(count: int) -> dict[str, Any]:
    torch.set_grad_enabled(False)
    model, ids = GPT(65, context=256, layers=6, heads=6, dim=384, bias=True).eval(), torch.zeros(1, 1).long()
    model(ids)
    start = time.perf_counter()
    for _ in range(count):
        ids = torch.cat([ids, torch.multinomial(model(ids[:, -256:]).softmax(-1), 1)], dim=1)
    return {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--evaluations", type=int, default=1)
    parser.add_argument("--mode", choices=["eager", "compiled"], default="eager")
    parser.add_argument("--sample", type=int, help="time this many tokens from chargpt, instead of training")
    given = parser.parse_args()
    torch.manual_seed(given.seed)
    if given.sample:
        print(json.dumps(sample(given.sample)))
    else:
        print(json.dumps(train(given.text, given.steps, given.mode == "compiled", given.evaluations)))
