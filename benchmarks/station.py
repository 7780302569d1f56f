"""Measure a station from the PLC's side, over Modbus on loopback.

    python benchmarks/station.py products casting.onnx casting/test --parts 10000   2 cameras, 4 products, a shadow
    python benchmarks/station.py folder casting.onnx casting/test --parts 100       a hot folder, empty and full

Each prints one JSON object. `products` changes the product on every part. Its models are copies of the given one with
checksums of their own, and its cameras are replays that answer a trigger at once.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from line import Served, free_port, monitor
from measure import machine
from msgspec.structs import replace
from pymodbus.client import ModbusTcpClient

import linelens
from linelens.frames.files import find_files
from linelens.runtime import model_file

CAMERAS, PRODUCTS, FAULT = ("top", "side"), (1, 2, 3, 4), 5
POLL_S, PAUSE_S = 0.001, 0.02


def percentiles(times_ms: list[float]) -> dict[str, float]:
    figures = np.percentile(times_ms, (50, 99, 100)).round(2).tolist()
    return dict(zip(("p50_ms", "p99_ms", "max_ms"), figures, strict=True))


@contextmanager
def connected(*words: object, config: str) -> Iterator[tuple[Served, ModbusTcpClient]]:
    port = free_port()
    with (
        monitor(*words, config=f"{config}\n[modbus]\nport = {port}") as served,
        ModbusTcpClient("127.0.0.1", port=port) as plc,
    ):
        yield served, plc


def cycle(plc: ModbusTcpClient, part: int, product: int, photograph: Callable[[], object]) -> tuple[float, bool]:
    """The milliseconds from a trigger to its result, and whether that is a fault."""
    while not plc.read_holding_registers(100).registers[0]:
        time.sleep(0.005)
    started = time.perf_counter()
    plc.write_registers(0, [*divmod(part, 65536), 1, 0, 0, product])
    photograph()
    while not (block := plc.read_holding_registers(104, count=6).registers)[0]:
        time.sleep(POLL_S)
    elapsed_ms = 1000 * (time.perf_counter() - started)
    plc.write_registers(2, [0, 0, 1])
    time.sleep(PAUSE_S)
    return elapsed_ms, block[1] == FAULT or block[4:] != list(divmod(part, 65536))


def own_time(path: Path, source: Path) -> dict[str, float]:
    """Of the model alone on one thread, at the PLC's pace."""
    model, times_ms = linelens.load(path, threads=1), []
    frames = [model.read(file) for file in islice(find_files([source]), 500)]
    for index in range(500):
        started = time.perf_counter()
        model.judge([frames[index % len(frames)]])
        times_ms.append(1000 * (time.perf_counter() - started))
        time.sleep(PAUSE_S)
    return percentiles(times_ms[5:])


def products(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    graph, card = model_file.graph_of(args.model.read_bytes()), linelens.load(args.model).card

    def copy(name: str) -> str:
        path = folder / f"{name}.onnx"
        path.write_bytes(model_file.seal(graph, replace(card, settings=card.settings | {"copy": name})))
        return json.dumps(str(path))

    address = json.dumps(str(args.source.resolve()))
    tables = [
        f"[[cameras]]\nname = '{name}'\naddress = {address}\ntrigger = 'software'\nloop = true" for name in CAMERAS
    ]
    for number in PRODUCTS:
        models = ", ".join(f"{camera} = {copy(f'{number}-{camera}')}" for camera in CAMERAS)
        shadow = f"shadow = {{ top = {copy('shadow')} }}"
        tables.append(f"[[products]]\nnumber = {number}\nname = 'p{number}'\nmodels = {{ {models} }}\n{shadow}")
    checksums = {path.stem: linelens.load(path).checksum for path in folder.glob("*.onnx")}
    with connected(config="\n".join(tables)) as (served, plc):
        cycles = [cycle(plc, part, PRODUCTS[part % 4], lambda: None) for part in range(1, args.parts + 1)]
        time.sleep(1)
        records: list[dict[str, Any]] = []
        while page := served.get(f"/api/results?after={records[-1]['result_id'] if records else 0}"):
            records += page
        station = served.get("/api/station")
    views = [record for record in records if record["result_kind"] == "view"]
    due = [checksums[f"{PRODUCTS[int(view['part_id']) % 4]}-{view['camera']}"] for view in views]
    return {
        "faults": sum(is_fault for _, is_fault in cycles),
        "views": len(views),
        "by_the_wrong_model": sum(view["model_checksum"] != one for view, one in zip(views, due, strict=True)),
        "shadow_skipped": station["shadow_skipped"],
        "trigger_to_result": percentiles([elapsed_ms for elapsed_ms, _ in cycles]),
        "model_alone": own_time(args.model, args.source),
    }


def hot_folder(args: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """The times include writing the file. The first part is left out, since it waits for a second picture."""
    picture, figures = next(find_files([args.source])), {}
    for count in (0, args.old_files):
        (hot := folder / f"hot-{count}").mkdir()
        for index in range(count):
            if index % 1000 == 0:
                original = shutil.copyfile(picture, hot / f"old-{index}{picture.suffix}")
            else:
                os.link(original, hot / f"old-{index}{picture.suffix}")
        with connected(args.model, hot, config="") as (served, plc):
            cycles = [
                cycle(plc, part, 0, partial(shutil.copyfile, picture, hot / f"{part}{picture.suffix}"))
                for part in range(args.parts + 1)
            ][1:]
            cpu_s = served.cpu_s()
            time.sleep(5)
            figures[f"{count} old files"] = percentiles([elapsed_ms for elapsed_ms, _ in cycles]) | {
                "faults": sum(is_fault for _, is_fault in cycles),
                "idle_cpu_percent": round(20 * (served.cpu_s() - cpu_s)),
            }
    return figures


ROWS = {"products": products, "folder": hot_folder}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("row", choices=ROWS)
    parser.add_argument("model", type=Path)
    parser.add_argument("source", type=Path, help="a folder of images")
    parser.add_argument("--parts", type=int, default=100)
    parser.add_argument("--old-files", type=int, default=50_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = ROWS[args.row](args, Path(folder))
    print(json.dumps({"row": args.row, "parts": args.parts, "machine": machine()} | figures))


if __name__ == "__main__":
    main()
