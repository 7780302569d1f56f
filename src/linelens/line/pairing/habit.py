"""How many pictures a part is likely to get, as where a second camera writes into the same folder."""

import os
from collections import deque
from itertools import islice

from linelens.line.inspection import Shot
from linelens.line.pairing.request import Request

_REMEMBERED_PARTS = 1000
_PROOF_PARTS, _LATE_PROOF_PARTS = 3, 2
"""So many parts in a row with several pictures make a habit."""
_LASTING_PARTS = 3


class Habit:
    """A habit lasts for a few parts after each sign of it. A weld's "second picture" is a file after its deadline."""

    def __init__(self) -> None:
        self._parts: deque[tuple[Request, list[str]]] = deque(maxlen=_REMEMBERED_PARTS)
        """The latest first, each with the folder of each of its pictures."""
        self._parts_left: dict[int, int] = {}
        """By a number of pictures: how many more parts must have as many."""

    @property
    def pictures(self) -> int:
        return max(self._parts_left, default=1)

    def expect(self, pictures: int) -> None:
        self._parts_left[pictures] = _LASTING_PARTS

    def open(self, request: Request) -> None:
        self._parts.appendleft((request, [""] if request.is_weld else []))
        self._parts_left = {pictures: left - 1 for pictures, left in self._parts_left.items() if left}

    def count(self, request: Request, shot: Shot, *, is_surplus: bool = False) -> None:
        """One picture too many is proof enough if it lies in another folder than the part's own."""
        place = next((place for place, (each, _) in enumerate(self._parts) if each is request), None)
        if place is None:
            return
        folders, is_late = self._parts[place][1], shot.arrived > request.deadline
        if request.is_weld:
            folders[1:] = [""]
        else:
            folders.append(os.path.dirname(shot.frame.file))  # noqa: PTH120
        if (pictures := len(folders)) == 1:
            return
        needed = _LATE_PROOF_PARTS if is_late else _PROOF_PARTS
        counts = [len(each) for _, each in islice(self._parts, place, place + needed)]
        if is_late or len(counts) == needed:
            self.expect(sum(counts) // len(counts))  # the mean, since a late picture may be counted for a later part
        if pictures <= self.pictures or (is_surplus and len(set(folders)) > 1):
            self.expect(pictures)
