"""Keeps the images of rejects, reviews and a sample of passes, without ever slowing the judging loop."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from linelens.core.files import replacing
from linelens.frames.encoding import encode
from linelens.frames.frame import BATCH_BYTES
from linelens.line.config import HistoryConfig
from linelens.line.history.rows import as_json
from linelens.line.history.store import History, StorageError
from linelens.line.inspection import Inspection, Shot

_SAMPLED = ("pass", "unjudged")
_BURST_S, _GIVE_WAY_S = 20, 0.005
_MAX_WAITING_BYTES = 128e6
_KEPT_AS_THEY_CAME = {b"\xff\xd8\xff": ".jpg", b"\x89PN": ".png"}


class _Picture(NamedTuple):
    """An image that waits to be written."""

    sampled: bool
    size_hw: tuple[int, ...]
    content: bytes | np.ndarray
    """A file as it came, or else pixels."""

    def file(self) -> tuple[str, bytes]:
        """Its suffix and bytes."""
        if isinstance(self.content, bytes):
            return _KEPT_AS_THEY_CAME[self.content[:3]], self.content
        suffix = ".tiff" if self.content.dtype.kind == "f" else ".png"
        return suffix, encode(self.content, suffix)


def _content(shot: Shot, pixels: np.ndarray) -> bytes | np.ndarray:
    if shot.encoded[:3] in _KEPT_AS_THEY_CAME:
        return shot.encoded
    return pixels.copy() if pixels.nbytes < BATCH_BYTES else pixels  # a small frame may be a view of its whole batch


class _Allowance:
    """A token bucket."""

    def __init__(self, per_s: float) -> None:
        self._per_s = per_s
        self._tokens = self._most = max(per_s * _BURST_S, float(per_s > 0))
        self._time = time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._tokens, self._time = min(self._most, self._tokens + (now - self._time) * self._per_s), now
        granted = self._tokens >= 1
        self._tokens -= granted
        return granted


class Images:
    """Saves the frames as they were judged, without loss, so that they can train the next model."""

    def __init__(self, history: History, config: HistoryConfig, is_hurried: Callable[[], bool]) -> None:
        """Encoding and writing give way while the line `is_hurried`."""
        self._history, self._pass_every, self._is_hurried = history, config.pass_every, is_hurried
        # Separate allowances, so that neither passes nor the frames between parts crowd out a rejected part.
        self._for_passes = _Allowance(config.images_per_s / 10)
        self._for_frames, self._for_parts = _Allowance(config.images_per_s), _Allowance(config.images_per_s)
        self._passes = Counter[tuple[bool, str, str]]()
        self._waiting: dict[int, _Picture] = {}
        self._waiting_bytes = 0
        self._lock = threading.Lock()
        self.saved = self.skipped = 0
        self.unwritable = False
        self.bytes: dict[bool, int] = {False: 0, True: 0}
        """On disk, by whether the images are of the pass sample."""
        self.bytes |= dict(history.query("SELECT sampled, sum(bytes) FROM images GROUP BY sampled"))

    def offer(self, inspections: Sequence[Inspection], *, disputed: bool = False) -> None:
        """Choose which of these stored inspections keep their image. A shadow model may have `disputed` their pass."""
        with self._lock:
            for each in inspections:
                sampled = each.result.verdict in _SAMPLED and not disputed
                if each.shot and each.shot.frame.pixels is not None:
                    if not sampled or self._is_due(each):
                        self._keep(each, sampled=sampled, is_part=each.kind != "frame")
                elif not sampled:  # all sides of a stopped part, and the worst frame of a weld
                    for view in each.views:
                        self._keep(view, sampled=view.result.verdict in _SAMPLED, is_part=True)

    def _is_due(self, passed: Inspection) -> bool:
        key = passed.kind == "frame", passed.product, passed.camera
        self._passes[key] += 1
        return (self._passes[key] - 1) % self._pass_every == 0

    def _keep(self, inspection: Inspection, *, sampled: bool, is_part: bool) -> None:
        shot = inspection.shot
        if shot is None or (pixels := shot.frame.pixels) is None or not inspection.id or inspection.id in self._waiting:
            return
        allowance = self._for_parts if is_part else self._for_passes if sampled else self._for_frames
        if self._waiting_bytes < _MAX_WAITING_BYTES and allowance.take():
            content = _content(shot, pixels)
            self._waiting[inspection.id] = _Picture(sampled, pixels.shape[:2], content)
            self._waiting_bytes += len(content) if isinstance(content, bytes) else content.nbytes
        else:
            self.skipped += 1

    def _give_way(self) -> None:
        """Only briefly, or a line that is always in a hurry would keep no images."""
        if self._is_hurried():
            time.sleep(_GIVE_WAY_S)

    def flush(self) -> None:
        """Write the chosen images. One thread calls this and `remove`."""
        with self._lock:
            waiting, self._waiting, self._waiting_bytes = self._waiting, {}, 0
        if not waiting:
            return
        files, saved = {}, 0
        rows: list[tuple[Any, ...]] = []
        try:
            for (result_id,) in self._history.query(
                "SELECT id FROM images WHERE id IN (SELECT value FROM json_each(?))", as_json(list(waiting))
            ):
                del waiting[result_id]
            for result_id, picture in waiting.items():
                self._give_way()
                suffix, data = picture.file()
                files[name := f"{result_id // 100_000}/{result_id}{suffix}"] = data
                rows.append((result_id, picture.sampled, name, len(data), *picture.size_hw))
            # Rows first: a crash may leave a row without a file, never the reverse.
            self._give_way()
            with self._history.writing(durable=False) as db:
                db.executemany("INSERT INTO images VALUES (?, ?, ?, ?, ?, ?)", rows)
            for _, sampled, _, size, *_ in rows:
                self.bytes[sampled] += size
            for name, data in files.items():
                self._give_way()
                self.path(name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(self.path(name)) as partial:
                    partial.write_bytes(data)
                saved += 1
        except (OSError, StorageError):
            self.unwritable = True
        else:
            self.unwritable = False
        with self._lock:
            self.saved += saved
            self.skipped += len(waiting) - saved

    def path(self, name: str) -> Path:
        return self._history.folder / "images" / name

    def find(self, result_id: int) -> Path | None:
        rows = self._history.query("SELECT name FROM images WHERE id = ?", result_id)
        return path if rows and (path := self.path(rows[0][0])).is_file() else None

    def remove(self, condition: str, parameters: Sequence[object], enough_bytes: float = float("inf")) -> int:
        """Delete the oldest uncorrected images that meet an SQL condition, and return how many. Raises StorageError."""
        chosen, freed = [], 0
        with self._history.writing() as db:  # one transaction, so that no correction can slip in between
            for row in db.execute(
                f"SELECT id, sampled, name, bytes FROM images WHERE {condition} "
                "AND id NOT IN (SELECT id FROM corrections) ORDER BY id LIMIT 200",
                parameters,
            ).fetchall():
                if freed < enough_bytes:
                    chosen.append(row)
                    freed += row[3]
            db.executemany("DELETE FROM images WHERE id = ?", [row[:1] for row in chosen])
        for _, sampled, name, size in chosen:
            self.bytes[sampled] -= size
            with suppress(OSError):  # already gone, or open in another program on Windows
                self.path(name).unlink()
                self.path(name).parent.rmdir()
        return len(chosen)
