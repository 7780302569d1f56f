"""The one result type, whatever the network family or the interface."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal["pass", "reject", "review", "unjudged", "fault"]
VERDICTS: tuple[Verdict, ...] = ("pass", "reject", "review", "unjudged", "fault")
ANOMALY = "anomaly"
"""The label of a finding of no known class."""


@dataclass(slots=True, frozen=True)
class Finding:
    """One defect in an image."""

    label: str
    """A defect class, or `anomaly`."""
    score: float
    """From 0.5, where it only just counts, to 1."""
    box_xyxy: tuple[int, int, int, int]
    """In source pixels; the right and bottom edges are outside it."""
    area: float
    """In mm² if the model knows its scale, and else in source pixels."""
    length: float
    """Its longest extent, in mm or in source pixels."""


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
    anomaly: float = 0.0
    """Above 1, some place in the image is unlike the good parts. Models without that check repeat `novelty`."""
    findings: Sequence[Finding] = ()
    """The defects that stopped the part, or that a rule allowed; the surest first."""
    check: str = ""
    """The check that decided: `class`, `limit`, `anomaly`, `allow`, `unvisited` or `camera`. Empty if none did."""
    check_target: str = ""
    """The target that this check judged, if any."""
