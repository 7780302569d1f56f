"""What a model answers: named targets, each a class or a value."""

from collections.abc import Sequence

from msgspec import Struct


class Target(Struct, frozen=True):
    """One thing to predict, with the rule that a part must meet to pass."""

    name: str
    classes: tuple[str, ...] = ()
    """Class names in output order; empty for a value."""
    good: tuple[str, ...] = ()
    """The classes that may pass. A class target without any only informs."""
    low: float | None = None
    """A value's lower limit, in its own units."""
    high: float | None = None
    """A value's upper limit, in its own units."""
    count: bool = False
    """Whether the value is a whole number, to which answers are rounded."""

    @property
    def is_class(self) -> bool:
        return bool(self.classes)

    @property
    def width(self) -> int:
        """Number of score columns: one per class, or one for a value."""
        return len(self.classes) or 1

    @property
    def has_limit(self) -> bool:
        return self.low is not None or self.high is not None

    @property
    def limits_in_words(self) -> str:
        """`at least 1800 and at most 2200`; empty without limits."""
        ends = (("at least", self.low), ("at most", self.high))
        return " and ".join(f"{words} {end:g}" for words, end in ends if end is not None)

    def within_limits(self, value: float) -> bool:
        return (self.low is None or value >= self.low) and (self.high is None or value <= self.high)


def score_slices(targets: Sequence[Target]) -> list[slice]:
    """Where each target's columns lie in a row of scores."""
    slices, start = [], 0
    for target in targets:
        slices.append(slice(start, start + target.width))
        start += target.width
    return slices


def is_mixed(targets: Sequence[Target]) -> bool:
    """Whether there are both classes and values, whose losses can be balanced."""
    return len({target.is_class for target in targets}) == 2


def has_nothing_to_name(targets: Sequence[Target]) -> bool:
    """Whether every image has the same label, as with good parts alone."""
    return all(len(target.classes) == 1 for target in targets)


def can_pass(targets: Sequence[Target]) -> bool:
    """Whether there is a rule for passing. Limits alone are one only when there are no classes."""
    if any(target.is_class for target in targets):
        return any(target.good for target in targets)
    return any(target.has_limit for target in targets)
