"""LoRA: its speed and memory against transformers with PEFT, and its memory on a model of a billion parameters."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from gptlab.architectures import build_model
from gptlab.core.files import write_json
from gptlab.interop.hf import our_settings
from gptlab.tensors import count_params, state_dict

from common import Figures, gptlab, race, text

SMOLLM = "HuggingFaceTB/SmolLM2-135M"
RANK = 16
CONTEXT = 512
BATCH_SIZE = 2
LLAMA_1B = {
    "model_type": "llama",
    "vocab_size": 128_256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}
_LORA = {"preset": "lora", "train.lora_rank": RANK, "model.context": CONTEXT, "eval.max_tokens": CONTEXT}


def lora() -> Figures:
    """Tokens a second and peak bytes, from the start of a process to its last timed step."""
    programs: dict[str, tuple[list[str], dict[str, str]]] = {}
    for precision in ("float32", "bfloat16"):
        settings = _LORA | {"init": SMOLLM, "train.batch_size": BATCH_SIZE, "train.matmul_precision": precision}
        programs[f"gptlab {precision}"] = (["gptlab_step.py", str(text("python-docs")), json.dumps(settings)], {})
    for mode in ("float32", "bfloat16", "autocast"):
        programs[f"peft {mode}"] = (["peft_step.py", SMOLLM, mode, *map(str, (RANK, BATCH_SIZE, CONTEXT))], {})
    return {
        name: {"tokens_per_second": BATCH_SIZE * CONTEXT / found["seconds"], "peak": found["peak_memory_bytes"]}
        for name, found in race(programs, steps=1, rounds=5).items()
    }


def write_random_llama(folder: Path) -> int:
    """A model of Llama-3.2-1B's shape in bfloat16, as transformers saves one. The result is its size in parameters."""
    model = build_model(our_settings(LLAMA_1B, "llama"))
    rng = np.random.default_rng(0)
    tensors = {}
    for name, w in state_dict(model).items():
        values = 0.02 * rng.standard_normal(w.shape, np.float32) if w.ndim == 2 else w
        tensors[f"model.{name}"] = values.astype(ml_dtypes.bfloat16)
    write_json(folder / "config.json", LLAMA_1B)
    save_file(tensors, folder / "model.safetensors")
    return count_params(model)


def large_lora() -> Figures:
    """Peak bytes for one sequence a step: up to the end of three steps, and of a whole run with its artifact."""
    n_params = write_random_llama(Path("llama"))
    settings = _LORA | {"init": "llama", "train.batch_size": 1, "data.tokenizer": "byte", "log.sample_tokens": 0}
    data = str(text("python-docs"))
    training = race({"gptlab": (["gptlab_step.py", data, json.dumps(settings)], {})}, steps=2, rounds=1)["gptlab"]
    flags = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    run = gptlab("train", "--data", data, "--steps", 1, "--backend", "jax", *flags)
    (checkpoint,) = Path(run["run_dir"]).glob("checkpoints/step_*")
    return {
        "n_params": n_params,
        "training": training["peak_memory_bytes"],
        "whole run": run["peak_memory_bytes"],
        "checkpoint": checkpoint.stat().st_size,
        "tokens_per_second": CONTEXT / training["seconds"],
    }
