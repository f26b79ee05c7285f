"""Multi-token prediction (Gloeckle et al., 2024): extra heads predict the tokens after the next, in training only."""

from dataclasses import dataclass

import gptlab
from gptlab import ops, setting
from gptlab.backend import Array
from gptlab.layers import Flow
from gptlab.model import Golf, GolfBlock, GolfConfig
from gptlab.tensors import Init


@dataclass(frozen=True)
class MTPConfig(GolfConfig):
    extra_heads: int = setting(1, "How many tokens after the next are predicted too", low=0)
    extra_weight: float = setting(0.3, "Weight of each of their losses", low=0)


@gptlab.register_model("mtp")
class MultiTokenPrediction(Golf):
    Config = MTPConfig
    heads: tuple[GolfBlock, ...] = ()  # each is one more block, and shares the output layer

    def __init__(self, config: MTPConfig, init: Init) -> None:
        super().__init__(config, init)
        self.heads = tuple(GolfBlock(config, init) for _ in range(config.extra_heads))

    def auxiliary_losses(self, hidden: Array, targets: Array, flow: Flow) -> None:
        for ahead, head in enumerate(self.heads, 1):
            x = ops.rms_norm(flow.block(head, hidden, hidden))
            loss = gptlab.head_loss(self, x[:, :-ahead], targets[:, ahead:])  # the last positions have no such target
            flow.add_loss(f"token {ahead + 1}", self.config.extra_weight * loss)
