"""Finds what has changed in a folder tree, in a time that does not grow with the files that lie still.

Each look checks the paths that notices name, the latest ones to have changed, and a few of the rest in turn.
A large folder is listed again only when its own time stamp has changed.
"""
# ruff: noqa: PTH116, PTH118, PTH119, PTH120, PTH208 - a Path costs more than the call that it is made for

import math
import os
import re
import stat
import time
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, filterfalse, islice
from typing import NamedTuple

from linelens.frames.files import MAX_DEPTH, is_litter_folder, is_no_picture
from linelens.line.sources.folder.notices import Notices
from linelens.line.sources.folder.versions import UNREADABLE, Stamp, peek

_LATEST = 16
"""This many files, and as many folders, are checked in every look."""
_IN_TURN, _IN_TURN_S = 128, 0.001
"""The most of the others that a look checks, and for how long."""
_SMALL_FOLDER = 256
_GRACE_S = 0.05
_DISTRUST_S = 2.0
"""Some drives and shares leave a folder's time stamp as it is. So a busy one is listed at least this often."""
_UNFINISHED = re.compile(
    r"(?i).*\.(te?mp|part|partial|filepart|crdownload|download)|.*\.(jpe?g|png|bmp|tiff?)~"
    r"|\.(?!_).*\.(jpe?g|png|bmp|tiff?|avi|mp4)(\.\w+)?",
    re.DOTALL,
)


def is_unfinished(path: str) -> bool:
    """Whether the name is one that writers use until they rename the finished file."""
    return bool(_UNFINISHED.fullmatch(os.path.basename(path)))


class Sighting(NamedTuple):
    path: str
    stamp: Stamp
    since: float
    """When it was last known not to be there as it is now."""


@dataclass(slots=True)
class Changes:
    seen: list[Sighting] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    missed: int = 0
    """Pictures that came and went between two looks."""


@dataclass(slots=True)
class _File:
    stamp: Stamp
    checked: float


@dataclass(slots=True)
class _Folder:
    real: str
    checked: float
    """Every name that it had at this moment is in `names`."""
    names: set[str] = field(default_factory=set)
    stamp: Stamp | None = None
    stamped: float = -math.inf
    """When that stamp was first seen."""
    listed: float = -math.inf
    listing_s: float = 0.0
    stale_since: float = math.inf


