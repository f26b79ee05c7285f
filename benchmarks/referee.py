"""The research referee beside "keep if lower": on real tries that change nothing, and on resampled noise."""

import statistics
from collections import Counter
from pathlib import Path

import numpy as np

import gptlab
from gptlab.experiments.ledger import Ledger
from gptlab.experiments.referee import sequential_test

from common import Figures

STEPS, EFFECTS = 100, (-2, -1, 0, 2, 5)


def _simulated(scores: list[float], effect: float, rng: np.random.Generator) -> tuple[bool, bool, int]:
    """One try in a new study: whether each rule keeps it, and the referee's runs. Pairing is given no credit."""
    champion, shift, runs = rng.choice(scores, 5), effect * statistics.stdev(scores), []

    def gap(is_confirming: bool, i: int) -> float:
        runs.append(1 + is_confirming)
        own = rng.choice(scores) + shift + rng.normal(0, 1e-9)  # a tie would mean no effect at all
        return own - (rng.choice(scores) if is_confirming else champion[2 + i])

    is_kept = sequential_test(gap, champion.std(ddof=1)).verdict == "keep"
    return is_kept, rng.choice(scores) + shift + rng.normal(0, 1e-9) < champion[0], sum(runs)


def referee() -> Figures:
    """Each real try renames some tensors, which draws other initial weights for them and changes nothing else."""
    settings = {"model.arch": "golf", "train.evaluations": 1, "eval.max_tokens": 32768}
    gptlab.research_init("lab", "python-docs", steps=STEPS, set=settings)
    tries = []
    for i in range(20):
        idea = Path("lab/idea.py")
        idea.write_text(idea.read_text().replace(".c_", f".c{i}_").replace(" c_", f" c{i}_").replace("fc", f"fc{i}"))
        tries.append(gptlab.research_try("lab", f"rename {i}"))
    config = Ledger("lab").study["config"]
    scores = [gptlab.train(config=config, seed=seed, out=f"seed-{seed}").val_bpb for seed in range(5000, 5024)]
    rng = np.random.default_rng(0)
    rates = {str(x): np.mean([_simulated(scores, x, rng) for _ in range(5000)], axis=0).tolist() for x in EFFECTS}
    return {
        "scores": scores,
        "simulated": {effect: dict(zip(("referee", "lower", "runs"), x)) for effect, x in rates.items()},
        "verdicts": Counter(each.verdict for each in tries),
        "lower": sum(each.scores[0] < each.champion["scores"][0] for each in tries),
    }
