"""The log of who changed what: models, thresholds, products and labels."""

import time
from collections import deque
from contextlib import suppress
from datetime import datetime
from typing import Any

from linelens.core.text import for_terminal
from linelens.line.history.database import Database
from linelens.line.history.shifts import local_time
from linelens.runtime.model import Model

PLC = "PLC"
_INSERT = """
    INSERT INTO audit (time, who, action, detail) SELECT ?1, ?2, ?3, ?4
    WHERE ?3 != 'adjust' OR NOT EXISTS (SELECT 1 FROM audit WHERE time = ?1 AND detail = ?4)"""


class Audit:
    """Noting a line never waits or fails. The next `write` stores it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._unwritten: deque[tuple[float, str, str, str]] = deque()

    def note(self, who: str, action: str, detail: str, when: float | None = None) -> None:
        self._unwritten.append((when or time.time(), for_terminal(who), action, for_terminal(detail)))

    def note_model(self, who: str, action: str, model: Model, where: str) -> None:
        """Also notes, once, each `linelens adjust` that the model's card records."""
        name = model.name.replace("\\", "/").rpartition("/")[2]
        for change in model.card.changes:
            settings = ", ".join(f"{key} = {value}" for key, value in change.settings.items())
            with suppress(ValueError, OverflowError, OSError):  # a time that is none
                when = datetime.fromisoformat(change.time).timestamp()
                self.note(change.user, "adjust", f"model {change.parent[:8]}: {change.note} ({settings})", when)
        self.note(who, action, f"{name} ({model.checksum[:8]}){f' for {where}' if where else ''}")

    def write(self, *, durable: bool = True) -> None:
        """Raises StorageError, and then keeps the lines for later."""
        if self._unwritten:
            with self._database.writing(durable=durable) as db:
                lines = self._unwritten.copy()
                db.executemany(_INSERT, lines)
                self._database.on_commit(lambda: [self._unwritten.popleft() for _ in lines])

    def read(self, since: float, until: float, limit: int, *, with_plc: bool) -> list[dict[str, Any]]:
        """Newest first. A PLC may change the product on every part, which would bury what people did."""
        rows = self._database.query(
            "SELECT time, who, action, detail FROM audit WHERE time >= ? AND time < ? "
            f"{'' if with_plc else f'AND who != {PLC!r}'} ORDER BY time DESC, id DESC LIMIT ?",
            since,
            until,
            limit,
        )
        return [
            {"time": local_time(when), "who": who, "action": action, "detail": detail}
            for when, who, action, detail in rows
        ]
