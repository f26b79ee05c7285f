"""The architecture, optimizer and schedule of parameter golf's record of 27 April 2026, as a gptlab plug-in.

    gptlab train --plugin examples/record.py --set model.arch=record --set optimizer.name=record

The methods are those of the entries in https://github.com/openai/parameter-golf. Each has a setting that turns it off.
Places in the stack are given as fractions of its depth, so that they suit any size; the record has 11 blocks.
"""

from dataclasses import dataclass
from typing import Any

import equinox as eqx

from gptlab import namespace, ops, setting
from gptlab.architectures import register_model
from gptlab.attention import rope
from gptlab.backend import Array
from gptlab.layers import Flow, Parts
from gptlab.model import Golf, GolfAttention, GolfBlock, GolfConfig
from gptlab.optimizers import OptimizerConfig, Transformation, muon, register_optimizer
from gptlab.schedules import ScheduleConfig, register_schedule
from gptlab.tensors import Init

GATE_INPUTS = 12  # a gate reads only the first few channels


@dataclass(frozen=True)
class RecordConfig(GolfConfig):
    xsa: bool = setting(True, "Remove from each head's output its own position's value")
    rope_share: float = setting(0.25, "Fraction of a head's channels that are rotated", low=0, below=1.001)
    attention_gate: bool = setting(True, "Let each token turn each head down")
    smear_gate: bool = setting(True, "Let each token take in some of the embedding before it")
    skip_gates: bool = setting(True, "Blend each skip with the stream, in place of adding it")
    depth_scale: bool = setting(True, "Divide what block l reads by the root of l + 1")
    parallel_from: float = setting(0.73, "From this depth, attention and MLP have a lane each; 1 is never", low=0)
    loop: tuple[float, ...] = setting((0.27, 0.55), "The depths between which blocks are run again")
    passes: int = setting(3, "How many times those blocks are run", low=1, below=10)
    loop_after: float = setting(0.35, "Fraction of the budget before which they are run once", low=0)
    looping: bool = setting(True, "Whether the loop is on yet. Training sets this")

    def order(self, looping: bool) -> list[int]:
        """The blocks in the order in which they are run."""
        blocks = list(range(self.num_layers))
        first, stop = (round(depth * self.num_layers) for depth in self.loop)
        return blocks[:first] + blocks[first:stop] * (self.passes if looping else 1) + blocks[stop:]

    def first_parallel(self) -> int:
        return round(self.parallel_from * self.num_layers)


class RecordAttention(GolfAttention):
    gate: Array | None  # (heads, GATE_INPUTS)
    xsa: bool = eqx.field(static=True)
    rotated: int = eqx.field(static=True)

    def __init__(self, config: RecordConfig, init: Init) -> None:
        super().__init__(config, init)
        self.gate = init.full((config.num_heads, min(GATE_INPUTS, config.dim)), 0) if config.attention_gate else None
        self.xsa, self.rotated = config.xsa, 2 * round(config.rope_share * config.dim / config.num_heads / 2)

    def rotate(self, heads: Array, flow: Flow) -> Array:
        """Partial RoPE: the other channels match by content alone, wherever it is."""
        if not self.rotated:
            return heads
        turned = rope(heads[..., : self.rotated], flow.position, self.rope_base)
        return namespace(heads).concatenate([turned, heads[..., self.rotated :]], axis=-1)

    def mix(self, q: Array, k: Array, v: Array, x: Array, flow: Flow) -> Array:
        y = flow.attend(q, k, v).reshape(*v.shape[:3], -1, v.shape[3])  # (batch, time, kv heads, group, head_dim)
        if self.xsa:  # the stream already has the token itself, so attention brings only what is new
            own = v[:, :, :, None]
            squares = namespace(v).maximum((own * own).sum(-1, keepdims=True), 1e-12)
            y = y - (y * own).sum(-1, keepdims=True) / squares * own
        y = y.reshape(q.shape)
        if self.gate is not None:
            y = y * ops.sigmoid(0.5 * x[..., :GATE_INPUTS] @ self.gate.T)[..., None]
        return y.reshape(x.shape)


class RecordBlock(GolfBlock):
    lanes: Array | None = None  # for each lane: how much it keeps of itself, of attention, and of the MLP

    def __init__(self, config: RecordConfig, init: Init, parts: Parts, parallel: bool = False) -> None:
        super().__init__(config, init, parts)
        self.lanes = init.full((2, 3), [1.1, 1, 1]) if parallel else None

    def __call__(self, x: Array, x0: Array, flow: Flow, scale: float = 1.0) -> Array:
        """`x` is the stream, or in a parallel block the pair of lanes."""

        def attend(x: Array) -> Array:
            y = self.attn(scale * flow.call(self.attn_norm, x), flow)
            return self.attn_scale * flow.dropout(y, self.dropout)

        def think(x: Array) -> Array:
            y = flow.call(self.mlp, scale * flow.call(self.mlp_norm, x))
            return self.mlp_scale * flow.dropout(y, self.dropout)

        if self.lanes is None:
            x = self.resid_mix[0] * x + self.resid_mix[1] * x0
            x = x + attend(x)
            return x + think(x)
        a, f = attend(self.resid_mix[0] * x[0] + self.resid_mix[1] * x0), think(x[1])
        return tuple(self.lanes[i, 0] * x[i] + self.lanes[i, 1] * a + self.lanes[i, 2] * f for i in range(2))


