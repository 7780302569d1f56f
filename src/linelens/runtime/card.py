"""The card: everything about a model, other than its graph, that travels in its file."""

from typing import Any

from msgspec import Struct

from linelens.core.targets import Target
from linelens.frames.view import View

FORMAT_VERSION = 1


class Band(Struct, frozen=True):
    """Thresholds on a class target's risk: the summed probability of its classes that are not good."""

    pass_below: float = 0.5
    reject_from: float = 0.5


class FileRule(Struct, frozen=True):
    """How the verdicts of a video's frames make one verdict."""

    min_run: int = 5
    """This many consecutive frames decide the file."""
    max_share: float = 0.05
    """So does a larger share of all frames than this, if it is more than one frame."""


class Thresholds(Struct, frozen=True):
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
    reject_novelty: float = 1.0
    """A reject stands up to this novelty, which known defects reach. Beyond it, the image goes to review."""


class Card(Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION
    network: str
    """A family such as `compact`, or a timm name."""
    targets: tuple[Target, ...]
    view: View
    overview_factor: int = 0
    """If not 0, the graph also takes the image reduced by this factor."""
    thresholds: Thresholds = Thresholds()
    file_rule: FileRule = FileRule()
    signed_heat: bool = True
    """Whether value heat maps keep their sign; if not, they pass through Grad-CAM's ReLU."""
    vitals: dict[str, tuple[float, float]] = {}
    """The usual range of `brightness` and `sharpness` in the training images."""
    settings: dict[str, Any] = {}
    """The training settings, with the seed and step count that repeat the run."""
    fingerprints: bytes = b""
    """Eight bytes for each image that the model was fitted or calibrated on."""
    results: dict[str, Any] = {}
    """Measured figures."""
    versions: dict[str, str] = {}
    weights_licence: str = ""
    """The licence of the pretrained weights that training started from, if any."""
