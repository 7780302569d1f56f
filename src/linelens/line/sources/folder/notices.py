"""The system's notices of changed files. They only tell where to look first: some are late, and shares give none."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from watchdog.events import (
    DirCreatedEvent,
    FileCreatedEvent,
    FileDeletedEvent,
    FileModifiedEvent,
    FileMovedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer

_KINDS = [DirCreatedEvent, FileCreatedEvent, FileDeletedEvent, FileModifiedEvent, FileMovedEvent]
_MOST_KEPT = 100_000


class Notices(FileSystemEventHandler):
    def __init__(self, on_notice: Callable[[], None]) -> None:
        self._on_notice = on_notice
        self._events: deque[FileSystemEvent] = deque(maxlen=_MOST_KEPT)
        self.are_heard = False
        """Whether any has come, so that more can be counted on."""

    @contextmanager
    def listening(self, root: str) -> Iterator[None]:
        observer = Observer()
        with suppress(OSError):  # the system's limit of watches, or a drive without notices
            observer.schedule(self, root, recursive=True, event_filter=_KINDS)
            observer.start()
        try:
            yield
        finally:
            observer.stop()
            self.are_heard = False

    def on_any_event(self, event: FileSystemEvent) -> None:
        self._events.append(event)
        self.are_heard = True
        self._on_notice()

    def take(self) -> tuple[list[str], set[str]]:
        """The paths that were named since the last call, and those among them that were both made and deleted."""
        events = [self._events.popleft() for _ in range(len(self._events))]
        named = dict.fromkeys(os.fsdecode(path) for each in events for path in (each.src_path, each.dest_path) if path)
        made = {each.dest_path or each.src_path for each in events if each.event_type in ("created", "moved")}
        deleted = {each.src_path for each in events if each.event_type == "deleted"}
        return list(named), set(map(os.fsdecode, made & deleted))
