"""The five modules of the casting paper (Eq. 1 to 17) and its three proposed extensions, shared by agents and scouts.

Shapes: B images, N agents, T steps, D hidden units, K outputs. Places are window centres as (row, column).
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from linelens.networks.base import Blueprint
from linelens.networks.uncut import Uncut, cut

DIRECTIONS = ((-1, 0), (1, 0), (0, -1), (0, 1))
STEP_LENGTHS = (0.5, 1.0, 2.0)
SHAPES = ((1, 1), (2, 2), (1, 2), (2, 1))
"""Pixels between samples, down and across. Every shape gives the CNN the same w x w samples."""
FEATURES, MESSAGE, PLACE = 48, 16, 16


class Walk(NamedTuple):
    outputs: Tensor
    """(B, N, T, K): each agent's own answer after each step."""
    features: Tensor
    """(B, N, T, FEATURES): what it saw."""
    centres: Tensor
    """(B, N, T, 2)"""
    sizes: Tensor
    """(B, N, T, 2): height and width of each window."""
    log_chances: Tensor | None
    """(B, N, T - 1): log-probability of each move; None if there was no move."""
    entropy: Tensor | None

    def windows(self, defect: Tensor | None) -> Tensor:
        """(B, N, T, 5), as `Answer.windows`, given each agent's defect log-odds (B, N, T)."""
        chance = torch.zeros_like(self.outputs[..., 0]) if defect is None else defect.sigmoid()
        corner = self.centres - self.sizes // 2
        box = torch.stack([corner[..., 1], corner[..., 0], self.sizes[..., 1], self.sizes[..., 0]], -1)
        return torch.cat([box.float(), chance[..., None]], -1)


