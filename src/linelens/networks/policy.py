"""Policy gradients: the casting paper's estimator, and the faster one used outside its recipe."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from linelens.core.targets import Target, score_slices
from linelens.networks.options import NetworkOptions
from linelens.networks.team import Walk


def paper_reward(votes: Tensor, labels: Tensor, targets: Sequence[Target]) -> Tensor:
    """Eq. 18: minus the mean squared error (B,), through the softmax, as an argmax has no gradient."""
    errors = []
    for target, span, column in zip(targets, score_slices(targets), labels.T, strict=True):
        answer, truth = votes[:, span], column.nan_to_num()[:, None]
        if target.is_class:
            answer, truth = answer.softmax(1), (truth == torch.arange(target.width, device=truth.device)).float()
        errors.append((answer - truth).square().mean(1) * ~column.isnan())
    return -torch.stack(errors).mean(0)


def others_mean(reward: Tensor, trajectories: int) -> Tensor:
    """For rewards (C * B,), the mean of each one's other runs on its image. As a baseline, it adds no bias."""
    runs = reward.reshape(trajectories, -1)
    return ((runs.sum(0) - runs) / max(trajectories - 1, 1)).flatten()


def paper_surrogate(walk: Walk, reward: Tensor, baseline: Tensor | float = 0.0, weight: float = 1.0) -> Tensor:
    """A value (B,) whose gradient is one summand of Eq. 22: weight * grad(ln p) * (r - baseline) + grad(r)."""
    if walk.log_chances is None:
        return reward
    return weight * walk.log_chances.sum((1, 2)) * (reward - baseline).detach() + reward  # Eq. 20 is the sum


def vote_loss(losses: Tensor, options: NetworkOptions) -> Tensor:
    """One loss from those (B, T) of the vote after each step."""
    return losses[:, -1].mean() + (0.3 * losses.mean() if options.step_losses else 0)


def vote_gains(losses: Tensor) -> Tensor:
    """Rewards (B, 1, T): what each step did for the vote."""
    return -losses.diff(dim=1, prepend=losses[:, :1])[:, None]


def policy_loss(walk: Walk, rewards: Tensor, options: NetworkOptions) -> Tensor:
    """REINFORCE for rewards (B, N or 1, T) earned at each window. A move is credited with all that follows it."""
    if walk.log_chances is None or walk.entropy is None:
        return rewards.new_zeros(())
    returns = rewards.detach()[..., 1:].flip(-1).cumsum(-1).flip(-1)
    if options.reward_baseline:
        returns = returns - returns.mean(0)
    returns = returns / (returns.square().mean().sqrt() + 1e-6)
    return -(walk.log_chances * returns).mean() - options.entropy * walk.entropy.mean()


def value_at(maps: Tensor, walk: Walk, size_hw: Sequence[int]) -> Tensor:
    """Maps (B, 1, h, w), spread over images of `size_hw`, read at each window's centre: (B, N, T)."""
    grid = torch.stack([walk.centres[..., axis] / size_hw[axis] for axis in (1, 0)], -1) * 2 - 1
    return nn.functional.grid_sample(maps, grid, padding_mode="border", align_corners=False)[:, 0]


def fresh_share(walk: Walk) -> Tensor:
    """Roughly the share (B, N, T) of each window that no earlier window has shown."""
    centres, sizes = (tensor.transpose(1, 2).flatten(1, 2) for tensor in (walk.centres, walk.sizes))  # step by step
    overlap = (1 - (centres[:, :, None] - centres[:, None]).abs() / sizes[:, :, None]).clamp(min=0).prod(-1)
    return (1 - overlap.tril(-1)).prod(-1).unflatten(1, (walk.centres.shape[2], -1)).transpose(1, 2)
