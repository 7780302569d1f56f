"""Scouts: agents that look at a reduced view of the whole image first, and start where it is suspicious.

Only that overview and a few full-resolution windows are ever read, so a 4K image costs little more than a small one.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from linelens.core.targets import score_slices
from linelens.networks.base import (
    Answer,
    Batch,
    Blueprint,
    Network,
    Objective,
    defect_logit,
    good_and_bad,
    mask_loss,
    planes,
    pooled_logit,
)
from linelens.networks.compact import PATCH
from linelens.networks.flaw_head import FlawHead
from linelens.networks.locators import build_locator
from linelens.networks.policy import policy_loss, vote_gains, vote_loss
from linelens.networks.team import FEATURES, Team, Walk
from linelens.networks.uncut import Uncut

CELL = 2 * PATCH
"""Overview pixels along one side of a cell of the suspicion map."""
OVERVIEW_PIXELS = 600_000
SCOUT_LIMIT = 3.0


def peaks(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The values (B, count) and cells (B, count, 2) of the highest local maxima of scores (B, h, w)."""
    highest = nn.functional.max_pool2d(scores[:, None], 3, 1, 1)[:, 0]
    only_peaks = torch.where(scores < highest, scores - 100, scores).flatten(1)
    # The padding lets a tiny image have fewer cells than there are scouts.
    values, cells = nn.functional.pad(only_peaks, (0, count), value=-1e4).topk(count)
    rows = torch.div(cells, scores.shape[2], rounding_mode="trunc")
    return values, torch.stack([rows.clamp(max=scores.shape[1] - 1), cells - rows * scores.shape[2]], -1)


