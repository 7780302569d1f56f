"""Agents: a team reads small windows, shares messages and votes.

From "Image Classification Method Based on Multi-Agent Reinforcement Learning for Defects Detection for Casting".
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from linelens.core.errors import SettingsError
from linelens.networks.base import Answer, Batch, Blueprint, Network, Objective, defect_logit, good_and_bad
from linelens.networks.policy import (
    fresh_share,
    others_mean,
    paper_reward,
    paper_surrogate,
    policy_loss,
    value_at,
    vote_gains,
    vote_loss,
)
from linelens.networks.team import Team, Walk

START_JITTER_PX = 2
GUIDE_SIDE = 64
DRAWS = 32


def spread(weights: Tensor, count: int) -> Tensor:
    """`count` places (count, 2), as shares of height and width, that divide a map's weight (h, w) between them."""
    sides = [(torch.arange(side) + 0.5) / side for side in weights.shape]
    cells, mass = torch.cartesian_prod(*sides), weights.flatten().cpu() + 1e-9
    places = cells[mass.argmax()][None]
    while len(places) < count:
        places = torch.cat([places, cells[(torch.cdist(cells, places).amin(1) * mass).argmax()][None]])
    for _ in range(30):  # Lloyd's algorithm
        owned = nn.functional.one_hot(torch.cdist(cells, places).argmin(1), count).T * mass + 1e-12
        places = owned @ cells / owned.sum(1, keepdim=True)
    return places


class Agents(Network):
    cost = 0.2

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.options, self.size_hw = blueprint.options, blueprint.size_hw
        self.team = Team(blueprint)
        if self.team.window > min(self.size_hw):
            raise SettingsError(
                f"A window of {self.team.window} pixels does not fit an input of {self.size_hw}. Lower `window`."
            )
        self.count = self.options.agents or 1
        # Answers must repeat, so even the paper's agents keep one draw of their random starts for judging.
        self.starts = nn.Buffer(self._random_starts(1, torch.device("cpu"))[0])
        self.calm = nn.Buffer(torch.zeros(self.count, self.team.moves))
        self.guide = nn.Buffer(torch.ones(GUIDE_SIDE, GUIDE_SIDE))
        if self.options.estimator == "fast":
            self.look_at(self.guide)

    def look_at(self, masks: Tensor) -> None:
        if self.options.estimator == "fast":
            guide = nn.functional.adaptive_avg_pool2d(masks[None], GUIDE_SIDE)[0]
            self.guide.copy_(guide / guide.max().clamp(min=1e-9))
            self.starts.copy_(spread(self.guide.square(), self.count) * torch.tensor(self.size_hw))

    def _random_starts(self, images: int, device: torch.device) -> Tensor:
        window = self.team.window
        corners = [torch.randint(side - window + 1, (images, self.count), device=device) for side in self.size_hw]
        return torch.stack(corners, -1) + window // 2

    def forward(self, images: Tensor, overviews: Tensor | None = None) -> Answer:
        walk = self._walk(images)
        votes = walk.outputs[:, :, -1].mean(1)  # Eq. 11: logits are averaged before the softmax
        own, joint = (defect_logit(outputs, self.targets) for outputs in (walk.outputs, votes[:, None, None]))
        # An agent saw a defect if it is more alarmed than on good parts, and the vote agrees.
        alarm = None if own is None or joint is None else torch.minimum(own - self.calm, joint)
        return Answer(votes, walk.features.mean((1, 2)), windows=walk.windows(alarm))

    def settle(self, batches: Sequence[Batch]) -> None:
        """Learn each agent's usual alarm. Only the mean of the votes is trained, so each has a level of its own."""
        if self.options.estimator == "paper":
            self._keep_best_draw(batches)
        good = good_and_bad(torch.cat([batch.labels for batch in batches]), self.targets)[0]
        own = defect_logit(torch.cat([self._walk(batch.images).outputs for batch in batches]), self.targets)
        if own is not None and good.any():
            self.calm.copy_(own[good].quantile(0.99, dim=0))

    @torch.random.fork_rng(devices=[])
    def _keep_best_draw(self, batches: Sequence[Batch]) -> None:
        """Training meets every draw of starts, but the file keeps one, and an unlucky one leaves places unseen."""

        def reward(starts: Tensor) -> float:
            self.starts.copy_(starts)
            return sum(float(paper_reward(self(b.images).outputs, b.labels, self.targets).sum()) for b in batches)

        torch.default_generator.manual_seed(0)
        self.starts.copy_(max(self._random_starts(DRAWS, torch.device("cpu")), key=reward))

    def _walk(self, images: Tensor) -> Walk:
        return self.team(images, self.starts.expand(images.shape[0], -1, -1))

    def loss(self, batch: Batch, objective: Objective) -> Tensor:
        images, labels = (torch.cat([tensor] * self.options.trajectories) for tensor in (batch.images, batch.labels))
        if self.options.estimator == "paper":
            walk = self.team(images, self._random_starts(len(images), images.device))
            reward = paper_reward(walk.outputs[:, :, -1].mean(1), labels, self.targets)
            baseline = others_mean(reward, self.options.trajectories) if self.options.reward_baseline else 0.0
            # Summed over every move of every agent, the policy's noise would swamp the classifier's gradient.
            moves = self.count * max(self.team.moves - 1, 1)
            return -paper_surrogate(walk, reward, baseline, 1 / moves).mean()
        jitter = torch.randint(
            -START_JITTER_PX, START_JITTER_PX + 1, (len(images), self.count, 2), device=images.device
        )
        walk = self.team(images, self.starts + jitter)
        votes = walk.outputs.mean(1)  # (B, T, K)
        losses = torch.stack([objective(vote, labels) for vote in votes.unbind(1)], 1)  # (B, T)
        if batch.masks is None:
            rewards = vote_gains(losses)
        else:
            guide = self.guide.expand(len(images), 1, -1, -1)
            rewards = value_at(guide, walk, self.size_hw) * fresh_share(walk)
        return vote_loss(losses, self.options) + 0.3 * policy_loss(walk, rewards, self.options)
