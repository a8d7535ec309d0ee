"""Seeded sentences with BIO tags, and a tagger that makes each kind of error."""

import numpy as np

from evalreport import evaluate

TYPES = ("LOC", "ORG", "PER")
TAGS = ["O", *(f"{prefix}-{name}" for name in TYPES for prefix in "BI")]


def make_sentences(sentence_count=200, seed=0):
    rng = np.random.default_rng(seed)
    sentences = []
    for _ in range(sentence_count):
        tags = ["O"] * rng.integers(1, 4)
        for name in rng.choice(TYPES, rng.poisson(1.5), p=[0.3, 0.1, 0.6]):
            tags += [f"B-{name}", *[f"I-{name}"] * rng.integers(3), *["O"] * rng.integers(5)]
        sentences.append(tags)
    return sentences


def corrupt_tags(sentences, error_rate=0.1, seed=1):
    rng = np.random.default_rng(seed)
    return [
        [TAGS[rng.integers(len(TAGS))] if rng.random() < error_rate else tag for tag in tags]
        for tags in sentences
    ]


def pad_tags(sentences, padding=-100):
    """Return the indices in `TAGS`, shape (n_sentences, max_length)."""
    padded = np.full((len(sentences), max(map(len, sentences))), padding)
    for row, tags in zip(padded, sentences, strict=True):
        row[: len(tags)] = list(map(TAGS.index, tags))
    return padded


def evaluate_tags(*arguments, **options):
    return evaluate(*arguments, task="token_classification", **options)
