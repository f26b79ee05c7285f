"""LoRA in transformers with PEFT: the yardstick for fine-tuning."""

import sys

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from common import peak_memory, serve


def main(name: str, mode: str, rank: int, batch_size: int, context: int) -> None:
    """`mode` is float32; bfloat16, for the frozen weights; or autocast, which also multiplies the adapters so."""
    base = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32 if mode == "float32" else torch.bfloat16)
    model = get_peft_model(base, LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear")).train()
    adapters = [w for w in model.parameters() if w.requires_grad]
    optimizer = torch.optim.AdamW(adapters, 1e-3, fused=True)

    def steps(count: int) -> float:
        for _ in range(count):
            tokens = torch.randint(base.config.vocab_size, (batch_size, context))
            with torch.autocast("cpu", torch.bfloat16, enabled=mode == "autocast"):
                loss = model(tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(adapters, 1.0)
            optimizer.step()
            optimizer.zero_grad()
        return float(loss.detach())

    serve(steps, lambda: {"peak_memory_bytes": peak_memory()})


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
