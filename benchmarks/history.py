"""Search, the Pareto and a shift's export on a large history, from outside, while the monitor judges a replay.

    python benchmarks/history.py part.onnx images/ [--results 5000000] [--rate 100]

The history is simulated: a part every 1.5 s, seen by two cameras, of four products, with 3% stopped for twelve causes.
Its rows are copies of the model's real results. Prints one JSON object, with the slowest of three tries of each query.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import httpx
from line import serving
from measure import machine

import linelens
from linelens.line.history.store import History
from linelens.line.inspection import Inspection

CYCLE_S = 1.5
FILL = """
    WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :count),
    parts AS (SELECT n, n / 3 AS part, n % 3 AS place, n / 3 * 7919 % 1009 AS luck FROM numbers)
    INSERT INTO results (time, kind, part_id, product, camera, model, verdict, defect, risk, anomaly, cells)
    SELECT :start + part * :cycle, iif(place = 2, 'part', 'view'), part + 1, 'product ' || (part % 4),
        CASE place WHEN 0 THEN 'top' WHEN 1 THEN 'side' ELSE '' END, model,
        CASE WHEN luck < 20 THEN 'reject' WHEN luck < 30 THEN 'review' WHEN luck < 32 THEN 'fault' ELSE 'pass' END,
        iif(luck < 32, 'defect ' || (luck % 12), ''), 1.0 / (1 + luck), 30.0 / (1 + luck),
        json_set(cells, '$[0]', 'camera/' || n || '.png')
    FROM parts CROSS JOIN results ON results.id = 1 + n % :real"""


def fill(folder: Path, model: linelens.Model, images: Path, count: int) -> None:
    history = History(folder)
    real = [Inspection(result, model) for result in next(model.batches(images))]
    history.add(real)
    with history.writing(durable=False) as db:
        start = time.time() - count / 3 * CYCLE_S
        db.execute(FILL, {"count": count, "start": start, "cycle": CYCLE_S, "real": len(real)})
        db.execute("DELETE FROM results WHERE id <= ?", (len(real),))
    history.close()
    History(folder).close()  # which summarises them


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--results", type=int, default=5_000_000)
    parser.add_argument("--rate", type=float, default=100, help="frames a second that are judged meanwhile")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), linelens.load(args.model), args.images, args.results)
        words = "linelens", "monitor", args.model, args.images, "--loop", "--rate", args.rate, "--history", folder
        began = time.perf_counter()
        with serving(*words) as served, httpx.Client(base_url=served.url, timeout=600, trust_env=False) as client:
            report = {"machine": machine(), "results": args.results, "start_s": round(time.perf_counter() - began, 1)}
            shifts = client.get("/api/summary?kind=part&shifts=1200").json()["shifts"]
            shift = {name: shifts[len(shifts) // 2][name] for name in ("since", "until")}
            queries: dict[str, tuple[str, dict]] = {
                "search, newest": ("search", {"kind": "part"}),
                "search, an old part": ("search", {"part_id": 1234}),
                "search, an unknown part": ("search", {"part_id": "none"}),
                "search, faults of one product and camera": (
                    "search",
                    {"verdict": "fault", "product": "product 1", "camera": "side"},
                ),
                "search, one shift's rejects": ("search", {**shift, "verdict": "reject"}),
                "search that finds nothing": ("search", {"verdict": "unjudged", "kind": "weld"}),
                "Pareto and yield, everything": ("summary", {}),
                "Pareto and yield, one product's parts": ("summary", {"kind": "part", "product": "product 2"}),
                "Pareto and yield, one shift": ("summary", {**shift, "kind": "part"}),
                "another threshold": ("what-if", {"kind": "part", "score": "risk", "threshold": 0.02}),
                "export, one shift's parts": ("results.csv", {**shift, "kind": "part"}),
                "export, one shift with each camera's rows": ("results.csv", shift),
            }
            for name, (route, parameters) in queries.items():
                answers = [client.get(f"/api/{route}", params=parameters).raise_for_status() for _ in range(3)]
                if route == "results.csv":
                    name += f" ({answers[0].text.count(chr(10)) - 1} rows)"
                report[f"{name}, s"] = round(max(answer.elapsed.total_seconds() for answer in answers), 3)
            status = served.get("/api/status")
            print(json.dumps(report | {name: status[name] for name in ("frames", "latency_ms")}, indent=1))


if __name__ == "__main__":
    main()
