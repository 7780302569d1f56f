"""Keeps the images of rejects, reviews and a sample of passes, without ever slowing the judging loop."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from linelens.core.files import replacing
from linelens.frames.encoding import encode
from linelens.frames.frame import BATCH_BYTES
from linelens.line.config import HistoryConfig
from linelens.line.entry import Entry
from linelens.line.history.store import History, StorageError

_SAMPLED = ("pass", "unjudged")
_BURST_S = 20
_MAX_WAITING_BYTES = 128e6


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

    def __init__(self, history: History, config: HistoryConfig) -> None:
        self._history, self._pass_every = history, config.pass_every
        # Separate allowances, so that neither passes nor the frames between parts crowd out a rejected part.
        self._for_passes = _Allowance(config.images_per_s / 10)
        self._for_frames, self._for_parts = _Allowance(config.images_per_s), _Allowance(config.images_per_s)
        self._passes = {"frame": 0, "part": 0}
        self._waiting: deque[tuple[int, bool, np.ndarray]] = deque()
        self._waiting_bytes = 0
        self._lock = threading.Lock()
        self.saved = self.skipped = 0
        self.unwritable = False
        self.bytes: dict[bool, int] = {False: 0, True: 0}
        """On disk, by whether the images are of the pass sample."""
        self.bytes |= dict(history.query("SELECT sampled, sum(bytes) FROM images GROUP BY sampled"))

    def offer(self, entries: Sequence[Entry]) -> None:
        """Choose which of these stored entries keep their image."""
        with self._lock:
            for entry in entries:
                if entry.shot is None or (pixels := entry.shot.frame.pixels) is None:
                    continue
                if sampled := entry.result.verdict in _SAMPLED:
                    self._passes[entry.kind] += 1
                    if (self._passes[entry.kind] - 1) % self._pass_every:
                        continue
                for_frame = self._for_passes if sampled else self._for_frames
                allowance = self._for_parts if entry.kind == "part" else for_frame
                if self._waiting_bytes < _MAX_WAITING_BYTES and allowance.take():
                    # A small frame may be a view, which would hold its whole batch.
                    self._waiting.append((entry.id, sampled, pixels.copy() if pixels.nbytes < BATCH_BYTES else pixels))
                    self._waiting_bytes += pixels.nbytes
                else:
                    self.skipped += 1

    def flush(self) -> None:
        """Write the chosen images. One thread calls this and `remove`."""
        with self._lock:
            waiting, self._waiting, self._waiting_bytes = self._waiting, deque(), 0
        if not waiting:
            return
        files, rows, saved = {}, [], 0
        for result_id, sampled, pixels in waiting:
            suffix = ".tiff" if pixels.dtype.kind == "f" else ".png"
            name = f"{result_id // 100_000}/{result_id}{suffix}"
            files[name] = encode(pixels, suffix)
            rows.append((result_id, sampled, name, len(files[name])))
        try:
            with self._history.writing() as db:  # rows first: a crash may leave a row without a file, never the reverse
                db.executemany("INSERT INTO images VALUES (?, ?, ?, ?)", rows)
            for _, sampled, _, size in rows:
                self.bytes[sampled] += size
            for name, data in files.items():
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
            self.skipped += len(rows) - saved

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
