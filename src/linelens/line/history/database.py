"""The SQLite file of a history: opening and upgrading it, sharing it between threads, and knowing when it fails."""

import os
import queue
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from linelens.core.errors import LinelensError, SettingsError
from linelens.core.files import replacing
from linelens.line.background import log
from linelens.line.history.rows import fault_cause

FORMAT_VERSION = 2
_READERS = 4
_CHECKED_WHOLE_BYTES = 100e6
"""Reading all of a larger file would hold up the start. Its damage shows when a damaged page is used."""
_ADVICE = "Restore the folder from a backup, or move it aside to start a new history"


class StorageError(LinelensError):
    """The history cannot be written or read."""


def _code(error: Exception) -> int:
    """SQLite's primary code. An error without one comes from stored text that cannot be decoded."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF


def _is_damage(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _upgrade(db: sqlite3.Connection, version: int) -> None:
    """In one transaction, so that a crash or a full disk leaves the old format whole."""
    files = (resources.files(__package__) / f"format-{step}.sql" for step in range(version + 1, FORMAT_VERSION + 1))
    steps = "\n".join(file.read_text("utf-8") for file in files)
    db.create_function("fault_cause", 1, fault_cause)
    db.executescript(f"BEGIN IMMEDIATE; {steps}\n PRAGMA user_version = {FORMAT_VERSION}; COMMIT")


class Database:
    """One monitor at a time may open it. Its methods may be called from any thread."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / "history.sqlite"
        self.damage = ""
        """Why the file cannot be trusted any more. Only a restart clears it."""
        self.failure = ""
        """Why the last write failed, if it did."""
        self.overflow = ""
        """Why no more results fit under the cap, if so."""
        self._write_lock, self._durable = threading.Lock(), True
        self._on_commit: list[Callable[[], object]] = []
        self._readers: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()
        try:
            with ExitStack() as opened:
                folder.mkdir(parents=True, exist_ok=True)
                # SQLite's lock works on every platform, and the system releases it when the process dies.
                lock = self._connect(folder / "monitor.lock", opened)
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
                self._create_if_new()
                self._writer = self._connect(self._path, opened)
                self._prepare()
                self._identity = self._path.stat()
                for _ in range(_READERS):
                    self._readers.put(self._connect(self._path, opened))
                self._connections = opened.pop_all()
        except OSError as error:
            raise SettingsError(f"Cannot open the history in {folder}: {error.strerror}.") from error
        except (sqlite3.Error, UnicodeError) as error:
            if _code(error) == sqlite3.SQLITE_BUSY:
                raise SettingsError(f"Another monitor is using {folder}. Give this one its own --history.") from error
            if _is_damage(error):
                raise self._refusal(f"it is damaged ({error})") from error
            raise SettingsError(f"Cannot open the history in {folder}: {error}.") from error

    @staticmethod
    def _connect(path: Path, opened: ExitStack) -> sqlite3.Connection:
        connection = sqlite3.connect(path, timeout=1, check_same_thread=False, isolation_level=None)
        return opened.enter_context(closing(connection))

    def _refusal(self, why: str) -> SettingsError:
        return SettingsError(f"Cannot open the history in {self.folder}: {why}. {_ADVICE}.")

    def _create_if_new(self) -> None:
        """A new file appears whole, so an empty or missing one means that results were lost."""
        if self._path.exists():
            if not self._path.stat().st_size:  # SQLite would delete the log beside it, which may be all that is left
                raise self._refusal(f"{self._path.name} is empty")
        elif any(self.folder.glob("images/*/*")) or (self.folder / "history.sqlite-wal").exists():
            raise self._refusal(f"{self._path.name} is missing")
        else:
            with replacing(self._path) as partial, closing(sqlite3.connect(partial, isolation_level=None)) as db:
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
                _upgrade(db, 0)

    def _prepare(self) -> None:
        db = self._writer
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise SettingsError(
                f"The history in {self.folder} has format {version}, and this linelens reads up to "
                f"format {FORMAT_VERSION}. Upgrade linelens."
            )
        if version < 1:
            raise self._refusal(f"{self._path.name} holds no history")
        if self._path.stat().st_size < _CHECKED_WHOLE_BYTES:
            (finding,) = db.execute("PRAGMA quick_check(1)").fetchone()
            if finding != "ok":
                raise self._refusal(f"it is damaged ({finding.splitlines()[-1]})")
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4200000")
        if version < FORMAT_VERSION:
            log.info("Upgrading the history in %s from format %d to %d.", self.folder, version, FORMAT_VERSION)
            _upgrade(db, version)

    def close(self) -> None:
        with self._write_lock:
            readers = [self._readers.get() for _ in range(_READERS)]
            self._connections.close()
            for reader in readers:
                self._readers.put(reader)

    @property
    def problem(self) -> str:
        """Why no result can be stored now, or nothing."""
        return self.damage or self.failure or self.overflow

    @contextmanager
    def writing(self, *, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """One transaction. Raises StorageError.

        Unless it is `durable`, it does not wait for the disk, so no result waits behind it; the next one flushes it.
        """
        with self._write_lock:
            if self.damage:
                raise StorageError(self.damage)
            try:
                if durable != self._durable:
                    self._writer.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    self._durable = durable
                self._on_commit.clear()
                with self._writer:
                    self._writer.execute("BEGIN IMMEDIATE")
                    yield self._writer
                for action in self._on_commit:
                    action()
            except sqlite3.Error as error:
                if _is_damage(error):
                    raise self.damaged(error) from error
                failure = f"the history in {self.folder} cannot be written: {error}"
                if not self.failure:
                    log.error("Every result is a fault for now, since %s.", failure)
                self.failure = failure
                raise StorageError(failure) from error

    def on_commit(self, action: Callable[[], object]) -> None:
        """Within `writing`: run `action` if the transaction is committed, before the next one begins."""
        self._on_commit.append(action)

    def query(self, sql: str, *parameters: object) -> list[Any]:
        """Raises StorageError."""
        reader = self._readers.get()
        try:
            return reader.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            if _is_damage(error) and not isinstance(error, sqlite3.ProgrammingError):
                raise self.damaged(str(error).partition(" column ")[0]) from error  # the rest quotes the query
            raise StorageError(f"the history in {self.folder} cannot be read: {error}") from error
        finally:
            self._readers.put(reader)

    def damaged(self, why: object) -> StorageError:
        """Take the history out of service, and return the error to raise."""
        if not self.damage:
            self.damage = f"the history in {self.folder} is damaged ({why}). Stop the monitor. {_ADVICE}"
            log.error("Every result is a fault, since %s.", self.damage)
        return StorageError(self.damage)

    def verify(self) -> None:
        """Notice a file that was taken away, which SQLite would go on writing to. Raises StorageError."""
        try:
            status = self._path.stat()
        except OSError as error:
            raise self.damaged("its file has been deleted or moved") from error
        if not (status.st_size and os.path.samestat(status, self._identity)):
            raise self.damaged("its file has been emptied or replaced")
