"""The counts of `best`, against the usual partner for a network: a Kneser-Ney model in a linear mixture."""

from pathlib import Path

import numpy as np

import gptlab
from gptlab.backend import Array
from gptlab.data.catalogue import catalogue, fetch
from gptlab.data.shards import Tokens
from gptlab.layers import LanguageModel
from gptlab.nn.ngrams import with_ngrams
from gptlab.run.request import Request
from gptlab.run.setup import Setup, set_up

from common import Figures
from common import gptlab as command

ORDER = 5
COUNT_BINS = 4  # by the logarithm of a context's count


class KneserNey:
    """Interpolated modified Kneser-Ney, after Chen and Goodman. An n-gram is a number with a digit a token."""

    def __init__(self, ids: Array, vocab_size: int) -> None:
        self.base = vocab_size
        self.tables = {ORDER: np.unique(self._ngrams(ids, ORDER), return_counts=True)}
        for length in range(ORDER - 1, 0, -1):  # a shorter one counts the different tokens that came before it
            longer, _ = self.tables[length + 1]
            self.tables[length] = np.unique(longer % self.base**length, return_counts=True)

    def _ngrams(self, ids: Array, length: int) -> Array:
        windows = np.lib.stride_tricks.sliding_window_view(ids.astype(np.int64), length)
        return windows @ self.base ** np.arange(length - 1, -1, -1)

    @staticmethod
    def _discounts(counts: Array) -> Array:
        seen = [max(1, (counts == times).sum()) for times in range(5)]
        scale = seen[1] / (seen[1] + 2 * seen[2])
        by_count = [0] + [times - (times + 1) * scale * seen[times + 1] / seen[times] for times in (1, 2, 3)]
        return np.clip(by_count, 0, np.arange(4))[np.minimum(counts, 3)]

    def predict(self, ids: Array) -> tuple[Array, Array]:
        """For each token but the first: its probability, and a bin for the longest context seen and its count."""
        padded = np.append(np.zeros(ORDER - 2, ids.dtype), ids)
        probabilities = np.full(len(ids) - 1, 1 / self.base)
        bins = np.zeros(len(ids) - 1, int)
        for length in range(1, ORDER + 1):
            known, counts = self.tables[length]
            discounts = self._discounts(counts)
            wanted = self._ngrams(padded[ORDER - length :], length)
            context = wanted - wanted % self.base
            ends = np.searchsorted(known, [context, context + self.base])
            total = np.diff(np.append(0, counts.cumsum())[ends], axis=0)[0]
            left_over = np.diff(np.append(0, discounts.cumsum())[ends], axis=0)[0]
            place = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
            own = np.where(known[place] == wanted, (counts - discounts)[place], 0)
            seen = total > 0
            probabilities[seen] = (own + left_over * probabilities)[seen] / total[seen]
            bins[seen] = (length - 1) * COUNT_BINS + np.minimum(np.log2(total[seen]), COUNT_BINS - 1).astype(int)
        return probabilities, bins


def _network_probabilities(setup: Setup, network: LanguageModel, tokens: Tokens) -> Array:
    batches = setup.evaluator.targets(network, tokens, len(tokens) - 1)
    return np.exp(-np.concatenate([batch.nats for batch in batches]))


def _mixture_weights(counted: Array, learnt: Array, bins: Array) -> Array:
    """The weight of the counts in each bin, by expectation-maximisation."""
    weights = np.full(ORDER * COUNT_BINS, 0.5)
    for _ in range(50):
        part = weights[bins] * counted
        credit = part / (part + (1 - weights[bins]) * learnt)
        weights = (np.bincount(bins, credit, len(weights)) + 1) / (np.bincount(bins, minlength=len(weights)) + 2)
    return weights


def kneser_ney() -> Figures:
    """A minute of `best` on the 24 MB of children's books in `novels`. Both mixtures are fitted on its dev split."""
    Path("books").mkdir()
    for book in fetch("novels", catalogue()["novels"]):
        if book.name.startswith("ChiLit"):
            Path("books", book.name).write_bytes(book.read_bytes())
    run = command("train", "--data", "books", "--preset", "best", "--set", "data.val_fraction=0.02")
    setup = set_up(Request.of(run["config"]))
    network = with_ngrams(gptlab.load(run["run_dir"]).model, None)
    (train,) = setup.batches.sources
    (dev,) = setup.dev.values()
    (val,) = setup.data.val.values()
    model = KneserNey(train.read(0, len(train)), network.config.vocab_size)

    counted, bins = model.predict(dev.read(0, len(dev)))
    weights = _mixture_weights(counted, _network_probabilities(setup, network, dev), bins)
    counted, bins = model.predict(val.read(0, len(val)))
    mixed = weights[bins] * counted + (1 - weights[bins]) * _network_probabilities(setup, network, val)
    figures = {key: run[key] for key in ("val_bpb", "network_val_bpb", "ngrams", "artifact_bytes", "wall")}
    return figures | {
        "kneser_ney_bpb": -np.log2(counted).sum() / run["val_bytes"],
        "mixture_bpb": -np.log2(mixed).sum() / run["val_bytes"],
        "kneser_ney_ngrams": sum(len(known) for known, _ in model.tables.values()),
    }