def whole_cells(overviews: Tensor, shift: Sequence[int] = (0, 0)) -> Tensor:
    """Overviews (B, H, W, C) as planes (B, C, H', W'), moved down and right. Their edges repeat to fill whole cells."""
    sides = (side + by for side, by in zip(overviews.shape[1:3], shift, strict=True))
    below, beside = ((side + CELL - 1) // CELL * CELL - side for side in sides)
    return nn.functional.pad(planes(overviews), (shift[1], beside, shift[0], below), "replicate")


def by_cell(maps: Tensor) -> Tensor:
    """The maximum of maps (B, 1, H', W') in each cell (B, h, w)."""
    return maps[:, 0].unflatten(1, (-1, CELL)).amax(2).unflatten(2, (-1, CELL)).amax(3)


def oddness(maps: Tensor) -> Tensor:
    """How far each cell (B, h, w) of maps (B, C, H', W') stands out. It guides scouts that have no masks."""
    grey = maps.mean(1, keepdim=True)
    means = grey.unflatten(2, (-1, CELL)).mean(3).unflatten(3, (-1, CELL)).mean(4)
    around = nn.functional.avg_pool2d(means, 3, 1, 1, count_include_pad=False)[:, 0]
    return torch.maximum(by_cell(grey) - around, by_cell(-grey) + around)


def at_cells(maps: Tensor, cells: Tensor) -> Tensor:
    """Maps (B, h, w) read at cells (B, N, 2)."""
    return maps.flatten(1).gather(1, cells[..., 0] * maps.shape[2] + cells[..., 1])


def _start_loss(alarm: Tensor, cells: Tensor, drawn: Tensor, good: Tensor) -> Tensor:
    """Masks tell each scout whether its own first window held a defect."""
    hit = at_cells(drawn, cells) > 0
    clear = (at_cells(nn.functional.max_pool2d(drawn, 3, 1, 1), cells) == 0) & (good | hit.any(1))[:, None]
    misses, alarms = nn.functional.softplus(-alarm) * hit, nn.functional.softplus(alarm) * clear
    return misses.sum() / hit.sum().clamp(min=1) + alarms.sum() / clear.sum().clamp(min=1)


class Scouts(Network):
    recordable = False  # windows are cut from wherever each image lies

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.options = blueprint.options
        self.count = self.options.agents or 1
        pixels = blueprint.size_hw[0] * blueprint.size_hw[1]
        # Beyond a factor of 4, a defect of 10 pixels would fade from the overview.
        self.overview_factor = 2 if pixels <= 4 * OVERVIEW_PIXELS else 4
        self.survey, width = build_locator(blueprint, pixels / self.overview_factor**2)
        self.weights_licence = getattr(self.survey, "licence", "")
        self.suspect = nn.Conv2d(width, 1, 1)
        self.learns_flaws = self.options.learn_flaws
        self.flaws = FlawHead(width)
        columns = [(target, name) for target in self.targets for name in target.classes or ("",)]
        self.judged = nn.Buffer(torch.tensor([bool(target.good) for target, _ in columns]))
        self.bad = nn.Buffer(
            (self.judged & torch.tensor([name not in target.good for target, name in columns])).float()
        )
        # How much the overview's opinion counts, and (in tens, so that it moves fast enough) where it is neutral.
        self.trust, self.usual = nn.Parameter(torch.tensor(0.3)), nn.Parameter(torch.tensor(0.2))
        self.team = Team(blueprint, local=True)
        self.hunch = nn.Linear(FEATURES, blueprint.outputs)  # used in training only

    def _visit(self, images: Tensor | Uncut, cells: Tensor, shift: Tensor | int = 0) -> Walk:
        starts = (cells * CELL + (CELL // 2 - shift)) * self.overview_factor
        if self.training:
            starts = starts + torch.randint_like(starts, -4, 5)
        return self.team(images, starts)

    def _vote(self, outputs: Tensor) -> Tensor:
        """Scouts' outputs (B, N, T, K) to (B, K). One window with a defect outvotes all the rest, later ones too."""
        votes = []
        for target, span in zip(self.targets, score_slices(self.targets), strict=True):
            own = outputs[..., span].flatten(1, 2)
            if target.good:
                own = own - pooled_logit(own, [target.classes.index(name) for name in target.good])[..., None]
            # A soft maximum lets every scout learn, where a hard one would teach only the loudest.
            soft_maximum = (own * own.softmax(1)).sum(1)
            if target.good:  # the good classes share a probability that does not depend on how many they are
                soft_maximum = torch.where(
                    self.bad[span] > 0, soft_maximum, (own.mean(1) - 1e4 * self.bad[span]).log_softmax(1)
                )
            votes.append(soft_maximum if target.is_class else own.mean(1))
        return torch.cat(votes, 1)

    def _with_suspicion(self, walk: Walk, suspicion: Tensor, cells: Tensor) -> Tensor:
        """Each scout's outputs (B, N, T, K), with the overview's opinion of its start added to the bad classes."""
        outputs = walk.outputs.float()
        # A scout sees little context and learns from few defects, so it can overrule a doubt but not a certainty.
        outputs = torch.where(self.judged, SCOUT_LIMIT * (outputs / SCOUT_LIMIT).tanh(), outputs)
        opinion = self.trust * (at_cells(suspicion, cells).detach() - 10 * self.usual)
        return outputs + opinion[..., None, None] * self.bad

    def forward(self, images: Tensor, overviews: Tensor | None = None) -> Answer:
        assert overviews is not None
        maps = self.survey(whole_cells(overviews))
        suspicion = self.suspect(maps)[:, 0].float()
        values, cells = peaks(suspicion, 2 * self.count)
        cells = cells[:, : self.count]
        walk = self._visit(images, cells)
        outputs = self._with_suspicion(walk, suspicion, cells)
        answer = Answer(
            self._vote(outputs),
            maps.float().mean((2, 3)),
            windows=walk.windows(defect_logit(outputs, self.targets)),
            unvisited=(values[:, self.count :] > 0).float().sum(1, keepdim=True),
        )
        return self.flaws.added_to(answer, maps) if self.learns_flaws else answer

    def loss(self, batch: Batch, objective: Objective) -> Tensor:
        assert batch.overviews is not None and batch.uncut
        # On a fixed grid, the locator would know each defect by its place in its cell, and overlook new ones.
        shift = torch.randint(CELL, (2,))
        pixels = whole_cells(batch.overviews, shift.tolist())
        maps = self.survey(pixels)
        suspicion = self.suspect(maps)[:, 0].float()
        good, bad = good_and_bad(batch.labels, self.targets)
        with torch.no_grad():
            masks = batch.masks
            drawn = torch.zeros_like(suspicion) if masks is None else by_cell(whole_cells(masks, shift.tolist()))
            hints = oddness(pixels) + 1e3 * drawn
            cells = torch.cat([peaks(hints, self.count)[1], peaks(suspicion, -(-self.count // 2))[1]], 1)
        walk = self._visit(batch.uncut, cells, shift.to(cells.device))
        outputs = self._with_suspicion(walk, suspicion, cells)
        # At first no scout knows what to look for, and the vote teaches them nothing. These two readings of their
        # features do: the strongest in each image, and each window as if it had its image's label.
        seen = walk.features[:, : self.count, 0]
        loss = objective(self.hunch(seen.amax(1)), batch.labels).mean()
        loss = (
            loss + 4 * objective(self.hunch(seen).flatten(0, 1), batch.labels.repeat_interleave(self.count, 0)).mean()
        )
        losses = torch.stack(
            [objective(self._vote(outputs[:, :, : step + 1]), batch.labels) for step in range(outputs.shape[2])], 1
        )
        loss = loss + vote_loss(losses, self.options) + 0.1 * policy_loss(walk, vote_gains(losses), self.options)
        alarm = defect_logit(outputs[:, :, 0], self.targets)
        if alarm is not None and batch.masks is not None:
            loss = loss + _start_loss(alarm, cells, drawn, good)
        if batch.flawed is not None:
            flawed_maps = self.survey(whole_cells(batch.flawed))
            loss = loss + self.flaws.loss(maps, flawed_maps, batch, self.targets)
        return loss + mask_loss(suspicion, self._places(walk, cells, drawn, bad), good)

    @torch.no_grad()
    def _places(self, walk: Walk, cells: Tensor, drawn: Tensor, bad: Tensor) -> Tensor:
        """Where the locator should point (B, h, w, 1): the mask, or else the start of the most alarmed scout."""
        alarm = defect_logit(walk.outputs[:, :, 0].float(), self.targets)
        rows = torch.arange(len(cells), device=cells.device)
        # With no good class to compare with, it points to the oddest place, which comes first.
        chosen = cells[:, 0] if alarm is None else cells[rows, alarm[:, : self.count].argmax(1)]
        places = torch.zeros_like(drawn)
        places[rows, chosen[:, 0], chosen[:, 1]] = 1.0 if alarm is None else bad.float()
        return torch.where(drawn.amax((1, 2), keepdim=True) > 0, drawn, places)[..., None]