class Listing:
    """Links are followed, unless they lead to what is watched anyway."""

    def __init__(self, root: str, excluded: Collection[str], notices: Notices) -> None:
        self._root, self._excluded, self._notices = root, excluded, notices
        self._folders = OrderedDict({root: _Folder(root, -math.inf)})
        self._files: OrderedDict[str, _File] = OrderedDict()
        """Both with the one that was checked longest ago first."""
        self._reals = {root}
        self._latest_files: dict[str, None] = {}
        self._latest_folders: dict[str, None] = {}
        self._changes, self._started, self._thorough = Changes(), -math.inf, False
        self.reuses_names = False
        """Whether old files get overwritten here, so that each of them may be the next picture."""

    @property
    def is_empty(self) -> bool:
        return not self._files

    @property
    def complete_until(self) -> float:
        """Every change before this moment has been reported."""
        oldest = next(iter(self._folders.values())).checked
        return min(oldest, next(iter(self._files.values())).checked) if self.reuses_names and self._files else oldest

    def look(self, watched: Iterable[str], *, thorough: bool) -> Changes:
        """Raises OSError if a known folder cannot be read, and then keeps the changes for the next look.

        The `watched` files are checked last, so that a renamed one is never seen under both names.
        A `thorough` look brings `complete_until` up to its start.
        """
        self._started, self._thorough = time.perf_counter(), thorough
        named, short_lived = self._notices.take()
        unseen = [path for path in short_lived if path not in self._files and path not in self._latest_files]
        self._check_folder(self._root, os.stat(self._root))
        for path in chain(list(self._latest_folders), _in_turn(self._folders, every=thorough)):
            if path in self._folders and self._folders[path].checked < self._started and path != self._root:
                self._check(path)
        for path in named:
            self._check_named(path)
        last = dict.fromkeys([*self._latest_files, *watched])
        in_turn = _in_turn(self._files, every=thorough and self.reuses_names)
        for path in chain(filterfalse(last.__contains__, in_turn), last):
            if path in self._files:
                self._check(path)
        self._changes.missed += sum(self._would_be_judged(path) for path in unseen if path not in self._files)
        changes, self._changes = self._changes, Changes()
        return changes

    def _would_be_judged(self, path: str) -> bool:
        parent, name = os.path.split(path)
        return parent in self._folders and not is_no_picture(name) and path not in self._excluded

    def _check_named(self, path: str) -> None:
        parent, name = os.path.split(path)
        while parent not in self._folders and len(parent) > len(self._root):
            path, (parent, name) = parent, os.path.split(parent)
        if path not in self._folders and (folder := self._folders.get(parent)):
            folder.names.add(name)
            self._check(path, folder.checked)

    def _check(self, path: str, since: float = -math.inf) -> None:
        """`since` dates the path if it is new."""
        if path in self._excluded:
            return
        if (file := self._files.get(path)) and peek(path) == file.stamp:
            self._note_file(path, file.stamp, since)
            return
        is_link = False
        try:
            status = os.lstat(path)
            if is_link := stat.S_ISLNK(status.st_mode):
                status = os.stat(path)
        except OSError as error:
            if isinstance(error, FileNotFoundError | NotADirectoryError) and not is_link:
                self._remove(path)
            elif path in self._folders and not is_link:
                raise
            elif path in self._files:
                self._files.move_to_end(path)  # a share's hiccup makes no new version
            else:
                self._note_file(path, Stamp.of(status) if is_link else UNREADABLE, since)
            return
        if not stat.S_ISDIR(status.st_mode):
            if not (is_link and self._is_watched(os.path.realpath(path))):
                self._note_file(path, Stamp.of(status), since)
        elif path in self._folders:
            try:
                self._check_folder(path, status)
            except FileNotFoundError:
                self._remove(path)
        elif not is_litter_folder(os.path.basename(path)):
            self._enter(path, status, since)

    def _is_watched(self, real: str) -> bool:
        return real.startswith(os.path.join(self._root, "")) or os.path.dirname(real) in self._reals

    def _enter(self, path: str, status: os.stat_result, since: float) -> None:
        """A new folder that cannot be listed is reported as a file, so that reading it gives a fault that says why."""
        real = os.path.realpath(path)
        is_above = self._root.startswith(os.path.join(real, ""))
        if real in self._reals or is_above or (real != path and real.startswith(os.path.join(self._root, ""))):
            return
        try:
            is_closed = path.count(os.sep) - self._root.count(os.sep) > MAX_DEPTH
            os.scandir(path).close()
        except FileNotFoundError:
            return
        except OSError:
            is_closed = True
        if is_closed:
            self._note_file(path, Stamp.of(status), since)
            return
        if path in self._files:
            self._remove(path)
        self._folders[path] = _Folder(real, since)
        self._reals.add(real)
        self._check(path)

    def _check_folder(self, path: str, status: os.stat_result) -> None:
        folder, now = self._folders[path], time.perf_counter()
        if (stamp := Stamp.of(status)) != folder.stamp:
            folder.stamp, folder.stamped = stamp, now
        # A second change may come within the same tick of the drive's clock, so only a later listing holds.
        is_stale = folder.listed < folder.stamped + stamp.tick_s
        is_large, is_busy = len(folder.names) > _SMALL_FOLDER, path == self._root or path in self._latest_folders
        is_distrusted = now - folder.listed > _DISTRUST_S + 50 * folder.listing_s
        if is_stale and is_large and not self._thorough:
            folder.stale_since = min(folder.stale_since, now)
            if self._notices.are_heard and now - folder.stale_since < _GRACE_S + 2 * folder.listing_s:
                return  # a notice brings the new file sooner than a listing would
        if is_stale:
            self._list(path, folder, folder.checked)
        elif (is_busy and not is_large) or (is_distrusted and not self._thorough):
            self._list(path, folder, folder.listed)
        folder.checked, folder.stale_since = self._started, math.inf
        self._folders.move_to_end(path)

    def _list(self, path: str, folder: _Folder, since: float) -> None:
        started = time.perf_counter()
        names = set(os.listdir(path))
        gone, new = folder.names - names, names - folder.names
        folder.listed, folder.listing_s = started, time.perf_counter() - started
        if new and since > -math.inf:
            _note_latest(self._latest_folders, path)
        for name in gone:
            self._remove(os.path.join(path, name))
        for name in new:
            folder.names.add(name)
            self._check(os.path.join(path, name), since)

    def _note_file(self, path: str, stamp: Stamp, since: float) -> None:
        if file := self._files.get(path):
            since, is_changed = file.checked, (file.stamp, file.stamp.inode) != (stamp, stamp.inode)
            file.stamp, file.checked = stamp, self._started
            self._files.move_to_end(path)
        elif is_changed := not is_no_picture(os.path.basename(path)) or is_unfinished(path):
            if path in self._folders:
                self._remove(path)
            self._files[path] = _File(stamp, self._started)
        if is_changed:
            self._changes.seen.append(Sighting(path, stamp, since))
            _note_latest(self._latest_files, path)

    def _remove(self, path: str) -> None:
        parent, name = os.path.split(path)
        if above := self._folders.get(parent):
            above.names.discard(name)
        if self._files.pop(path, None):
            self._changes.gone.append(path)
        elif folder := self._folders.pop(path, None):
            self._reals.discard(folder.real)
            for inner in folder.names:
                self._remove(os.path.join(path, inner))


def _in_turn(paths: Iterable[str], *, every: bool) -> Iterator[str]:
    ends = math.inf if every else time.perf_counter() + _IN_TURN_S
    for place, path in enumerate(list(islice(paths, None if every else _IN_TURN))):
        if place > _LATEST and time.perf_counter() > ends:
            return
        yield path


def _note_latest(latest: dict[str, None], path: str) -> None:
    latest.pop(path, None)
    latest[path] = None
    if len(latest) > _LATEST:
        del latest[next(iter(latest))]
