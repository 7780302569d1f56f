"""The learning-rate schedule, which can meet a time budget and still be repeated from its step count.

The rate warms up, holds, and falls to zero over the last steps. Nothing before the fall depends on the total, so the
total can follow the clock until the fall begins, and a run given that total from the start takes the very same steps.
"""

import math
import time

WARM_UP_STEPS = 20
FALL_SHARE = 0.7


class Schedule:
    def __init__(self, steps: int, seconds: float | None, *, constant: bool) -> None:
        self.total = self._wanted = steps
        self._constant = constant
        self._deadline = None if seconds is None else time.monotonic() + seconds
        self._started: tuple[int, float] | None = None

    def factor(self, step: int) -> float:
        """The share of the highest rate to use at `step`, counted from 0."""
        self._follow_clock(step)
        if self._constant:
            return 1.0
        return min(1.0, (step + 1) / WARM_UP_STEPS, (self.total - step) / (FALL_SHARE * self.total))

    def _follow_clock(self, step: int) -> None:
        held_share = 1.0 if self._constant else 1 - FALL_SHARE
        if self._deadline is None or step > held_share * self.total:
            return
        now = time.monotonic()
        if self._started is None or step == 2:  # the first steps are slow, as kernels are being prepared
            self._started = step, now
        first_step, then = self._started
        if step >= first_step + 3:
            affordable = step + (self._deadline - now) * (step - first_step) / max(now - then, 1e-9)
            shortest = math.ceil(step / held_share) + 1  # the fall cannot have begun already
            self.total = min(self._wanted, max(shortest, int(affordable)))
