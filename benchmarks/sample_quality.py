"""Twenty samples of 200 words from a run, measured beside passages of its held-out text."""

import json
import re
import sys
from statistics import mean

import gptlab
from gptlab.backend import get_backend
from gptlab.evaluation.generation import DEFAULT_TEMPERATURE, write_text
from gptlab.run.provenance import data_config, open_own

WORDS = 200


def splits_of(run: str) -> tuple[bytes, bytes]:
    """A run's training text and its validation text."""
    saved = gptlab.load(run)
    data = open_own(saved, data_config(saved, None)[0])
    assert saved.tokenizer
    train, val = (tokens.read(0, len(tokens)) for tokens in (data.train[0], data.val["val"]))
    return saved.tokenizer.spell(train[1:], train[0]), saved.tokenizer.spell(val[1:], val[0])


def letters(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.lower())


def measure(passages: list[list[str]], known: set[str]) -> dict[str, float]:
    """The fraction of a passage's 4-grams of words that repeat an earlier one, and of words that were trained on."""
    grams = [list(zip(words, words[1:], words[2:], words[3:])) for words in passages]
    return {
        "repeated": mean(1 - len(set(each)) / len(each) if each else 1 for each in grams),
        "known": mean(word in known for words in passages for word in letters(" ".join(words))),
        "words": mean(map(len, passages)),
    }


def main(run: str, options: str) -> None:
    saved, (train, val) = gptlab.load(run), (each.decode(errors="replace") for each in splits_of(run))
    assert saved.tokenizer
    known, held_out, samples = set(letters(train)), val.split(), []
    for seed in range(20):
        text = ""
        sampling = {"temperature": DEFAULT_TEMPERATURE, "seed": seed} | json.loads(options)
        for piece in write_text(saved.model, saved.tokenizer, get_backend("jax"), "", 2000, **sampling):
            if len((text := text + piece).split()) > WORDS:
                break
        samples.append(text.split()[:WORDS])
    passages = [held_out[i : i + WORDS] for i in range(0, len(held_out) - WORDS, WORDS)]
    print(json.dumps({"samples": measure(samples, known), "held out": measure(passages, known)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
