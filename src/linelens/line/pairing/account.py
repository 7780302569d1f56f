"""One camera's account of pictures owed and pictures too many."""

import math
from collections import defaultdict, deque

from linelens.line.camera import Camera
from linelens.line.config import PlcConfig
from linelens.line.inspection import Shot
from linelens.line.pairing.habit import Habit
from linelens.line.pairing.request import Request

WARY_PARTS = 20
"""After anything amiss, this many parts in a row wait for a second picture before they get their verdict."""
_ALARM_S = 15.0
_LONGEST_FIRST_DELAY_S = 0.5
_EARLY_S = 0.05


class Account:
    """Each request is owed one picture, and pictures pay the debts in order.

    Pictures without names can be told apart by their order alone. So Ready stays down while one is owed, and
    after each one until a second would have come too. That is why no error carries on to the next part.
    """

    def __init__(self, camera: Camera, config: PlcConfig, wary_parts: int) -> None:
        self._camera, self._late_s, self._deadline_s = camera, config.late_s, config.deadline_ms / 1000
        self._debts: list[Request] = []
        self._delays_s: deque[float] = deque(maxlen=WARY_PARTS)
        self._first_delay_s = min(self._deadline_s / 2, _LONGEST_FIRST_DELAY_S)
        self._settles = self._alarm_ends = -math.inf
        self._wary_parts = wary_parts
        self._alarm = ""
        self._has_names, self._ids_repeat = bool(camera.config.part_id_pattern), False
        self._last: Request | None = None
        self._habits: defaultdict[tuple[str, bool], Habit] = defaultdict(Habit)

    @property
    def _by_name(self) -> bool:
        """Whether part ids tell the pictures apart. Then none is taken for another, and Ready need not wait."""
        return self._has_names and not self._ids_repeat

    @property
    def _slowest_s(self) -> float:
        return max(self._delays_s, default=self._first_delay_s)

    def owed(self, now: float) -> str:
        """Which picture of an earlier part may still come and be taken for the next, if any."""
        self._let_debts_lapse(now)
        late = None if self._by_name else next((debt for debt in self._debts if debt.fault), None)
        return self._camera.says(f"the picture of part {late.part_id} has not come yet") if late else ""

    def holds_ready(self, now: float) -> bool:
        return bool(self.owed(now)) or (now < self._settles and not self._by_name)

    def alarm(self, now: float) -> str:
        return self.owed(now) or (self._alarm if now < self._alarm_ends else "")

    def pictures_due(self, request: Request) -> int:
        """How many pictures the part must have, to judge by the parts before it."""
        return self._habit(request).pictures

    def charge(self, request: Request) -> None:
        self._let_debts_lapse(request.opened)
        earlier = [*self._debts, self._last] if self._last else self._debts
        self._ids_repeat, self._last = any(each.part_id == request.part_id for each in earlier), request
        request.fail(self.owed(request.opened))
        habit, source = self._habit(request), self._camera.source
        if source and not (self._delays_s or request.is_weld):
            habit.expect(source.writers)
        habit.open(request)
        if self.holds_ready(request.opened):
            if request.is_weld and self._camera.lag_s:
                request.fail(self._camera.says("the gate opened while pictures of the last part were still coming"))
            self._wary_parts = max(self._wary_parts, 1)
        self._debts.append(request)

    def close(self, request: Request) -> None:
        """The request has its answer."""
        if request in self._debts and not self._by_name:
            self._wary_parts = WARY_PARTS
        elif not request.fault:
            self._wary_parts = max(self._wary_parts - 1, 0)

    def pay(self, shot: Shot) -> Request | None:
        """The request that this picture was owed to, if any."""
        self._has_names = shot.part_id is not None
        if paid := next((debt for debt in self._debts if debt.may_own(shot)), None):
            self._debts.remove(paid)
            if not paid.is_weld:
                self._habit(paid).count(paid, shot)
            if paid.fault or not paid.is_weld:
                self._settle(max(shot.arrived, paid.opened + self._slowest_s))
        return paid

    def verdict_due(self, request: Request, shot: Shot) -> float:
        """Until when the request that got this picture must watch for a second one."""
        delay_s = shot.arrived - request.opened
        is_early = not self._by_name and delay_s < min(self._delays_s, default=0.0) - _EARLY_S
        self._delays_s.append(delay_s)
        return self._settles if self._wary_parts or is_early else -math.inf

    def weld_due(self, request: Request) -> float:
        """Until when a weld whose gate has shut must watch for further files."""
        is_watched = self._wary_parts and self._camera.lag_s
        return request.closed + self._slowest_s + self._camera.quiet_s if is_watched else -math.inf

    def note_frame(self, request: Request, shot: Shot) -> None:
        """A weld's file came. If it was late, the next welds watch for theirs as long."""
        if self._camera.lag_s and self._camera.lag_s < (delay_s := shot.latest - request.closed) <= self._deadline_s:
            self._wary_parts = WARY_PARTS
            self._delays_s.append(delay_s)

    def note_surplus(self, request: Request, shot: Shot) -> str:
        """A picture came that nobody owed, after this request. Returns the alarm that it raises, if any."""
        if request.is_weld:
            if not self._camera.lag_s or shot.arrived > request.closed + self._late_s:
                return ""
            self._settle(shot.arrived)
            self.note_frame(request, shot)
            if shot.latest > request.closed + self._deadline_s:
                self._habit(request).count(request, shot)
            alarm = "" if request.fault else f"a picture came after the end of weld {request.part_id}"
        else:
            self._wary_parts = WARY_PARTS
            self._settle(shot.arrived + (0.0 if self._by_name else self._slowest_s))
            is_counted = self._has_names and request.decided == math.inf  # it counts towards the verdict
            self._habit(request).count(request, shot, is_surplus=not is_counted)
            self._learn_from_surplus(request, shot.arrived - request.opened)
            alarm = "" if is_counted else f"a picture too many came for part {request.part_id}"
        if alarm:
            self._alarm = alarm = self._camera.says(f"{alarm}: check that part")
            self._alarm_ends = shot.arrived + _ALARM_S
        return alarm

    def _habit(self, request: Request) -> Habit:
        return self._habits[request.product.name, request.is_weld]

    def _let_debts_lapse(self, now: float) -> None:
        self._debts = [debt for debt in self._debts if now < debt.decided + self._late_s + self._slowest_s]

    def _learn_from_surplus(self, request: Request, delay_s: float) -> None:
        """The next parts watch for a second picture as long as this one took. One very late stray teaches nothing."""
        if delay_s <= self._deadline_s or (self.pictures_due(request) > 1 and delay_s < self._late_s):
            self._delays_s.append(delay_s)

    def _settle(self, moment: float) -> None:
        self._settles = max(self._settles, moment + self._camera.quiet_s)
