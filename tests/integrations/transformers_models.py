"""Tiny Transformers models, built from a config."""

import numpy as np
import torch
import transformers


def create_rows(row_count=61, head="Sequence", class_count=3, seed=0):
    rng = np.random.default_rng(seed)
    rows = []
    for length in rng.integers(3, 9, row_count):
        tokens = rng.integers(1, 10, length)
        labels = np.where(rng.random(length) < 0.2, -100, tokens % class_count)
        label = tokens[0] % class_count if rng.random() < 0.8 else rng.integers(class_count)
        rows.append({"input_ids": tokens, "labels": label if head == "Sequence" else labels})
    return rows


def collate_rows(rows):
    """Pad to the longest row, so that batches differ in width."""

    def stack(key, padding):
        values = [torch.as_tensor(row[key]) for row in rows]
        if values[0].ndim == 0:
            return torch.stack(values)
        return torch.nn.utils.rnn.pad_sequence(values, True, padding)

    input_ids = stack("input_ids", 0)
    return {
        "input_ids": input_ids,
        "attention_mask": input_ids > 0,
        "labels": stack("labels", -100),
    }


def create_trainer(head="Sequence", class_count=3, trainer_options=None, **arguments):
    """Return a trainer with 8 steps per epoch. `arguments` go to `TrainingArguments`."""

    def create_model():
        config = transformers.BertConfig(
            vocab_size=10,
            id2label=dict(enumerate(["O", "NAME", "PLACE"][:class_count])),
            hidden_size=16,
            num_hidden_layers=1,
            num_attention_heads=1,
            intermediate_size=16,
        )
        return getattr(transformers, f"BertFor{head}Classification")(config)

    defaults = {
        "output_dir": "out",
        "eval_strategy": "epoch",
        "save_strategy": "no",
        "num_train_epochs": 2,
        "learning_rate": 0.02,
        "use_cpu": True,
        "disable_tqdm": True,
    }
    rows = create_rows(head=head, class_count=class_count)
    return transformers.Trainer(
        args=transformers.TrainingArguments(**defaults | arguments),
        model_init=create_model,
        data_collator=collate_rows,
        **{"train_dataset": rows, "eval_dataset": rows} | (trainer_options or {}),
    )


def predict_rows(trainer, rows):
    """Return the labels and logits of `rows` in order, without the trainer's loop."""
    batch = collate_rows(rows)
    with torch.no_grad():
        logits = trainer.model.eval()(**batch).logits
    return batch["labels"].numpy(), logits.numpy()
