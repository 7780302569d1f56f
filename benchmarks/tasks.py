"""The benchmark datasets, each as a training set and a test set of other groups."""

import csv
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

Rows = list[dict[str, str]]


class Task(NamedTuple):
    train: Path
    test: Path
    options: dict[str, Any]
    """Only `targets`, `group` and `good`, unless it is to keep a comparison fair."""


def read_rows(table: Path) -> Rows:
    with table.open(newline="", encoding="utf-8") as file:
        return [row | {"file": str((table.parent / row["file"]).absolute())} for row in csv.DictReader(file)]


def write_rows(path: Path, rows: Rows) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    return path


def split(stem: Path, rows: Rows, tested: Callable[[int, dict[str, str]], bool], keep: int | None = None) -> list[Path]:
    train, test = ([row for place, row in enumerate(rows) if tested(place, row) == side] for side in (False, True))
    train = random.Random(0).sample(train, keep) if keep else train
    return [
        write_rows(stem.with_name(f"{stem.name}-{side}.csv"), part) for side, part in (("train", train), ("test", test))
    ]


def kolektor(data: Path, out: Path, fold: int = 0, masks: bool = False) -> Task:
    """Items are held out by their number modulo 3. Items 38 and 39 show one commutator, so they stay together."""
    rows = read_rows(data / "kolektor" / "labels.csv")
    for row in rows:
        mask = data.absolute().joinpath("kolektor", "masks", *Path(row["file"]).parts[-2:]).with_suffix(".png")
        row["mask"] = str(mask) if mask.exists() else ""
    number = lambda row: {39: 38}.get(int(row["item"][3:]), int(row["item"][3:]))  # noqa: E731
    tables = split(out / f"kolektor{fold}", rows, lambda _, row: number(row) % 3 == fold)
    return Task(*tables, {"targets": "surface", "group": "item", "good": "ok", "use_masks": masks})


def _tiles(data: Path, out: Path, masks: bool) -> Task:
    rows = read_rows(data / "tiles" / "labels.csv")
    sides = [row.pop("split") for row in rows]
    for row in rows:
        row["mask"] = row["mask"] and str(data.absolute() / "tiles" / row["mask"])
    tables = split(out / "tiles", rows, lambda place, _: sides[place] == "test")
    return Task(*tables, {"targets": "label", "group": "group", "good": "ok", "use_masks": masks})


def _tig(data: Path, out: Path) -> Task:
    """Every third run of each class is held out."""
    rows, held = read_rows(data / "tig" / "labels.csv"), set()
    for state in {row["state"] for row in rows}:
        held.update(sorted({row["run"] for row in rows if row["state"] == state})[1::3])
    tables = split(out / "tig", rows, lambda _, row: row["run"] in held)
    return Task(*tables, {"targets": "state,current_a,speed_cm_min", "group": "run", "good": "good weld"})


def _elpv(out: Path, keep: int | None) -> Task:
    """Neighbouring cells come from one module, so blocks of 60 are held out."""
    import elpv_dataset

    folder = Path(elpv_dataset.__file__).parent / "data"
    lines = (line.split() for line in (folder / "labels.csv").read_text().splitlines())
    rows = [
        {"file": str(folder / file), "defect_probability": chance, "cell_type": kind, "block": str(place // 60)}
        for place, (file, chance, kind) in enumerate(lines)
    ]
    tables = split(out / f"elpv{keep or ''}", rows, lambda _, row: int(row["block"]) % 4 == 1, keep)
    return Task(*tables, {"targets": "defect_probability,cell_type", "group": "block"})


def _few_castings(data: Path, out: Path) -> Task:
    files = sorted((data / "casting" / "train").rglob("*.jpeg"))
    rows = [{"file": str(file.absolute()), "label": file.parent.name} for file in random.Random(0).sample(files, 200)]
    return Task(write_rows(out / "casting200-train.csv", rows), data / "casting" / "test", {"good": "ok_front"})


def tasks(data: Path, simulated: Path, out: Path) -> dict[str, Callable[[], Task]]:
    """`simulated` holds welds, welds_new, plates and plates_test."""
    return {
        "tiles": lambda: _tiles(data, out, masks=False),
        "tiles-masks": lambda: _tiles(data, out, masks=True),
        "casting": lambda: Task(data / "casting" / "train", data / "casting" / "test", {"good": "ok_front"}),
        "casting-200": lambda: _few_castings(data, out),
        "kolektor": lambda: kolektor(data, out),
        "elpv": lambda: _elpv(out, None),
        "elpv-200": lambda: _elpv(out, 200),
        "tig": lambda: _tig(data, out),
        "welds": lambda: Task(simulated / "welds", simulated / "welds_new", {"good": "ok"}),
        "plates": lambda: Task(simulated / "plates", simulated / "plates_test", {"good": "ok"}),
    }
