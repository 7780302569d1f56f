"""The card: everything about a model, other than its graph, that travels in its file."""

from typing import Any, Literal

from msgspec import Struct

from linelens.core.targets import Target
from linelens.frames.view import View

FORMAT_VERSION = 2


class Band(Struct, frozen=True, forbid_unknown_fields=True):
    """Thresholds on a class target's risk: the summed probability of its classes that are not good."""

    pass_below: float = 0.5
    reject_from: float = 0.5


class FileRule(Struct, frozen=True):
    """How the verdicts of a video's frames make one verdict."""

    min_run: int = 4
    """This many consecutive frames decide the file."""
    max_share: float = 0.05
    """So does a larger share of all frames than this, if it is more than one frame."""


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True):
    """What calibration decided."""

    bands: dict[str, Band] = {}
    """By class target with good classes."""
    margins: dict[str, float] = {}
    """Half the width of the 90% interval of one frame, by value target."""
    file_margins: dict[str, float] = {}
    """The same for the steady value (the median) of a whole video."""
    heat: dict[str, float] = {}
    """The heat-map value drawn at full colour, by target."""
    class_weights: dict[str, tuple[float, ...]] = {}
    """By class target: the class named is the one whose probability times its weight is highest."""
    reach: dict[str, tuple[float, float]] = {}
    """By defect class: the highest anomaly score, and the longest finding in pixels, that it can account for."""
    reject_novelty: float = 1.0
    """A reject stands up to this score of the camera check, which defects reach. Beyond it, it becomes a review."""


class Check(Struct, frozen=True, forbid_unknown_fields=True):
    """One reason to stop a part. Its rule is the file of that name in `runtime/checks`."""

    name: str
    output: str
    """The output of the graph that it reads. All checks read the same one, which starts with the targets' columns."""
    column: int
    verdict: Literal["reject", "review"]
    """The worst verdict that it gives."""
    target: str = ""
    """The target that it judges, if any. That target's thresholds are in `Thresholds`."""
    over: float | None = None
    """For a check without a target: the score above which it stops the part."""


class Change(Struct, frozen=True):
    """One run of `linelens adjust`."""

    time: str
    user: str
    note: str
    parent: str
    """The checksum of the file that was adjusted."""
    settings: dict[str, Any]


class Card(Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    network: str
    """A family such as `compact`, or a timm name."""
    targets: tuple[Target, ...]
    view: View
    overview_factor: int = 0
    """If not 0, the graph also takes the image reduced by this factor."""
    checks: tuple[Check, ...] = ()
    """In the order in which they are asked."""
    thresholds: Thresholds = Thresholds()
    allow: dict[str, dict[str, float]] = {}
    """By defect class: the `count`, `length` and `area` up to which its findings may pass."""
    mm_per_pixel: float | None = None
    """The side of a source pixel. Without it, sizes are in pixels."""
    ignored: bytes = b""
    """A PNG of the crop, white where the graph blanks it. `train --from` reads it."""
    outline_findings: bool = False
    """Whether a finding is traced in the source pixels, rather than taken from its map."""
    unfit: str = ""
    """Why the model is not fit for a line, and what would help; empty if it is."""
    file_rule: FileRule = FileRule()
    signed_heat: bool = True
    """Whether value heat maps keep their sign; if not, they pass through Grad-CAM's ReLU."""
    vitals: dict[str, tuple[float, float]] = {}
    """The usual range of `brightness` and `sharpness` in the training images."""
    settings: dict[str, Any] = {}
    """The training settings, with the seed and step count that repeat the run."""
    fingerprints: bytes = b""
    """Eight bytes for each image that the model was fitted or calibrated on."""
    test_fingerprints: bytes = b""
    """The same for the images that were kept for the test. `train --from` keeps them there."""
    held_out: dict[str, Any] = {}
    """The scores of held-out parts, from which `adjust` sets other thresholds."""
    trained_at: str = ""
    changes: tuple[Change, ...] = ()
    results: dict[str, Any] = {}
    """Measured figures."""
    versions: dict[str, str] = {}
    weights_licence: str = ""
    """The licence of the pretrained weights that training started from, if any."""
