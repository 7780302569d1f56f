"""Gives each judged picture to its part, and each part its answer."""

import math
from collections import deque
from collections.abc import Sequence

from linelens.line.camera import Camera
from linelens.line.config import PlcConfig
from linelens.line.inspection import Inspection, Shot
from linelens.line.pairing.account import WARY_PARTS, Account
from linelens.line.pairing.request import Decision, Request, Share, decide
from linelens.line.station import Product
from linelens.runtime.result import Result

_REMEMBERED_PARTS = 1000
_SEVERAL = (
    "more than one picture came for this part; list each camera under [[cameras]], "
    "or set free_running if this one takes pictures all the time"
)
_TOO_FEW = "the last parts got more pictures than this one; list each camera under [[cameras]]"
_TRAILING = "files of the last welds came after their deadline"


class Pairer:
    """`open` starts a request, `offer` brings its pictures, and `decisions` answers it exactly once."""

    def __init__(self, cameras: Sequence[Camera], config: PlcConfig, *, resumes: bool) -> None:
        """If it `resumes` after a run that has only just ended, that run's pictures may still come."""
        self._cameras, self._config = cameras, config
        wary_parts = WARY_PARTS if resumes else 1
        self._accounts = {each.name: Account(each, config, wary_parts) for each in cameras if each.is_counted}
        self.undecided: list[Request] = []
        self._recent: deque[Request] = deque(maxlen=_REMEMBERED_PARTS)
        self._videos: dict[str, Request | None] = {}
        """By camera: whose video is being offered, frame by frame."""

    def holds_ready(self, now: float) -> bool:
        return any(account.holds_ready(now) for account in self._accounts.values())

    def alarm(self, now: float) -> str:
        return "; ".join(filter(None, (account.alarm(now) for account in self._accounts.values())))

    def product_of(self, shot: Shot) -> Product | None:
        """That of the part which the picture names, or else of the part in hand."""
        named = shot.part_id and next((each for each in reversed(self._recent) if each.may_own(shot)), None)
        request = named or (self.undecided[-1] if self.undecided else None)
        return request.product if request and request.product.name else None

    def open(self, request: Request) -> None:
        request.shares = {camera.name: Share(camera) for camera in self._cameras}
        for account in self._accounts.values():
            account.charge(request)
        self.undecided.append(request)
        self._recent.append(request)

    def shut_gate(self, now: float, doubt: str) -> None:
        for request in self.undecided:
            if request.is_weld and request.closed == math.inf:
                request.closed, request.deadline = now, now + self._config.deadline_ms / 1000
                request.fail(doubt)
                for name, account in self._accounts.items():
                    request.shares[name].due = account.weld_due(request)

    def miss(self, camera: Camera, taken: float, reason: str) -> None:
        """Fail the weld that a lost frame belongs to."""
        for request in self.undecided:
            if request.is_weld and request.opened <= taken < request.closed:
                request.fail(camera.says(reason))

    def offer(self, camera: Camera, inspections: list[Inspection], now: float) -> list[Inspection]:
        """Take a camera's newly judged pictures, in order. Returns what is to be stored at once."""
        if not (self.undecided or (camera.is_counted and self._recent)):
            self._videos.pop(camera.name, None)
            return inspections
        rows: list[Inspection] = []
        for inspection in inspections:
            shot, live = inspection.shot, self._live(now)
            assert shot is not None
            if shot.is_event:
                rows.append(inspection)
                if live and self._is_struck_by(live, live.shares[camera.name], shot):
                    live.fail(camera.says(inspection.result.reason))
                continue
            is_first = camera.name not in self._videos
            owner = self._owner(camera, inspection, shot, live, rows) if is_first else self._videos.pop(camera.name)
            if not shot.is_last:
                self._videos[camera.name] = owner
            if not (live and owner is live and self._give(live, live.shares[camera.name], inspection, shot, is_first)):
                rows.append(inspection)
        return rows

    def decisions(self, now: float, reason: str = "") -> list[Decision]:
        """Answer the requests that are complete, have failed or are out of time; with a `reason`, fail them all."""
        decided = []
        for request in self.undecided:
            request.fail(reason)
            if not request.fault:
                is_late = now > request.deadline
                waiting = [share for share in request.shares.values() if not self._is_whole(request, share, is_late)]
                if waiting and not is_late:
                    continue
                if waiting:
                    request.fail(self._too_late(request, waiting[0]))
                elif request.is_weld:
                    self._end_weld(request)
            request.decided = now
            for account in self._accounts.values():
                account.close(request)
            decided.append(decide(request))
        if decided:
            self.undecided = [request for request in self.undecided if request.decided == math.inf]
        return decided

    def _live(self, now: float) -> Request | None:
        """The request that can still take pictures. A new one has failed all before it."""
        request = self.undecided[-1] if self.undecided else None
        return request if request and not request.fault and now <= request.deadline else None

    def _owner(
        self, camera: Camera, inspection: Inspection, shot: Shot, live: Request | None, rows: list[Inspection]
    ) -> Request | None:
        """The request that a picture belongs to. The news of a picture too many is added to `rows`."""
        is_lives = live is not None and self._claims(live, live.shares[camera.name], shot)
        if not (account := self._accounts.get(camera.name)):
            return live if is_lives else None
        owed = account.pay(shot)
        if owed and owed is not live:
            if live and shot.part_id is None:
                live.fail(camera.says(f"a picture without a part id came while that of part {owed.part_id} was owed"))
            return owed
        if live and is_lives and (live.is_weld or not live.shares[camera.name].pictures):
            return live
        request = next((each for each in reversed(self._recent) if each.may_own(shot)), None)
        if request and not (request.is_weld and request is live):
            alarm = account.note_surplus(request, shot)
            if alarm and request is not live and not (request.fault or request.is_doubted):
                request.is_doubted = True
                stamp = str(request.part_id), camera.name, request.product.name
                rows.append(Inspection(Result("fault", alarm), inspection.model, "event", None, *stamp))
        return live if is_lives else None

    def _claims(self, request: Request, share: Share, shot: Shot) -> bool:
        camera = share.camera
        if request.is_weld:
            # A frame that may have been taken while the gate was open counts.
            if (shot.arrived if camera.streaming else shot.latest) < request.opened:
                return False
            if shot.taken >= request.closed + camera.lag_s and not camera.may_trail:
                share.has_later_frame = True
                return False
        elif shot.part_id is None:
            return request.may_own(shot) and (camera.is_counted or not share.pictures)
        elif shot.latest < request.opened:
            return False
        if shot.part_id is None or request.is_named_by(shot):
            return True
        share.remark = f"a picture of part {shot.part_id} came"
        if not shot.part_id:
            share.remark = f"part_id_pattern finds no part id in {shot.frame.file}"
            if request.is_weld:
                request.fail(camera.says(share.remark))
        return False

    @staticmethod
    def _is_struck_by(request: Request, share: Share, event: Shot) -> bool:
        """Whether lost frames, or the loss of the source, may have cost the request a picture."""
        if not (request.is_weld or share.camera.is_counted):
            return event.latest >= request.opened and not share.pictures
        if (event.arrived if share.camera.streaming else event.latest) < request.opened:
            return False
        # Until a later frame has come, even an event dated after the gate shut may stand for frames from before.
        return event.taken < request.closed + share.camera.lag_s or not share.has_later_frame

    def _give(self, request: Request, share: Share, inspection: Inspection, shot: Shot, is_first: bool) -> bool:
        """Add a picture to the request that owns it. Returns whether it is held back, to be stored with the answer."""
        camera = share.camera
        if inspection.product != request.product.name:
            request.fail(camera.says("the product changed while the picture was judged"))
            return False
        if is_first and share.pictures and not request.is_weld and shot.part_id is None:
            request.fail(camera.says(_SEVERAL))
            for unsure in share.held:
                unsure.kind, unsure.part_id = "frame", ""
            share.worst = None
            return False
        share.pictures += is_first
        inspection.part_id = str(request.part_id)
        share.show(inspection)
        account = self._accounts.get(camera.name)
        if request.is_weld:
            if account:
                account.note_frame(request, shot)
            if shot.taken >= request.opened or shot.part_id:
                self._cover(request, share, shot.taken)
            share.add_frame(inspection)
            return False
        if is_first and account:
            share.due = max(share.due, account.verdict_due(request, shot))
        if not (is_first and shot.is_last):
            share.add_frame(inspection)
            if shot.is_last:
                share.end_frames()
            return False
        share.results.append(inspection.result)
        inspection.kind = "view"
        if camera.source is None and len(self._cameras) > 1:
            return False  # the sender may wait for this answer before it sends the next camera's picture
        share.held.append(inspection)
        return True

    def _is_whole(self, request: Request, share: Share, is_late: bool) -> bool:
        """Whether the camera has given the request all that it will."""
        camera, inbox = share.camera, share.camera.inbox
        complete_until = inbox.complete_until  # read before `coming`, since a source announces a picture first
        if self._lacks_pictures(request, share):
            return False
        if request.is_weld and camera.may_trail:
            last_file = min(camera.lag_s, camera.quiet_s) + (share.last_frame or -math.inf)
            end = max(request.closed + camera.lag_s, last_file, -math.inf if is_late else share.due)
            return complete_until >= end and not any(shot.latest >= request.opened for shot in inbox.coming())
        if request.is_weld:
            end = request.closed + camera.lag_s
            if complete_until < end and not (share.has_later_frame and camera.in_order):
                return False
            return not any(shot.latest >= request.opened and shot.taken < end for shot in inbox.coming())
        if not share.results or share.tally:
            return False
        if not camera.is_counted:
            return True
        return (is_late or complete_until >= share.due) and not any(map(request.may_own, inbox.coming()))

    def _lacks_pictures(self, request: Request, share: Share) -> bool:
        """Whether the parts before it got more pictures, or the welds before it files after their deadline."""
        account = self._accounts.get(share.camera.name)
        pictures = 1 if request.is_weld else share.pictures
        return account is not None and pictures < account.pictures_due(request)

    def _end_weld(self, request: Request) -> None:
        for share in request.shares.values():
            if share.last_frame is None:
                remark = f"; {share.remark}" if share.remark else ""
                request.fail(share.camera.says(f"no frame was taken while the gate was open{remark}"))
            self._cover(request, share, request.closed)
            share.end_frames()

    def _cover(self, request: Request, share: Share, moment: float) -> None:
        gap_ms = 1000 * (moment - (share.last_frame or request.opened))
        if share.camera.streaming and gap_ms > self._config.max_gap_ms:
            request.fail(share.camera.says(f"the camera gave no frame for {gap_ms:.0f} ms of the weld"))
        share.last_frame = moment

    def _too_late(self, request: Request, share: Share) -> str:
        if request.is_weld and request.closed == math.inf:
            return f"the gate stayed open for more than {self._config.max_gate_s:g} s"
        remark = "another picture was still on its way" if share.pictures else share.remark
        if share.pictures and self._lacks_pictures(request, share):
            remark = _TRAILING if request.is_weld else _TOO_FEW
        reason = f"no result within the deadline of {self._config.deadline_ms:g} ms"
        return share.camera.says(f"{reason}; {remark}" if remark else reason)
