"""What an engineer would write without linelens: pretrained MobileNetV3-Small, fine-tuned in a plain loop."""

import math
import time

import numpy as np
import timm
import torch
from tasks import Task
from torch import nn

from linelens.core.targets import score_slices
from linelens.data.pixels import load_pixels
from linelens.data.read import read_dataset
from linelens.evaluation import metrics
from linelens.frames.view import View

VIEW = View(size_hw=(224, 224), channels=3)


class FineTuning:
    """224x224, flips, classes weighted by rarity, AdamW at 1e-3 on a cosine over the time given, batches of 32."""

    def __init__(self, task: Task, seed: int) -> None:
        self.started = time.monotonic()
        torch.manual_seed(seed)
        names = task.options.get("targets")
        self.train = read_dataset(task.train, targets=names and names.split(","), group=task.options.get("group"))
        self.test = read_dataset(task.test, known=self.train.targets)
        self.images = torch.from_numpy(load_pixels(self.train, VIEW))
        self.mean, self.spread = np.nanmean(self.train.labels, 0), np.nanstd(self.train.labels, 0)
        self.columns = list(enumerate(zip(self.train.targets, score_slices(self.train.targets), strict=True)))
        outputs = sum(target.width for target in self.train.targets)
        self.network = timm.create_model("mobilenetv3_small_100", pretrained=True, num_classes=outputs)
        self.network.to(memory_format=torch.channels_last)

    def _outputs(self, images: torch.Tensor) -> torch.Tensor:
        return self.network((images.permute(0, 3, 1, 2) / 255 - 0.45) / 0.225)

    def _loss(self, outputs: torch.Tensor, labels: np.ndarray) -> torch.Tensor:
        loss = 0 * outputs.sum()
        for column, (target, span) in self.columns:
            known = ~np.isnan(labels[:, column])
            truth = torch.from_numpy(labels[known, column])
            if known.any() and target.is_class:
                counts = [max(1, np.sum(self.train.labels[:, column] == label)) for label in range(target.width)]
                loss = loss + nn.functional.cross_entropy(outputs[known, span], truth.long(), 1 / torch.tensor(counts))
            elif known.any():
                wanted = (truth - self.mean[column]) / self.spread[column]
                loss = loss + nn.functional.mse_loss(outputs[known, span.start], wanted.float())
        return loss

    def fit(self, seconds: float) -> None:
        """Train until `seconds` have passed since decoding began."""
        optimiser, began = torch.optim.AdamW(self.network.parameters()), time.monotonic()
        while (done := (time.monotonic() - began) / max(seconds - (began - self.started), 1)) < 1:
            optimiser.param_groups[0]["lr"] = 1e-3 * min(20 * done + 0.01, (1 + math.cos(math.pi * done)) / 2)
            rows = torch.randperm(len(self.images))[:32]
            images = self.images[rows]
            for axis in (1, 2):
                images = torch.where(torch.rand(len(rows), 1, 1, 1) < 0.5, images.flip(axis), images)
            self.network.train()
            optimiser.zero_grad()
            self._loss(self._outputs(images), self.train.labels[rows.numpy()]).backward()
            optimiser.step()

    @torch.no_grad()
    def outputs(self) -> np.ndarray:
        """On the test set."""
        self.network.eval()
        batches = torch.from_numpy(load_pixels(self.test, VIEW)).split(32)
        return torch.cat([self._outputs(batch) for batch in batches]).numpy()

    def errors(self) -> dict[str, float]:
        """On the test set: 1 - balanced accuracy, or MAE."""
        outputs, errors = self.outputs(), {}
        for column, (target, span) in self.columns:
            truth = self.test.labels[:, column]
            if target.is_class:
                errors[target.name] = 1 - metrics.balanced_accuracy(truth, outputs[:, span].argmax(1))
            else:
                errors[target.name] = metrics.mae(
                    truth, outputs[:, span.start] * self.spread[column] + self.mean[column]
                )
        return errors
