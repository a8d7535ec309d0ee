"""The training hooks on token classifiers with BIO tags."""

import numpy as np
import pytest

from evalreport import Metric, evaluate

models = pytest.importorskip("tests.integrations.transformers_models")
attach = pytest.importorskip("evalreport.integrations.transformers").attach
TAGS = ["O", "B-PER", "I-PER"]


def create_tagger(**arguments):
    trainer = models.create_trainer("Token", report_to="none", **arguments)
    trainer.model.config.id2label = dict(enumerate(TAGS))
    return trainer


def evaluate_tagger(trainer, **options):
    y, logits = models.predict_rows(trainer, trainer.eval_dataset)
    return evaluate(
        y,
        logits.argmax(-1),
        task="token_classification",
        labels=range(3),
        class_names=TAGS,
        **options,
    )


@pytest.mark.parametrize(
    "trainer_options", [{}, {"preprocess_logits_for_metrics": lambda logits, _: logits.argmax(-1)}]
)
@pytest.mark.parametrize(
    "options", [{}, {"require": "entity_f1 >= 0"}, {"task": "token_classification"}]
)
def test_entity_f1_leads(options, trainer_options):
    trainer = create_tagger(trainer_options=trainer_options)
    rows = trainer.eval_dataset
    rows[3]["labels"][:] = -100
    words = [[f"w{token}" for token in row["input_ids"][row["labels"] >= 0]] for row in rows]
    row_options = {"sample_weight": np.arange(len(rows)) + 1.0, "examples": words}
    hook = attach(trainer, **options, **row_options)
    metrics, expected = trainer.evaluate(), evaluate_tagger(trainer, **row_options)
    assert metrics["eval_entity_f1"] == pytest.approx(expected.metrics["entity_f1"])
    assert metrics["eval_accuracy"] == pytest.approx(expected.metrics["accuracy"])
    results = hook.reports["eval"]._results
    assert results.primary_metric == "entity_f1"
    examples = [example for group in results.examples.sentence_groups for example in group.examples]
    assert examples and all(example.tokens[0].startswith("w") for example in examples)


@pytest.mark.parametrize(
    "options",
    [
        {"task": "classification"},
        {"ignore_label": -100, "metrics": [Metric("hits", lambda y, y_pred: np.sum(y == y_pred))]},
        {"baseline": evaluate([0, 1, 2], [0, 1, 2])},
    ],
)
def test_options_for_tokens_keep_a_classification_report(options):
    trainer = create_tagger()
    hook = attach(trainer, **options)
    assert "eval_entity_f1" not in trainer.evaluate()
    assert hook.reports["eval"]._results.schema.task.name == "classification"