class PaperGRU(nn.Module):
    """Eq. 5 to 8. The reset gate acts before the weights, where `torch.nn.GRUCell` has it after them."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.gates = nn.Linear(hidden + inputs, 2 * hidden)
        self.candidate = nn.Linear(hidden + inputs, hidden)

    def forward(self, state: Tensor, inputs: Tensor) -> Tensor:
        update, reset = self.gates(torch.cat([state, inputs], -1)).sigmoid().chunk(2, -1)
        proposal = self.candidate(torch.cat([reset * state, inputs], -1)).tanh()
        return state + update * (proposal - state)


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.CELU(), nn.Linear(hidden, outputs))


def window_cnn(channels: int, window: int, *, normalised: bool, anywhere: bool) -> nn.Module:
    """Eq. 2: three convolutions and two poolings. With `anywhere`, a feature counts alike all over the window."""

    def convolve(inputs: int, width: int, kernel: int, stride: int = 1) -> list[nn.Module]:
        return [nn.Conv2d(inputs, width, kernel, stride, 1), nn.BatchNorm2d(width) if normalised else nn.Identity()]

    pool, relu = nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()
    side = -(-(window // 2) // 4)
    return nn.Sequential(
        *(*convolve(channels, 16, 4, 2), pool, relu),
        *(*convolve(16, 16, 3), pool, relu),
        *(*convolve(16, 32, 3), relu),
        nn.MaxPool2d(side) if anywhere else nn.Identity(),
        *(nn.Flatten(), nn.Linear(32 if anywhere else 32 * side * side, FEATURES), nn.CELU()),
    )


class Team(nn.Module):
    """N agents with shared weights, run as one batch."""

    def __init__(self, blueprint: Blueprint, *, local: bool = False) -> None:
        """`local` agents know neither their place nor their window's brightness, only what is in it."""
        super().__init__()
        options = blueprint.options
        assert options.window and options.moves, "the family's defaults fill these"
        self.window, self.moves, self.hidden, self.local = options.window, options.moves, options.hidden, local
        lengths = STEP_LENGTHS if options.step_lengths else (1.0,)
        shapes = SHAPES if options.window_shapes else SHAPES[:1]
        actions = [
            (round(down * length * self.window), round(right * length * self.window), *shape)
            for down, right in DIRECTIONS + ((0, 0),) * options.window_shapes
            for length in lengths
            for shape in shapes
        ]
        self.actions = nn.Buffer(torch.tensor(actions), persistent=False)  # (A, 4): the step, then the shape
        self.samples = nn.Buffer(torch.arange(self.window) - self.window // 2, persistent=False)
        inputs = FEATURES + MESSAGE + PLACE  # Eq. 16
        self.see = window_cnn(blueprint.channels, self.window, normalised=options.estimator == "fast", anywhere=local)
        self.place = nn.Sequential(nn.Linear(4, PLACE), nn.CELU())  # Eq. 3, 4; the window's shape joins its place
        self.predict = PaperGRU(inputs, self.hidden)  # Eq. 9
        self.classify = two_layers(self.hidden, self.hidden, blueprint.outputs)  # Eq. 10
        self.decide = PaperGRU(inputs, self.hidden)  # Eq. 12
        self.policy = two_layers(self.hidden, self.hidden, len(actions))  # Eq. 13
        self.speak = two_layers(2 * self.hidden, self.hidden, MESSAGE)  # Eq. 15
        self.query_key = nn.Linear(2 * self.hidden, 2 * MESSAGE) if options.attention else None

    def observe(self, images: Tensor | Uncut, centres: Tensor, strides: Tensor) -> Tensor:
        """Eq. 1: cut windows (B*N, C, w, w) out of images (B, H, W, C), touching no other pixel."""
        _, height, width, channels = images.shape
        lines = centres[..., None] + strides[..., None] * self.samples  # (B, N, 2, w)
        rows, columns = lines[:, :, 0].clamp(0, height - 1), lines[:, :, 1].clamp(0, width - 1)
        pixels = images.cut(rows, columns) if isinstance(images, Uncut) else cut(images, rows, columns)
        pixels = pixels.to(self.predict.gates.weight.dtype)
        if channels == 1:
            windows = pixels.reshape(-1, 1, self.window, self.window)
        else:
            windows = pixels.reshape(-1, self.window, self.window, channels).permute(0, 3, 1, 2)
        if not self.local:
            return (windows - 128) / 64
        windows = (windows - windows.mean((1, 2, 3), keepdim=True)) / 64
        # Augmentation changes the light of overviews only, so contrast is varied here.
        return windows * (0.75 + 0.5 * torch.rand_like(windows[:, :1, :1, :1])) if self.training else windows

    def listen(self, states: Tensor) -> Tensor:
        """Eq. 15 and 17: what each agent hears from the others, (B, N, MESSAGE). A lone agent hears nothing."""
        messages, agents = self.speak(states), states.shape[1]
        if self.query_key is None or agents == 1:
            return (messages.sum(1, keepdim=True) - messages) / max(agents - 1, 1)
        query, key = self.query_key(states).chunk(2, -1)
        not_own = -1e9 * torch.eye(agents, device=states.device)
        return (query @ key.transpose(1, 2) / MESSAGE**0.5 + not_own).softmax(-1) @ messages

    def forward(self, images: Tensor | Uncut, starts: Tensor, choices: Tensor | None = None) -> Walk:
        """Algorithm 1 from starts (B, N, 2). Moves are `choices` (B, N, T - 1), or sampled in training, else greedy."""
        count, agents = starts.shape[:2]
        extent = torch.stack([starts.new_ones(()) * images.shape[1], starts.new_ones(()) * images.shape[2]])
        lowest, highest = self.window // 2, extent - (self.window - self.window // 2)
        centres, strides = starts.minimum(highest).clamp(min=lowest), torch.ones_like(starts)
        belief = intent = self.predict.gates.weight.new_zeros(count, agents, self.hidden)
        heard = belief.new_zeros(count, agents, MESSAGE)
        steps, log_chances, entropies = [], [], []
        for step in range(self.moves):
            seen = self.see(self.observe(images, centres, strides)).reshape(count, agents, FEATURES)
            where = (centres / extent * 4 - 2) * (not self.local)
            inputs = torch.cat([seen, heard, self.place(torch.cat([where, strides - 1], -1).to(seen.dtype))], -1)
            belief = self.predict(belief, inputs)
            steps.append((belief, seen, centres, strides * self.window))
            if step == self.moves - 1:
                break
            intent = self.decide(intent, inputs)
            heard = self.listen(torch.cat([belief, intent], -1))
            policy = self.policy(intent).log_softmax(-1)
            if choices is not None:
                choice = choices[..., step]
            elif self.training:
                choice = torch.multinomial(policy.exp().flatten(0, 1), 1).reshape(count, agents)
            else:
                choice = policy.argmax(-1)
            log_chances.append(policy.gather(-1, choice[..., None])[..., 0])
            entropies.append(-(policy.exp() * policy).sum(-1))
            move, strides = nn.functional.embedding(choice, self.actions).chunk(2, -1)
            goal = centres + move  # Eq. 14: a move that would leave the image is not made
            allowed = (goal >= lowest) & (goal <= highest)
            centres = torch.where(allowed, goal, centres)
        beliefs, features, places, sizes = (torch.stack(column, 2) for column in zip(*steps, strict=True))
        moved = [torch.stack(column, 2) if column else None for column in (log_chances, entropies)]
        return Walk(self.classify(beliefs), features, places, sizes, *moved)
