"""What an evaluation knows, before it is put into words."""

from dataclasses import dataclass

from linelens.data.dataset import Dataset
from linelens.evaluation.against import Against
from linelens.evaluation.answers import Answers
from linelens.evaluation.scores import Scores
from linelens.runtime.card import Card


@dataclass(frozen=True, repr=False)
class Scored:
    card: Card
    basis: str
    """A few words on where the images came from."""
    scores: Scores
    """The headline: without the images that the model was trained on, unless there are no others."""
    all_images: Scores
    trained_on: int
    """How many of the images the model was fitted or calibrated on."""
    beside_trained_frames: int
    """How many of the others are frames of a video that has such frames."""
    dataset: Dataset
    """The rows behind `scores`."""
    images: Answers
    parts: Answers
    near_copies: int = 0
    """How many of those rows share an item, a video or a near copy with the training images."""
    notes: tuple[str, ...] = ()
    """What was left out or assumed when the data were read."""
    against: Against | None = None
