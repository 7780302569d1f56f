"""The network families. Adding one takes a file and a line here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from linelens.networks.agents import Agents
from linelens.networks.backbones import build_backbone
from linelens.networks.base import Blueprint, Network
from linelens.networks.compact import build_compact
from linelens.networks.patches.network import PatchNetwork
from linelens.networks.scouts import Scouts
from linelens.networks.trimmed import build_trimmed


class Family(NamedTuple):
    build: Callable[[Blueprint], Network]
    defaults: dict[str, Any]
    """Values for the settings that the user left open."""
    reduction: int | None = 1
    """The default input is the image shrunk by at least this factor; None keeps full resolution."""
    max_pixels: int = 0
    """It is shrunk further until it has no more pixels than this."""
    steps: tuple[int, int] = (1500, 30_000)
    """Unless the user sets `epochs`, training has at least and at most this many steps."""
    searches: bool = False
    """Whether it must know which class is normal, in order to look for the others."""
    min_pixels: int = 0
    """A smaller image is enlarged: pretrained filters expect coarser detail, and the last maps would have few cells."""
    fine_tunes: bool = False
    """Such a network is slow to train, and learns a small set by heart unless the camera is varied too."""
    keeps_shapes: bool = False
    """Whether it takes any size, so that images of mixed sizes need not be stretched to one."""
    takes_weights: bool = True
    learns_whole_images: bool = True
    """Only such a network can be augmented as in the weld paper, or needs steadying on videos."""
    sees_everywhere: bool = True
    """One that does not has no anomaly check."""


def _schedule(epochs: int, batch_size: int, learning_rate: float, **more: Any) -> dict[str, Any]:
    return {"epochs": epochs, "batch_size": batch_size, "learning_rate": learning_rate, **more}


FAMILIES = {
    "patches": Family(
        PatchNetwork,
        _schedule(100, 12, 1e-3, narrow=True),
        max_pixels=384 * 384,
        steps=(1500, 12_000),
        searches=True,
        min_pixels=128 * 128,
        fine_tunes=True,
        keeps_shapes=True,
        learns_whole_images=False,
    ),
    "compact": Family(build_compact, _schedule(150, 32, 6e-3, hard_repeats=30), 2, 200_000, takes_weights=False),
    "trimmed": Family(
        build_trimmed, _schedule(15, 16, 1e-3), 1, 200_000, (1000, 6000), min_pixels=14_000, fine_tunes=True
    ),
    "agents": Family(
        Agents,
        _schedule(60, 32, 3e-3, agents=12, moves=2, window=32, teacher=True),
        reduction=2,
        max_pixels=40_000,
        searches=True,
        takes_weights=False,
        sees_everywhere=False,
    ),
    "scouts": Family(Scouts, _schedule(30, 8, 4e-3, agents=16, moves=2, window=48), None, 0, (1000, 4000), True),
}
BACKBONE = Family(build_backbone, _schedule(12, 16, 1e-3), 1, 200_000, (1000, 6000), fine_tunes=True)


def family_of(model: str) -> Family:
    return FAMILIES.get(model, BACKBONE)
