"""Keeps the history under its cap. Corrections and unsent messages are never evicted."""

from collections.abc import Callable

from linelens.line.history import tallies
from linelens.line.history.audit import PLC
from linelens.line.history.images import Images
from linelens.line.history.store import History

_NEWEST_PASSES_SHARE = 0.05
"""The newest pass images keep this share of the cap, or a full history could trace no escape."""
_ROWS_AT_ONCE = 2000


class Retention:
    def __init__(self, history: History, images: Images, max_gb: float, sent_until: Callable[[], float]) -> None:
        """`sent_until` gives the id up to which no result waits to be published."""
        self._history, self._images, self._sent_until = history, images, sent_until
        self.cap = max_gb * 1e9
        self.used = 0

    def enforce(self) -> None:
        """Raises StorageError."""
        while (excess := self._measure() - self.cap) > 0:
            if not self._evict(excess):
                self._history.overflow = (
                    f"the history has reached its cap of {self.cap / 1e9:g} GB, "
                    "and all that it holds is corrections and unsent messages"
                )
                return
        self._history.overflow = ""

    def _measure(self) -> int:
        [(database,)] = self._history.query(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        )
        self.used = database + sum(self._images.bytes.values())
        return self.used

    def _evict(self, excess: float) -> int:
        """Old pass images go first; then the oldest images or the oldest results, whichever take more room."""
        images = self._images
        old_passes = images.bytes[True] - _NEWEST_PASSES_SHARE * self.cap
        return (
            (old_passes > 0 and images.remove("sampled = 1", (), min(excess, old_passes)))
            or (sum(images.bytes.values()) > self.used / 2 and images.remove("1", (), excess))
            or self._evict_results(excess)
            or images.remove("1", (), excess)
        )

    def _evict_results(self, excess: float) -> int:
        evictable = "FROM results WHERE id <= ? AND id NOT IN (SELECT id FROM corrections)"
        count = min(_ROWS_AT_ONCE, 20 + int(excess) // 2000)  # too few, rather than too many: the caller repeats
        oldest = self._history.query(f"SELECT id {evictable} ORDER BY id LIMIT ?", self._sent_until(), count)
        if not oldest:
            return 0
        while self._images.remove("id <= ?", oldest[-1]):
            pass
        [(last_time,)] = self._history.query("SELECT time FROM results WHERE id = ?", *oldest[-1])
        with self._history.writing() as db:
            removed = db.execute(f"DELETE {evictable}", oldest[-1]).rowcount
            db.execute("DELETE FROM shadows WHERE id <= ? AND id NOT IN (SELECT id FROM corrections)", oldest[-1])
            # A PLC may change the product on every part, and each result names its own.
            db.execute("DELETE FROM audit WHERE who = ? AND time <= ?", (PLC, last_time))
            tallies.revise(db, {result_id // tallies.BLOCK for (result_id,) in oldest})
            db.execute("PRAGMA incremental_vacuum").fetchall()
        return removed
