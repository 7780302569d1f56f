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
    """224x224, flips, classes weighted by rarity, AdamW at 1e-3 on a cosine over the time given, batches of 32.

    On a GPU, the images stay there and the network runs in bfloat16.
    """

    def __init__(self, task: Task, seed: int, device: str = "cpu") -> None:
        self.started, self.device = time.monotonic(), device
        torch.manual_seed(seed)
        names = task.options.get("targets")
        self.train = read_dataset(task.train, targets=names and names.split(","), group=task.options.get("group"))
        self.test = read_dataset(task.test, known=self.train.targets)
        self.images = torch.from_numpy(load_pixels(self.train, VIEW)).to(device)
        self.mean, self.spread = np.nanmean(self.train.labels, 0), np.nanstd(self.train.labels, 0)
        self.columns = list(enumerate(zip(self.train.targets, score_slices(self.train.targets), strict=True)))
        outputs = sum(target.width for target in self.train.targets)
        self.network = timm.create_model("mobilenetv3_small_100", pretrained=True, num_classes=outputs)
        self.network.to(device, memory_format=torch.channels_last)
        self.optimiser = torch.optim.AdamW(self.network.parameters())
        self.labels = torch.from_numpy(self.train.labels).float().to(device)
        self.rarity = [
            1 / torch.stack([(column == label).sum() for label in range(target.width)]).clamp(min=1)
            for column, target in zip(self.labels.T, self.train.targets, strict=True)
        ]

    def _outputs(self, images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.device == "cuda"):
            return self.network((images.permute(0, 3, 1, 2) / 255 - 0.45) / 0.225).float()

    def _loss(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        losses = []
        for column, (target, span) in self.columns:
            known, truth = ~labels[:, column].isnan(), labels[:, column].nan_to_num()
            if target.is_class:
                each = nn.functional.cross_entropy(outputs[:, span], truth.long(), reduction="none")
                weights = known * self.rarity[column][truth.long()]
            else:
                each = (outputs[:, span.start] - (truth - self.mean[column]) / self.spread[column]).square()
                weights = known
            losses.append((each * weights).sum() / (weights.sum() + 1e-12))
        return torch.stack(losses).sum()

    def step(self, done: float) -> None:
        """One update, when this share of the training is done."""
        self.optimiser.param_groups[0]["lr"] = 1e-3 * min(20 * done + 0.01, (1 + math.cos(math.pi * done)) / 2)
        rows = torch.randperm(len(self.images), device=self.device)[:32]
        images = self.images[rows]
        for axis in (1, 2):
            images = torch.where(torch.rand(len(rows), 1, 1, 1, device=self.device) < 0.5, images.flip(axis), images)
        self.optimiser.zero_grad()
        self._loss(self._outputs(images), self.labels[rows]).backward()
        self.optimiser.step()

    def fit(self, seconds: float) -> None:
        """Train until `seconds` have passed since decoding began."""
        began = time.monotonic()
        while (done := (time.monotonic() - began) / max(seconds - (began - self.started), 1)) < 1:
            self.step(done)

    @torch.no_grad()
    def outputs(self) -> np.ndarray:
        """On the test set."""
        self.network.eval()
        batches = torch.from_numpy(load_pixels(self.test, VIEW)).split(32)
        return torch.cat([self._outputs(batch.to(self.device)) for batch in batches]).cpu().numpy()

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
