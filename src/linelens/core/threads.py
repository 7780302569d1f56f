"""Run work that releases the GIL on several threads, in order and in constant memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def available_cores() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(function: Callable[[Item], Answer], items: Iterable[Item], threads: int) -> Iterator[Answer]:
    """Like `map`, on `threads` threads, reading at most two items per thread ahead of the consumer.

    The calling thread is one of them: it works where it would wait, since waking it would interrupt another.
    """
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads - 1)
    pending: deque[tuple[Future[Answer], Item]] = deque()

    def oldest() -> Answer:
        for place in range(len(pending)):
            future, item = pending[place]
            if not pending[0][0].done() and future.cancel():
                pending[place] = _run_here(function, item), item
        return pending.popleft()[0].result()

    try:
        for item in items:
            pending.append((pool.submit(function, item), item))
            while pending and (len(pending) > 2 * threads or pending[0][0].done()):
                yield oldest()
        while pending:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def _run_here(function: Callable[[Item], Answer], item: Item) -> Future[Answer]:
    future: Future[Answer] = Future()
    try:
        future.set_result(function(item))
    except Exception as error:  # noqa: BLE001 - raised in its turn
        future.set_exception(error)
    return future
