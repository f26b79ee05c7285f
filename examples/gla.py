"""Gated linear attention (Yang et al., 2023): each head keeps one matrix in place of a KV cache."""

import equinox as eqx

import gptlab
from gptlab import namespace, ops
from gptlab.backend import Array
from gptlab.layers import Flow, split_heads
from gptlab.model import Golf, GolfConfig
from gptlab.tensors import Init

GATE_RANK = 16
GATE_TEMPERATURE = 16  # it makes the state forget slowly


class GatedLinearAttention(eqx.Module):
    query: gptlab.Linear
    key: gptlab.Linear
    value: gptlab.Linear
    forget_down: gptlab.Linear
    forget_up: gptlab.Linear
    output_gate: gptlab.Linear
    output: gptlab.Linear
    head_dim: int = eqx.field(static=True)  # of a value. A key has half as many

    def __init__(self, config: GolfConfig, init: Init) -> None:
        def linear(inputs: int, outputs: int) -> gptlab.Linear:
            return gptlab.Linear(init.uniform((outputs, inputs), inputs**-0.5))

        dim = config.dim
        self.head_dim = dim // config.num_heads
        self.query = linear(dim, dim // 2)
        self.key = linear(dim, dim // 2)
        self.value = linear(dim, dim)
        self.forget_down = linear(dim, GATE_RANK)
        self.forget_up = gptlab.Linear(linear(GATE_RANK, dim // 2).weight, init.full((dim // 2,), 0))
        self.output_gate = linear(dim, dim)
        self.output = gptlab.Linear(init.full((dim, dim), 0))

    def __call__(self, x: Array, flow: Flow) -> Array:
        xp = namespace(x)
        batch, time, _ = x.shape
        q = split_heads(self.query(x), self.head_dim // 2)[..., None]  # (batch, time, heads, key width, 1)
        k = split_heads(self.key(x), self.head_dim // 2)[..., None]
        v = split_heads(self.value(x), self.head_dim)[..., None, :]  # (batch, time, heads, 1, value width)
        log_sigmoid = -xp.logaddexp(0, -ops.as_float32(self.forget_up(self.forget_down(x))))
        keep = xp.exp(log_sigmoid / GATE_TEMPERATURE).reshape(k.shape)
        flow.log("keep", keep.mean())

        # state[t] = keep[t] * state[t - 1] + the outer product of k[t] and v[t]
        added = ops.as_float32(k * v)
        kept = xp.broadcast_to(keep, added.shape)
        states = flow.scan(kept.reshape(batch, time, -1), added.reshape(batch, time, -1)).reshape(added.shape)
        read = ops.rms_norm((q * states).sum(-2)).reshape(x.shape)
        gate = self.output_gate(x)
        return self.output(read * gate * ops.sigmoid(gate))


@gptlab.register_model("gla")
class GLA(Golf):
    Attention = GatedLinearAttention
