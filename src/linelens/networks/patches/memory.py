"""The memory of good patches: a few dozen kinds of patch, each with the directions in which it is known to vary.

A patch's distance is what is left of it outside the nearest kind. This is a mixture of principal subspaces. It does
the work of a nearest-neighbour search through thousands of patches, in two small matrix products.
"""

import torch
from torch import Tensor, nn

from linelens.networks.patches.cells import worst

DIRECTIONS = 24
WIDEST = 144
"""Only this many principal components are kept. The rest cost time, and find no more."""
PATCHES_PER_KIND = 200
"""With fewer, a kind's directions would be noise, so a small set gets fewer kinds."""
ROUNDS, CLUSTERED = 10, 30_000


class Memory(nn.Module):
    """Maps (B, width, h, w) to distances (B, h, w)."""

    def __init__(self, width: int, kinds: int) -> None:
        super().__init__()
        self.whiten = nn.Linear(width, kept := min(width, WIDEST))
        self.centres = nn.Linear(kept, kinds)
        self.directions = nn.Linear(kept, kinds * DIRECTIONS)
        self.weights = nn.Buffer(torch.ones(kinds))

    def forward(self, maps: Tensor) -> Tensor:
        patches = self.whiten(maps.permute(0, 2, 3, 1).flatten(0, 2))
        within = self.directions(patches).unflatten(1, (-1, DIRECTIONS))
        left = (patches * patches).sum(1, keepdim=True) + self.centres(patches) - (within * within).sum(2)
        return (left * self.weights).amin(1).relu().sqrt().reshape(-1, *maps.shape[2:])

    def score(self, maps: Tensor) -> Tensor:
        return worst(self(maps))


def _clusters(patches: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """k-means from the first patches: the centres that have members, and each patch's centre."""
    centres = patches[:count]
    for some in [patches[:CLUSTERED]] * ROUNDS + [patches]:
        nearest = torch.addmm(centres.square().sum(1), some, centres.T, alpha=-2).argmin(1)
        _, nearest, sizes = nearest.unique(return_inverse=True, return_counts=True)
        centres = some.new_zeros(len(sizes), some.shape[1]).index_add_(0, nearest, some) / sizes[:, None]
    return centres, nearest


@torch.no_grad()
def memory_of(patches: Tensor, most_kinds: int) -> Memory:
    """From good patches (n, width), in random order."""
    mean, spread = patches.mean(0), patches.std(0)
    spread = spread + 0.01 * spread.mean() + 1e-6
    patches = (patches - mean) / spread
    variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
    # Half way to white. Full whitening would raise the sensor's noise to the level of the product's own variation.
    whiten = (axes * (variances.clamp(min=0) + 1e-3) ** -0.25)[:, -WIDEST:]
    patches = patches @ whiten
    centres, nearest = _clusters(patches, min(most_kinds, 1 + len(patches) // PATCHES_PER_KIND))
    members = (patches[nearest == kind] - centre for kind, centre in enumerate(centres))
    variances, axes = torch.linalg.eigh(torch.stack([own.T @ own / len(own) for own in members]))
    directions, left = axes[..., -DIRECTIONS:].mT, variances[:, :-DIRECTIONS].sum(1)
    memory = Memory(len(mean), len(centres))
    memory.load_state_dict(
        {
            "whiten.weight": (whiten / spread[:, None]).T,
            "whiten.bias": -(mean / spread) @ whiten,
            "centres.weight": -2 * centres,
            "centres.bias": centres.square().sum(1),
            "directions.weight": directions.flatten(0, 1),
            "directions.bias": -(directions @ centres[..., None]).flatten(),
            # Likewise half way: a kind that varies much forgives more, but does not swallow every defect.
            "weights": left.clamp(min=0.1 * float(left.mean()) + 1e-3) ** -0.5,
        }
    )
    return memory.to(patches.device)
