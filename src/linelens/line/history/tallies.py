"""A summary of each full block of results, so that searches and counts skip most of a large history.

Blocks go by result id, not by time, so they stay right when the clock is set back. Storing a result costs nothing here.
"""

import sqlite3

from linelens.line.history.database import Database

BLOCK = 2048
"""Part of the format."""
_BY = "kind, product, camera, verdict, defect"
_SUMMARY = f"SELECT ?, {_BY}, count(*), min(time), max(time) FROM results WHERE id BETWEEN ? AND ? GROUP BY {_BY}"


def ids_of(block: int) -> tuple[int, int]:
    """Its first and last."""
    return block * BLOCK, (block + 1) * BLOCK - 1


def first_open(history: Database) -> int:
    """The first block that has no summary."""
    return history.query("SELECT coalesce(max(block) + 1, 0) FROM tallies")[0][0]


def extend(history: Database, last_id: int) -> bool:
    """Summarise the next full block, and return whether there was one. It must not run beside `revise`."""
    [(first,)] = history.query("SELECT min(id) FROM results WHERE id >= ?", first_open(history) * BLOCK)
    if first is None or (block := first // BLOCK) >= last_id // BLOCK:
        return False
    rows = history.query(_SUMMARY, block, *ids_of(block))  # by a reader, so that no result waits for it
    with history.writing(durable=False) as db:
        db.executemany("INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    return True


def revise(db: sqlite3.Connection, blocks: set[int]) -> None:
    """Within the transaction that deleted results of these blocks."""
    for block in blocks:
        if db.execute("DELETE FROM tallies WHERE block = ?", (block,)).rowcount:
            db.execute(f"INSERT INTO tallies {_SUMMARY}", (block, *ids_of(block)))
