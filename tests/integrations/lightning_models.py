"""Tiny Lightning models. As a script, this validates 397 rows in two processes."""

import sys

import lightning
import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

from evalreport.integrations.lightning import ReportCallback


def create_loader(row_count=397, seed=0, **options):
    x = torch.randn(row_count, 3, generator=torch.Generator().manual_seed(seed))
    y = (x + 0.5 * x.roll(1, 0)).argmax(1)
    return DataLoader(TensorDataset(x, y), batch_size=32, **options)


def create_trainer(*callbacks, **options):
    defaults = {"max_epochs": 3, "logger": False, "accelerator": "cpu"}
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(callbacks=list(callbacks), **defaults | quiet | options)


def fit_model(*callbacks, model=None, loader=None, **options):
    """Train for two steps per epoch, and return the trainer."""
    trainer = create_trainer(*callbacks, **options)
    trainer.fit(model or Classifier(), create_loader(64, 1), loader or create_loader())
    return trainer


class Classifier(lightning.LightningModule):
    """Its logits are its inputs times `scales[epoch]`, so the best epoch is known."""

    class_names = ("cat", "dog", "fish")

    def __init__(self, scales=(1,), skipped_batches=()):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.zeros(3))
        self.scales, self.skipped_batches = scales, skipped_batches

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(batch[0] + self.bias, batch[1])

    def validation_step(self, batch, batch_idx, dataloader_idx=0):
        if batch_idx in self.skipped_batches:
            return None
        scale = self.scales[min(self.current_epoch, len(self.scales) - 1)]
        return {"y": batch[1], "logits": batch[0] * scale}

    test_step = validation_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


if __name__ == "__main__":
    callback = ReportCallback(sample_weight=np.arange(397) % 5 + 1)
    trainer = create_trainer(callback, devices=2, strategy="ddp", default_root_dir=sys.argv[1])
    trainer.validate(Classifier(), create_loader(), verbose=False)
    assert trainer.callback_metrics["eval/accuracy"] > 0.5  # On each rank.
