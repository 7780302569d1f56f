"""The one result type, whatever the network family or the interface."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["pass", "reject", "review", "unjudged", "fault"]
VERDICTS: tuple[Verdict, ...] = ("pass", "reject", "review", "unjudged", "fault")


@dataclass(slots=True)
class Result:
    """The answer for one frame. A `fault` has a reason and no outputs."""

    verdict: Verdict
    reason: str = ""
    outputs: dict[str, str | float] = field(default_factory=dict)
    """By target: the most probable class, or the value in its own units."""
    confidence: dict[str, float] = field(default_factory=dict)
    """By class target: the calibrated probability of that class."""
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By value target: the 90% interval."""
    risks: dict[str, float] = field(default_factory=dict)
    """By class target with good classes: the probability that the part is not good."""
    novelty: float = 0.0
    """Above 1, the image is unlike the good training images, and cannot pass."""
    scores: Sequence[float] = ()
    """The graph's whole output row."""
    file: str = ""
    frame: int = 0
    time_s: float | None = None
