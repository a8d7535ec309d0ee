"""Evaluate a rule-based entity tagger on generated sentences, and log the report."""

import mlflow
import numpy as np

from evalreport import log_evaluation

NAMES = {
    "PER": ["Ada Lovelace", "Alan Turing", "Emmy Noether", "Ludwig van Beethoven", "bell hooks"],
    "LOC": ["Paris", "New York", "Kyoto", "Rio de Janeiro", "Nairobi"],
}
TEMPLATES = ["PER was seen in LOC", "a letter from LOC reached PER", "on Monday PER left LOC"]
GAZETTEER = {"Paris", "New", "York", "Kyoto", "Rio", "Janeiro"}

rng = np.random.default_rng(0)
sentences, true_tags = [], []
for template in rng.choice(TEMPLATES, 300):
    words, tags = [], []
    for part in template.split():
        name = rng.choice(NAMES.get(part, [part])).split()
        words += name
        tags += [f"B-{part}"] + [f"I-{part}"] * (len(name) - 1) if part in NAMES else ["O"]
    sentences.append(words)
    true_tags.append(tags)


def tag_sentence(words):
    """Tag each run of capitalized words as a place if the gazetteer has it, else as a person."""
    types = ["LOC" if word in GAZETTEER else "PER" if word.istitle() else None for word in words]
    return [
        f"{'I' if name == previous else 'B'}-{name}" if name else "O"
        for previous, name in zip([None, *types], types, strict=False)
    ]


with mlflow.start_run(run_name="Entity tagger") as run:
    report = log_evaluation(
        run,
        true_tags,
        [tag_sentence(words) for words in sentences],
        task="token_classification",
        examples=sentences,
    )

print(report)
