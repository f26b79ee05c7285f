"""A mixture of experts (Shazeer et al., 2017), with DeepSeek-V3's balancing loss, which is taken for each sequence."""

from dataclasses import dataclass, replace

import equinox as eqx

import gptlab
from gptlab import namespace, ops, setting
from gptlab.backend import Array
from gptlab.layers import Flow
from gptlab.model import Golf, GolfConfig, GolfMLP
from gptlab.tensors import Init


@dataclass(frozen=True)
class MoEConfig(GolfConfig):
    num_experts: int = setting(8, "Experts in each layer", low=1)
    top_k: int = setting(2, "Experts that each token goes to", low=1)
    balance_weight: float = setting(0.01, "Weight of the balancing loss", low=0)


class MixtureOfExperts(eqx.Module):
    router: gptlab.Linear
    experts: list[GolfMLP]
    config: MoEConfig = eqx.field(static=True)

    def __init__(self, config: MoEConfig, init: Init) -> None:
        self.config = config
        self.router = gptlab.Linear(init.normal((config.num_experts, config.dim), 0.02))
        narrow = replace(config, mlp_mult=config.mlp_mult / config.top_k)  # a token meets as many weights as before
        self.experts = [GolfMLP(narrow, init) for _ in range(config.num_experts)]

    def __call__(self, x: Array, flow: Flow) -> Array:
        xp = namespace(x)
        count = self.config.num_experts
        top_k = self.config.top_k
        logits = ops.as_float32(self.router(x))  # (batch, time, experts)
        probs = xp.exp(logits - ops.logsumexp(logits)[..., None])
        rank = (logits[..., None, :] > logits[..., None]).sum(-1)  # how many experts are ahead of each
        is_chosen = ops.as_float32(rank < top_k)

        load = is_chosen.mean(1) / top_k  # (batch, experts): the share of a sequence that each expert gets
        balance = count * (load * probs.mean(1)).sum(-1).mean()  # 1 if it is even, and more if not
        flow.add_loss("balance", self.config.balance_weight * balance)
        flow.log("load", load.mean(0))

        gates = probs * is_chosen
        if top_k > 1:  # a single gate would always be 1, and the router would get no gradient
            gates = gates / gates.sum(-1, keepdims=True)
        # Every expert sees every token here, which is plain but slow. A large model sends each only its own.
        return sum(gates[..., i, None] * expert(x) for i, expert in enumerate(self.experts))


@gptlab.register_model("moe")
class MoE(Golf):
    Config = MoEConfig
    MLP = MixtureOfExperts
