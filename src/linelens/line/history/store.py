"""The results of the line. What `add` has accepted survives a crash or a power cut."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from linelens.core.text import for_terminal
from linelens.line.background import log
from linelens.line.history import tallies
from linelens.line.history.audit import Audit
from linelens.line.history.database import Database, StorageError
from linelens.line.history.reserve import Reserve
from linelens.line.history.rows import Layout, Row, as_json, layout_of, row_of, scores_of
from linelens.line.inspection import Inspection, provenance, stamped
from linelens.runtime.model import Model
from linelens.runtime.result import Result

__all__ = ["History", "StorageError"]

_INSERT = f"INSERT INTO results (id, model, views, {', '.join(Row._fields)}) VALUES (?, ?, ?{', ?' * len(Row._fields)})"
# One text for each column, since Python's sqlite3 would wait for the GIL after each row. `quote` keeps every digit.
_STORED = """
    SELECT '[' || group_concat(cells) || ']', json_group_array(model), json_group_array(id),
        '[' || group_concat(quote(time)) || ']', json_group_array(kind), json_group_array(part_id),
        json_group_array(camera), json_group_array(product), json_group_array(decided_by)
    FROM (SELECT cells, model, id, time, kind, part_id, camera, product, decided_by FROM results {})"""


class Stored(NamedTuple):
    """Results by column."""

    cells: list[list[Any]]
    models: list[int]
    ids: list[int]
    times: list[float]
    kinds: list[str]
    part_ids: list[str]
    cameras: list[str]
    products: list[str]
    checks: list[str]


class History(Database):
    """One folder of history."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._model_ids: dict[str, int] = {}
        self._layouts: dict[int, Layout] = {}
        self.audit = Audit(self)
        try:
            self._reserve = Reserve(folder / "reserve")
            [(self.last_id,)] = self.query("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'results'")
            self.records("ORDER BY results.id DESC LIMIT 1")  # the pages that the next result needs
            while tallies.extend(self, self.last_id):
                pass
            self.check()
        except (OSError, StorageError) as error:
            self.close()
            raise StorageError(f"Cannot start: {error}.") from error

    def close(self) -> None:
        with suppress(StorageError):
            self.audit.write()
        super().close()

    def add(self, inspections: Sequence[Inspection]) -> None:
        """Store inspections in one transaction and give them their ids.

        Raises StorageError. The parts among them are then stored later, as the faults that they must be announced as.
        """
        rows = [row_of(each, each.result) for each in inspections]
        try:
            if self.problem:
                raise StorageError(self.problem)
            with self.writing() as db:
                for each, result_id in zip(inspections, self._next_ids(len(rows)), strict=True):
                    each.id = result_id
                db.executemany(
                    _INSERT,
                    [
                        (each.id, self._model_id(db, each.model), _views(each), *row)
                        for each, row in zip(inspections, rows, strict=True)
                    ],
                )
                if seen := [each.shot.seen for each in inspections if each.shot and each.shot.seen]:
                    db.executemany("REPLACE INTO seen VALUES (?, ?)", seen)
                self.on_commit(lambda: setattr(self, "last_id", inspections[-1].id))
        except StorageError as error:
            for each in inspections:
                each.id = 0
            self._reserve.keep(
                (layout_of(each.model), row_of(each, _as_fault(each, str(error))))
                for each in inspections
                if _is_gone_otherwise(each)
            )
            raise

    def add_shadows(self, shadows: Sequence[tuple[Inspection, Model, Result]]) -> None:
        """Store what shadow models said of stored inspections. Raises StorageError."""
        with self.writing(durable=False) as db:
            rows, counts = [], Counter[tuple]()
            for live, model, result in shadows:
                if live.id:
                    shadow_id, verdicts = self._model_id(db, model), (live.result.verdict, result.verdict)
                    counts[live.product, live.camera, self._model_id(db, live.model), shadow_id, *verdicts] += 1
                    answer = result.verdict, for_terminal(result.reason), *scores_of(result)
                    rows.append((live.id, shadow_id, *answer, verdicts[0] != verdicts[1]))
            db.executemany("REPLACE INTO shadows VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            db.executemany(
                "INSERT INTO shadow_counts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
                "SET count = count + excluded.count",
                [(*key, count) for key, count in counts.items()],
            )

    def compared(self, product: str, camera: str, live: Model, shadow: Model) -> list[dict[str, Any]]:
        """How often the two models gave each pair of verdicts to the same frame."""
        rows = self.query(
            "SELECT live_verdict, shadow_verdict, sum(count) FROM shadow_counts "
            "JOIN models AS live ON live.id = live_model JOIN models AS shadow ON shadow.id = shadow_model "
            "WHERE (product, camera, live.checksum, shadow.checksum) = (?, ?, ?, ?) GROUP BY 1, 2 ORDER BY 3 DESC",
            product,
            camera,
            live.checksum,
            shadow.checksum,
        )
        return [dict(zip(("running", "shadow", "count"), row, strict=True)) for row in rows]

    def log(self, who: str, action: str, detail: str) -> None:
        """Add a line to the audit log. It never waits or fails."""
        self.audit.note(who, action, detail)

    def log_model(self, who: str, action: str, model: Model, where: str = "") -> None:
        """The same, for a model that takes up a job. `where` names its product and camera."""
        self.audit.note_model(who, action, model, where)

    def check(self) -> None:
        """Housekeeping. After a failed write, it tries whether there is room again. Raises StorageError."""
        self.verify()
        if self.failure:
            with self.writing() as db:
                db.execute("REPLACE INTO notes VALUES ('probe', randomblob(200000))")
            with self.writing() as db:
                db.execute("DELETE FROM notes WHERE key = 'probe'")
        if self._reserve and not self.overflow:
            with self._reserve.emptying() as parts, self.writing() as db:
                ids = self._next_ids(len(parts))
                for result_id, (layout, row) in zip(ids, parts, strict=True):
                    db.execute(_INSERT, (result_id, _layout_id(db, layout), None, *row))
                self.on_commit(lambda: setattr(self, "last_id", ids[-1]))
        if self.failure:
            self.failure = ""
            log.info("The history can be written again.")
        self.audit.write(durable=False)
        for _ in range(8):
            tallies.extend(self, self.last_id)

    def stored(self, clause: str, *parameters: object, cell: Any = Any) -> Stored:
        """The results that an SQL `clause` selects, with each cell read as the type `cell`. Raises StorageError."""
        [texts] = self.query(_STORED.format(clause), *parameters)
        columns = zip(texts, (Stored.__annotations__ | {"cells": list[list[cell]]}).values(), strict=True)
        try:
            return Stored._make(msgspec.json.decode(text or "[]", type=kind) for text, kind in columns)
        except ValueError as error:
            raise self.damaged(f"a result cannot be read: {error}") from error

    def records(self, clause: str, *parameters: object) -> list[dict[str, Any]]:
        """The same results one by one, with the fields that they were announced with."""
        records, columns = [], self.stored(clause, *parameters)
        for cells, model_id, result_id, when, kind, part_id, *station in zip(*columns, strict=True):
            layout = self.layout(model_id)
            stamp = provenance(result_id, when, kind, part_id, layout.checksum, *station)
            records.append(stamped(dict(zip(layout.columns, cells, strict=True)), stamp))
        return records

    def layout(self, model_id: int) -> Layout:
        if model_id not in self._layouts:
            [(checksum, name, columns, scale)] = self.query(
                "SELECT checksum, name, columns, mm_per_pixel FROM models WHERE id = ?", model_id
            )
            self._layouts[model_id] = Layout(checksum, name, tuple(msgspec.json.decode(columns)), scale)
        return self._layouts[model_id]

    def note(self, key: str, default: Any = None) -> Any:
        rows = self.query("SELECT value FROM notes WHERE key = ?", key)
        return rows[0][0] if rows else default

    def set_note(self, key: str, value: int | str, *, durable: bool = True) -> None:
        with self.writing(durable=durable) as db:
            db.execute("REPLACE INTO notes VALUES (?, ?)", (key, value))

    def _next_ids(self, count: int) -> range:
        return range(self.last_id + 1, self.last_id + 1 + count)

    def _model_id(self, db: sqlite3.Connection, model: Model) -> int:
        if (model_id := self._model_ids.get(model.checksum)) is None:
            model_id = _layout_id(db, layout_of(model))
            self.on_commit(lambda: self._model_ids.setdefault(model.checksum, model_id))
        return model_id


def _layout_id(db: sqlite3.Connection, layout: Layout) -> int:
    key = layout.checksum, as_json(layout.columns)
    db.execute(
        "INSERT OR IGNORE INTO models (checksum, columns, name, mm_per_pixel) VALUES (?, ?, ?, ?)",
        (*key, layout.name, layout.mm_per_pixel),
    )
    return db.execute("SELECT id FROM models WHERE checksum = ? AND columns = ?", key).fetchone()[0]


def _views(inspection: Inspection) -> str | None:
    return as_json([view.id for view in inspection.views]) if inspection.views else None


def _is_gone_otherwise(inspection: Inspection) -> bool:
    """Answers to the PLC, events, and uploads of named parts. A hot folder's files are judged again."""
    shot = inspection.shot
    return inspection.kind not in ("frame", "view") or bool(inspection.part_id and shot and shot.reply)


def _as_fault(inspection: Inspection, reason: str) -> Result:
    return Result("fault", reason, file=inspection.result.file, frame=inspection.result.frame)
