"""How fast SmolLM2-135M-Instruct answers in gptlab, llama.cpp and transformers, and how fast a list is scored."""

import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gptlab
from gptlab.core.logging import gathering
from gptlab.data.tasks import read_tasks
from gptlab.evaluation.decoding import in_float32
from gptlab.run.load import load_for_generating
from gptlab.saved_model import SavedModel

from common import Figures, interleave, text

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION, TOKENS = "Write a long story about a lighthouse keeper and her dog.", 128
SCORED_CHARACTERS = 30_000
ANSWER_TOKENS = 64
SUBJECTS = ["the moon", "bread", "a steam engine", "ancient Rome", "chess", "a rainbow", "the violin", "honey bees"]
SUBJECTS += ["the stock market", "a volcano"]
FORMS = [
    "Describe {}.",
    "Explain {} to a child of five.",
    "Write a short poem about {}.",
    "What are three things that most people do not know about {}?",
    "I have to give a talk about {} tomorrow, and I have not begun. How should I open it?",
]


def _pace(times: list[float]) -> float:
    """Tokens a second, from the first token on: reading the prompt is not counted."""
    assert len(times) >= TOKENS, len(times)
    return (TOKENS - 1) / (times[TOKENS - 1] - times[0])


def chat() -> Figures:
    """Tokens a second in one chat, and what rounding to 8 bits costs in bits per byte."""
    import torch
    import transformers

    saved = gptlab.load(MODEL)
    rounded = load_for_generating(MODEL, bits=8)
    gptlab.convert(saved, "gguf", "float32.gguf")
    gptlab.convert(saved, "gguf", "q8_0.gguf", bits=8)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(MODEL)
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": QUESTION}], add_generation_prompt=True, return_tensors="pt"
    )
    answers = {}

    def in_gptlab(name: str, model: SavedModel) -> float:
        times: list[float] = []
        conversation = gptlab.chat(model, tokens=TOKENS, temperature=0)
        answers[name] = conversation.say(QUESTION, lambda piece: times.append(time.perf_counter()))
        return _pace(times)

    def in_transformers() -> float:
        times: list[float] = []

        def tick(ids: Any, scores: Any) -> Any:
            times.append(time.perf_counter())
            return scores

        ids = theirs.generate(**prompt, max_new_tokens=TOKENS, do_sample=False, logits_processor=[tick])
        answers["transformers"] = tokenizer.decode(ids[0, -TOKENS:])
        return _pace(times)

    def in_llama_cpp(file: str) -> float:
        flags = ["-p", 0, "-d", prompt["input_ids"].shape[1], "-n", TOKENS, "-r", 1, "-t", torch.get_num_threads()]
        line = ["llama-bench", "-m", file, "-o", "json", *map(str, flags)]
        return json.loads(subprocess.run(line, capture_output=True, check=True).stdout)[0]["avg_ts"]

    contenders = {
        "gptlab": lambda: in_gptlab("gptlab", saved),
        "gptlab, 8 bits": lambda: in_gptlab("8 bits", rounded),
        "llama.cpp": lambda: in_llama_cpp("float32.gguf"),
        "llama.cpp, Q8_0": lambda: in_llama_cpp("q8_0.gguf"),
        "transformers": in_transformers,
    }
    speeds = interleave(contenders, 5)
    assert answers["gptlab"] == answers["transformers"], answers
    restored = replace(rounded, model=in_float32(rounded.model))
    scores = {}
    for name in ("tinyshakespeare", "python-10mb"):
        Path("start.txt").write_text(text(name).read_text()[:SCORED_CHARACTERS])
        found = [gptlab.evaluate(each, "start.txt", split="all", context=1024) for each in (saved, restored)]
        scores[name] = [each.val_bpb for each in found]
    return {"tokens_a_second": speeds, "bpb": scores}


def prompts() -> Figures:
    """Seconds for greedy answers to fifty questions of different lengths."""
    import torch
    import transformers

    questions = [form.format(subject) for form in FORMS for subject in SUBJECTS]
    saved = gptlab.load(MODEL)
    rounded = load_for_generating(MODEL, bits=8)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(MODEL, padding_side="left")
    chats = [[{"role": "user", "content": question}] for question in questions]
    answers = {}

    def in_gptlab(name: str, model: SavedModel) -> float:
        began = time.perf_counter()
        with gathering(quiet=True):  # the notes that answers are cut off
            answers[name] = gptlab.sample(model, questions, chat=True, tokens=ANSWER_TOKENS, temperature=0)
        return time.perf_counter() - began

    def in_transformers() -> float:
        began = time.perf_counter()
        batch = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        ids = theirs.generate(**batch, max_new_tokens=ANSWER_TOKENS, do_sample=False)
        answers["transformers"] = tokenizer.batch_decode(
            ids[:, batch["input_ids"].shape[1] :], skip_special_tokens=True
        )
        return time.perf_counter() - began

    contenders = {
        "gptlab": lambda: in_gptlab("gptlab", saved),
        "gptlab, 8 bits": lambda: in_gptlab("8 bits", rounded),
        "transformers": in_transformers,
    }
    seconds = interleave(contenders, 3)
    same = sum(ours == other for ours, other in zip(answers["gptlab"], answers["transformers"]))
    tokens = sum(len(tokenizer.encode(answer)) for answer in answers["transformers"])
    return {"seconds": seconds, "same": same, "count": len(questions), "tokens": tokens}


def lists() -> Figures:
    """Milliseconds a sentence of BLiMP, on the default model."""
    saved = gptlab.load(gptlab.train(steps=20, set={"model.dim": 96, "model.num_heads": 3}, out="run").artifact_path)
    sentences = [item.choices[0] for item in read_tasks("blimp", 1000)["blimp"]]

    def each(f: Callable[[list[str]], Any], texts: list[str]) -> float:
        began = time.perf_counter()
        f(texts)
        return 1e3 * (time.perf_counter() - began) / len(texts)

    return interleave(
        {
            "costs": lambda: each(lambda texts: [gptlab.costs(saved, x) for x in texts], sentences[:20]),
            "logprobs": lambda: each(lambda texts: gptlab.logprobs(saved, texts), sentences),
            "embed": lambda: each(lambda texts: gptlab.embed(saved, texts), sentences),
        }
    )
