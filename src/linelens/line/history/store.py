"""The SQLite database of results. What `add` has accepted survives a crash or a power cut."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from linelens.core.errors import LinelensError, SettingsError
from linelens.core.text import for_terminal
from linelens.line.background import log
from linelens.line.entry import Entry, provenance
from linelens.runtime.model import Model
from linelens.runtime.rows import Cell

FORMAT_VERSION = 1
_RECORDS = """
    SELECT results.id, time, kind, part_id, checksum, columns, cells
    FROM results JOIN models ON models.id = results.model"""


class StorageError(LinelensError):
    """The history cannot take a write."""


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class History:
    """One folder of history, which one monitor at a time may open. Its methods may be called from any thread."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.failure = ""
        """Why the last write failed, if it did."""
        self.overflow = ""
        """Why no more results fit under the cap, if so."""
        self._write_lock, self._read_lock = threading.Lock(), threading.Lock()
        self._model_ids: dict[str, int] = {}
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with ExitStack() as opened:
                # SQLite's lock works on every platform, and the system releases it when the process dies.
                self._connect("monitor.lock", opened).executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
                self._writer = self._connect("history.sqlite", opened)
                self._prepare()
                self._reader = self._connect("history.sqlite", opened)
                self._connections = opened.pop_all()
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise SettingsError(f"Another monitor is using {folder}. Give this one its own --history.") from error
            raise SettingsError(f"Cannot open the history in {folder}: {error}.") from error

    def _connect(self, name: str, opened: ExitStack) -> sqlite3.Connection:
        connection = sqlite3.connect(self.folder / name, timeout=1, check_same_thread=False, isolation_level=None)
        return opened.enter_context(closing(connection))

    def _prepare(self) -> None:
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise SettingsError(
                f"The history in {self.folder} has format {version}, and this linelens reads up to "
                f"format {FORMAT_VERSION}. Upgrade linelens."
            )
        self._writer.executescript(
            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA journal_size_limit = 4200000"
        )
        if version == 0:
            schema = resources.files(__package__).joinpath("schema.sql").read_text("utf-8")
            self._writer.executescript(f"BEGIN; {schema}\n PRAGMA user_version = {FORMAT_VERSION}; COMMIT")

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._connections.close()

    @property
    def problem(self) -> str:
        return self.failure or self.overflow

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction. Raises StorageError."""
        with self._write_lock:
            try:
                with self._writer:
                    self._writer.execute("BEGIN IMMEDIATE")
                    yield self._writer
            except sqlite3.Error as error:
                self._model_ids.clear()
                if not self.failure:
                    log.error("The history cannot be written: %s. Every result is a fault until it can.", error)
                self.failure = f"the history cannot be written: {error}"
                raise StorageError(self.failure) from error

    def query(self, sql: str, *parameters: object) -> list[Any]:
        with self._read_lock:
            return self._reader.execute(sql, parameters).fetchall()

    def add(self, entries: Sequence[Entry]) -> None:
        """Store entries in one transaction and give them their ids. Raises StorageError."""
        if self.problem:
            raise StorageError(self.problem)
        cells = [self._cells(entry) for entry in entries]
        with self.writing() as db:
            db.executemany(
                "INSERT INTO results (time, kind, part_id, model, verdict, cells) VALUES (?, ?, ?, ?, ?, ?)",
                [
                    (entry.time, entry.kind, entry.part_id, self._model_id(entry.model), entry.result.verdict, row)
                    for entry, row in zip(entries, cells, strict=True)
                ],
            )
            (last_id,) = db.execute("SELECT last_insert_rowid()").fetchone()
            if seen := [entry.shot.seen for entry in entries if entry.shot and entry.shot.seen]:
                db.executemany("REPLACE INTO seen VALUES (?, ?)", seen)
        for result_id, entry in enumerate(entries, last_id - len(entries) + 1):
            entry.id = result_id

    def check(self) -> None:
        """Notice a deleted database, and after a failed write, try whether there is room again. Raises StorageError."""
        if not (self.folder / "history.sqlite").exists():  # SQLite would go on writing to the nameless file
            self.failure = "the history has been deleted or moved; restart the monitor"
        elif self.failure:
            with self.writing() as db:
                db.execute("REPLACE INTO notes VALUES ('probe', randomblob(200000))")
            with self.writing() as db:
                db.execute("DELETE FROM notes WHERE key = 'probe'")
            self.failure = ""
            log.info("The history can be written again.")

    def records(self, clause: str, *parameters: object) -> list[dict[str, Cell]]:
        """The results that an SQL `clause` selects, with the fields that they were announced with."""
        return [
            dict(zip(msgspec.json.decode(columns), msgspec.json.decode(cells), strict=True)) | provenance(*stamp)
            for *stamp, columns, cells in self.query(f"{_RECORDS} {clause}", *parameters)
        ]

    def last_id(self) -> int:
        return self.query("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'results'")[0][0]

    def note(self, key: str, default: Any = None) -> Any:
        rows = self.query("SELECT value FROM notes WHERE key = ?", key)
        return rows[0][0] if rows else default

    def set_note(self, key: str, value: int | str) -> None:
        with self.writing() as db:
            db.execute("REPLACE INTO notes VALUES (?, ?)", (key, value))

    @staticmethod
    def _cells(entry: Entry) -> str:
        result = entry.result
        if not (result.file.isprintable() and result.reason.isprintable()):  # a file name need not be valid UTF-8
            result.file, result.reason = for_terminal(result.file), for_terminal(result.reason)
        return _json(entry.model.rows.cells(result))

    def _model_id(self, model: Model) -> int:
        if model.checksum not in self._model_ids:
            self._writer.execute(
                "INSERT OR IGNORE INTO models (checksum, name, columns) VALUES (?, ?, ?)",
                (model.checksum, for_terminal(model.name), _json(model.rows.columns)),
            )
            found = self._writer.execute("SELECT id FROM models WHERE checksum = ?", (model.checksum,))
            self._model_ids[model.checksum] = found.fetchone()[0]
        return self._model_ids[model.checksum]
