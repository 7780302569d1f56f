"""The figures that an evaluation holds. Field names are the keys of `evaluate --json`; None means "has no meaning"."""

from msgspec import Struct


class OneClass(Struct):
    count: int
    precision: float | None
    recall: float | None
    f1: float | None


class ClassScore(Struct, tag_field="kind", tag="class"):
    count: int
    """Labelled images (or videos) that got an answer."""
    errors: int
    accuracy: float | None
    balanced_accuracy: float | None
    average_precision: float | None
    """Of finding the parts that are not good, from their risk."""
    classes: dict[str, OneClass]
    confusion: dict[str, dict[str, int]]
    """By true class, then by predicted class."""
    untested_classes: list[str]
    """Classes of the model with no example here."""
    new_classes: list[str]
    """Classes here that the model never learned: each example is an error."""


class ValueScore(Struct, tag_field="kind", tag="value"):
    count: int
    r2: float | None
    mae: float | None
    interval_coverage: float | None
    """The share of true values inside their 90% interval."""


class Rate(Struct):
    count: int
    out_of: int
    groups: int
    rate: float | None
    upper_bound_95: float


class Parts(Struct):
    """Verdicts, one per still or video, by what the labels say that the part is."""

    unit: str
    """`image`, `video`, or `file` for a mixture."""
    good: dict[str, int]
    bad: dict[str, int]
    unlabelled: dict[str, int]
    escapes: Rate
    """Bad parts that passed. Faults count in none of the three rates."""
    false_rejects: Rate
    good_sent_to_review: Rate


class Scores(Struct):
    images: int
    """Stills and video frames."""
    faults: int
    targets: dict[str, ClassScore | ValueScore]
    """Each image judged alone. A target with one class has nothing to tell apart, and is left out."""
    videos: int
    targets_per_video: dict[str, ClassScore | ValueScore]
    """Each video's steady answer against its commonest defect, or else class, or its median value."""
    parts: Parts | None
    """None if the model has no rule for passing or rejecting."""
    anomaly_auroc: float | None = None
    """How well `anomaly` alone ranks bad images above good ones: 1 is perfect, and 0.5 is chance."""
    kinds: dict[str, dict[str, int]] = {}
    """The verdicts of the parts of each defect class."""
