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


class OneLimit(Struct):
    limit: float
    beyond: int
    """Labels beyond this limit."""
    escapes: int
    within: int
    """Labels within all the target's limits."""
    false_rejects: int
    """Of those, the answers beyond this limit."""
    sent_to_review: int
    """Of those, the answers within it whose interval crosses it."""


class ValueScore(Struct, tag_field="kind", tag="value"):
    count: int
    r2: float | None
    mae: float | None
    interval_coverage: float | None
    """The share of true values inside their 90% interval."""
    interval_width: float | None = None
    tolerance: float | None = None
    """The distance between the limits, if there are two."""
    limits: dict[str, OneLimit] = {}
    """`lower` and `upper`."""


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
    allowed: int = 0
    """The escapes whose defects were found, and passed by an `allow` rule."""
    allowed_by_mistake: int = 0
    """Those of them whose label is a defect class of which nothing was found."""


class Matches(Struct):
    marked: int
    """Defects that the labels locate."""
    found: int
    matched: int
    precision: float | None
    recall: float | None
    f1: float | None


class FindingScores(Struct):
    """Findings against the boxes, polygons and masks of the labels."""

    images: int
    """Those with marked defects, and the good ones."""
    least_iou: float
    class_and_box: Matches | None
    """None if the model knows no defect class."""
    box: Matches
    """Whatever class the finding has."""
    classes: dict[str, Matches]
    rejected: int
    """Rejected images with a marked defect."""
    on_defect: int
    """Those of them in which a finding touches a marked defect, without covering much of the image besides."""
    surest_on_defect: int
    unmarked: int = 0
    """Bad images that are left out, since no defect is marked in them, or their mask does not fit."""


class Repeats(Struct):
    """Attribute agreement: whether repeated shots of one part get one verdict."""

    parts: int
    shots: int
    agreed: int
    """Parts whose shots all got the same verdict."""
    agreed_and_right: int
    """Those of them that were good and passed, or bad and rejected."""
    lower_bound_95: float
    """On the share that agreed."""
    kappa: float | None
    """Fleiss' kappa: 1 is full agreement, and 0 is chance. None if every shot got the same verdict."""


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
    findings: FindingScores | None = None
    repeats: Repeats | None = None
