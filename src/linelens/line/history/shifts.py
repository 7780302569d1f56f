"""Times and shifts, by the clock of the line PC."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from functools import lru_cache


def local_time(moment: float) -> str:
    """ISO 8601, with the offset from UTC that held then."""
    return _local_second(int(moment))


@lru_cache(maxsize=1)  # an export asks for the same second many times in a row
def _local_second(second: int) -> str:
    return datetime.fromtimestamp(second).astimezone().isoformat()


def zone_name() -> str:
    """As in `CET, UTC+01:00`."""
    now = datetime.now().astimezone()
    offset = now.isoformat(timespec="seconds")[19:]
    return "UTC" if now.tzname() == "UTC" else f"{now.tzname()}, UTC{offset}"


def shift_around(moment: float, starts: Sequence[str]) -> tuple[float, float]:
    """The Unix times at which the shift of `moment` begins and ends. `starts` are times of day, such as `06:00`."""
    today = datetime.fromtimestamp(moment).date()
    changes = [
        datetime.combine(today + timedelta(days), time.fromisoformat(start)).timestamp()
        for days in (-1, 0, 1)
        for start in starts
    ]
    return max(each for each in changes if each <= moment), min(each for each in changes if each > moment)
