"""Shifts, by the clock of the line PC."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta


def local_time(moment: float) -> str:
    """ISO 8601, with the offset from UTC that held then."""
    return datetime.fromtimestamp(int(moment)).astimezone().isoformat()


def shift_around(moment: float, starts: Sequence[str]) -> tuple[float, float]:
    """The Unix times at which the shift of `moment` begins and ends. `starts` are times of day, such as `06:00`."""
    today = datetime.fromtimestamp(moment).date()
    changes = [
        datetime.combine(today + timedelta(days), time.fromisoformat(start)).timestamp()
        for days in (-1, 0, 1)
        for start in starts
    ]
    return max(each for each in changes if each <= moment), min(each for each in changes if each > moment)
