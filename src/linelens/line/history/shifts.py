"""Times and shifts, by the clock of the line PC."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta

import numpy as np


def local_time(moment: float) -> str:
    """ISO 8601, with the offset from UTC that held then."""
    return datetime.fromtimestamp(int(moment)).astimezone().isoformat()


def local_times(moments: Sequence[float]) -> list[str]:
    """The `local_time` of each. Only the seconds differ within a minute."""
    minutes, seconds = (each.tolist() for each in np.divmod(np.array(moments).astype(np.int64), 60))
    forms = {minute: f"{text[:17]}%02d{text[19:]}" for minute in set(minutes) for text in [local_time(60 * minute)]}
    return [forms[minute] % second for minute, second in zip(minutes, seconds, strict=True)]


def utc_times(moments: Sequence[float]) -> list[str]:
    """The `judged_at` of each. As `datetime` does, it rounds to microseconds before it drops them."""
    fractions, seconds = np.modf(moments)
    microseconds = seconds.astype(np.int64) * 10**6 + np.rint(fractions * 1e6).astype(np.int64)
    return [text + "+00:00" for text in np.datetime_as_string(microseconds.astype("M8[us]"), "ms").tolist()]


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