@register_model("record")
class Record(Golf):
    Config = RecordConfig
    Attention = RecordAttention
    smear: Array | None = None  # its strength, and then the gate's weights
    skip_gates: Array | None = None

    def __init__(self, config: RecordConfig, init: Init) -> None:
        super().__init__(config, init)
        parallel = [i >= config.first_parallel() for i in range(config.num_layers)]
        self.blocks = [RecordBlock(config, init, Parts.of(self), each) for each in parallel]
        skips = (len(config.order(looping=True)) // 2, config.dim)
        self.skip_weights = init.full(skips, 1) if skips[0] else None
        self.skip_gates = init.full(skips, 0) if skips[0] and config.skip_gates else None
        self.smear = init.full((1 + min(GATE_INPUTS, config.dim),), 0) if config.smear_gate else None

    def settings_at(self, spent: float) -> dict[str, Any]:
        """Most of what is learnt early does not need the depth, and a step without it is quicker."""
        return {"looping": False} if spent < self.config.loop_after and self.config.passes > 1 else {}

    def embed(self, tokens: Array, flow: Flow) -> Array:
        x = super().embed(tokens, flow)
        if self.smear is None:
            return x
        gate = self.smear[0] * ops.sigmoid(x[..., :GATE_INPUTS] @ self.smear[1:]) * (tokens != self.config.bos)
        return x + gate[..., None] * flow.history(x, 1)[:, :-1]

    def join(self, x: Array, skip: Array, number: int) -> Array:
        assert self.skip_weights is not None
        if self.skip_gates is None:
            return x + self.skip_weights[number] * skip
        gate = ops.sigmoid(self.skip_gates[number])
        return gate * x + (1 - gate) * self.skip_weights[number] * skip

    def features(self, tokens: Array, flow: Flow) -> Array:
        config, order = self.config, self.config.order(self.config.looping)
        x = x0 = flow.dropout(ops.rms_norm(self.embed(tokens, flow)), config.dropout)
        other, half = None, len(order) // 2  # `other` is the MLP's lane, once there are two
        saved: list[Array] = []
        for i, number in enumerate(order):
            block, scale = self.blocks[number], (number + 1) ** -0.5 if config.depth_scale else 1.0
            is_parallel = number >= config.first_parallel()
            other = x if is_parallel and other is None else other
            if i >= half and saved:
                x = self.join(x, saved.pop(), i - half)
            if is_parallel:
                x, other = flow.block(block, (x, other), x0, scale=scale)
            else:
                x = flow.block(block, x, x0, scale=scale)
            if i < half:
                saved.append(x)
        return flow.call(self.norm, x if other is None else (x + other) / 2)

    def uses(self, name: str) -> float:
        is_block = name.startswith("blocks.")
        return self.config.order(looping=True).count(int(name.split(".")[1])) if is_block else 1

    def attention_size(self) -> int:
        return len(self.config.order(looping=True)) * self.config.dim * self.config.context


# Polar Express (Amsel et al., 2025, https://arxiv.org/abs/2505.16932): the best polynomial for each of five steps.
POLAR_EXPRESS = [
    (8.15655452, -22.48329293, 15.87876992),
    (4.04292994, -2.80891747, 0.50001785),
    (3.89166780, -2.77248415, 0.50606482),
    (3.28575366, -2.36812949, 0.46449024),
    (2.34654133, -1.70978284, 0.42323551),
]


@dataclass(frozen=True)
class RecordOptimizerConfig(OptimizerConfig):
    equalize_rows: bool = setting(True, "MuonEq-R: give each row of an update the same length first")
    polar_express: bool = setting(True, "Orthogonalise with Polar Express, which always takes five steps")


def equal_rows(update: Array) -> Array:
    return update / namespace(update).maximum((update * update).sum(-1, keepdims=True) ** 0.5, 1e-7)


@register_optimizer("record", RecordOptimizerConfig, matrices_only=True, lr=0.026)
def record_optimizer(lr: Array, config: Any) -> Transformation:
    return muon(lr, config, equal_rows if config.equalize_rows else None, POLAR_EXPRESS if config.polar_express else ())


@register_schedule("record")
def record_schedule(done: float, config: ScheduleConfig) -> float:
    """Fall over the last 85% of the run, but never below a tenth."""
    return max(0.1, min(1.0, (1 - done) / 0.85))
