"""A network's answers for many rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from linelens.networks.base import Network
from linelens.training.fitting.examples import Examples


@dataclass
class Answers:
    """One entry per row, under the names of `Answer`. What the family does not give is missing."""

    parts: dict[str, list[np.ndarray]]

    def __getitem__(self, name: str) -> np.ndarray:
        return np.array(self.parts[name])

    def __contains__(self, name: str) -> bool:
        return name in self.parts

    @property
    def outputs(self) -> np.ndarray:
        return self["outputs"]

    def take(self, rows: np.ndarray) -> "Answers":
        chosen = np.arange(len(self.parts["outputs"]))[rows]
        return Answers({name: [own[row] for row in chosen] for name, own in self.parts.items()})


def joined(answers: Sequence[Answers]) -> Answers:
    return Answers({name: [row for some in answers for row in some.parts[name]] for name in answers[0].parts})


@torch.no_grad()
def predict(network: Network, examples: Examples, rows: np.ndarray) -> Answers:
    network.eval()
    parts: dict[str, list[np.ndarray]] = {}
    for batch in examples.in_order(rows):
        for name, tensor in network(batch.images, batch.overviews)._asdict().items():
            if tensor is not None and name != "features":
                parts.setdefault(name, []).extend(tensor.cpu().numpy())
    return Answers(parts)
