"""Task scores: a published figure, agreement with lm-evaluation-harness, and published models on BLiMP."""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np

import gptlab
from gptlab.commands.likelihood import TextScorer
from gptlab.commands.tasks import score_items, task_figures
from gptlab.data.tasks import published_rows, read_tasks

from common import Figures
from common import gptlab as command

TASKS = ("blimp", "lambada", "hellaswag", "arc_easy", "piqa")


def lambada() -> Figures:
    """All of it, on GPT-2 124M."""
    return command("eval", "gpt2", "--tasks", "lambada")["tasks"]["lambada"]


def _as_published(name: str, row: Figures) -> Figures:
    """A row of MosaicML's copies with the fields of the original, which the harness's prompts are made from."""
    if name == "lambada":
        return {"text": f"{row['context']} {row['continuation']}"}
    if name not in ("piqa", "arc_easy"):
        return row
    question, choices = row["query"].removeprefix("Question: ").removesuffix("\n"), row["choices"]
    if name == "piqa":
        return {"goal": question, "sol1": choices[0], "sol2": choices[1], "label": row["gold"]}
    labels = list("ABCDE"[: len(choices)])
    return {"question": question, "choices": {"text": choices, "label": labels}, "answerKey": labels[row["gold"]]}


def _harness_task(name: str, count: int) -> Figures:
    """The harness's own definition of a task, on the rows that `--limit` draws."""
    import lm_eval

    rows = published_rows(name)
    random.Random(0).shuffle(rows)
    Path(f"{name}.jsonl").write_text("\n".join(json.dumps(_as_published(name, row)) for row in rows[:count]))
    source = {
        "blimp": "blimp/_template_yaml",
        "lambada": "lambada/lambada_openai.yaml",
        "arc_easy": "arc/arc_easy.yaml",
    }
    local = {"include": str(Path(lm_eval.__path__[0], "tasks", source.get(name, f"{name}/{name}.yaml")))}
    local |= {"task": f"local_{name}", "tag": "local", "dataset_path": "json", "test_split": "test"}
    return (
        local
        | dict.fromkeys(["dataset_name", "training_split", "validation_split"])
        | {"dataset_kwargs": {"data_files": {"test": f"{name}.jsonl"}}}
    )


def harness() -> Figures:
    """GPT-2 on 200 items of each task: in gptlab, and in the harness on transformers."""
    import lm_eval
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    for name in TASKS:
        Path(f"{name}.yaml").write_text(json.dumps(_harness_task(name, 200)))
    theirs, manager = (
        HFLM("openai-community/gpt2", device="cpu", batch_size=8),
        TaskManager(include_path=".", include_defaults=False),
    )
    scorer, found = TextScorer(gptlab.load("gpt2")), {}
    for name, items in read_tasks(TASKS, 200).items():
        ours = score_items(scorer, items)
        result: Any = lm_eval.simple_evaluate(theirs, tasks=[f"local_{name}"], task_manager=manager, bootstrap_iters=0)
        samples = sorted(result["samples"][f"local_{name}"], key=lambda sample: sample["doc_id"])
        keys = {
            key: their for key, their in [("accuracy", "acc"), ("accuracy_norm", "acc_norm")] if their in samples[0]
        }
        is_same = np.all([ours[key] == [sample[their] for sample in samples] for key, their in keys.items()], axis=0)
        is_tied = np.any([ours[key] % 1 > 0 for key in keys], axis=0)
        gaps = ours["logprob"] - [sample["filtered_resps"][item.answer][0] for sample, item in zip(samples, items)]
        found[name] = task_figures(items, ours) | {"largest_gap": float(np.abs(gaps).max())}
        found[name] |= {"agree": int((is_same & ~is_tied).sum()), "ties": int(is_tied.sum())}
    return found


def blimp() -> Figures:
    """The 2,000 pairs that `hour` uses, on published models."""
    models = {"GPT-2": "gpt2", "SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M"}
    return {name: gptlab.evaluate(x, tasks="blimp", limit=2000)["tasks"]["blimp"] for name, x in models.items()}
