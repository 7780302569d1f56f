"""The anomaly check of a network that is trained on the user's images: each cell learns to tell a flaw from none.

Such a network keeps only the features that its labels need. Synthetic flaws make it keep those for anything odd.
"""

from collections.abc import Sequence

from torch import Tensor, nn

from linelens.core.targets import Target
from linelens.networks.base import Answer, Batch, is_normal, planes

CLEARLY_SHOWN = 8
"""A cell with fewer marks of a flaw's mask counts for less."""
LOG_ODDS_PER_UNIT = 12.0
"""The anomaly score is 1 at even odds, and must stay above 0 for the surest good part."""


class FlawHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.odds = nn.Conv2d(width, 1, 1)

    def added_to(self, answer: Answer, maps: Tensor) -> Answer:
        """The answer with the anomaly of feature maps (B, width, h, w)."""
        assert self.odds.bias is not None
        cells = nn.functional.conv2d(maps, self.odds.weight / LOG_ODDS_PER_UNIT, self.odds.bias / LOG_ODDS_PER_UNIT + 1)
        cells = cells.relu().flatten(0, 1)
        return answer._replace(anomaly=cells.flatten(1).amax(1, keepdim=True), anomaly_map=cells)

    def loss(self, maps: Tensor, flawed_maps: Tensor, batch: Batch, targets: Sequence[Target]) -> Tensor:
        """From the feature maps of a batch's own images, and of its flawed ones."""
        assert batch.flaw_masks is not None
        plain, flawed = (self.odds(own)[:, 0].float() for own in (maps, flawed_maps))
        masks, cells = planes(batch.flaw_masks), flawed.shape[1:]
        shares = nn.functional.adaptive_avg_pool2d(masks, cells)[:, 0]
        shown = (shares * (masks[0].numel() / cells.numel()) / CLEARLY_SHOWN).clamp(max=1)
        # A cell sees half way into its neighbours, so a flaw there counts neither way.
        halves = nn.functional.adaptive_max_pool2d(masks, [2 * side for side in cells])
        clear = nn.functional.max_pool2d(halves, 4, 2, 1)[:, 0] == 0
        normal = is_normal(batch.labels, targets)
        misses = (nn.functional.softplus(-flawed) * shown).sum() / shown.sum().clamp(min=1)
        alarms = nn.functional.softplus(flawed) * clear
        worst = alarms.amax((1, 2)).sum() + (nn.functional.softplus(plain.amax((1, 2))) * normal).sum()
        return misses + 2 * alarms.sum() / clear.sum().clamp(min=1) + 0.3 * worst / (len(flawed) + normal.sum())
