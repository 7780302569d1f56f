"""Measure `linelens monitor` from outside, on loopback, with its default history.

    python benchmarks/line.py replay welds.onnx welds/ --seconds 60          5,000 frames/s with the page open
    python benchmarks/line.py memory welds.onnx welds/ --seconds 1200        the same, with memory over time
    python benchmarks/line.py modbus casting.onnx casting/test --seconds 60  trigger to result
    python benchmarks/line.py http casting.onnx part.jpeg --seconds 30       requests/s beside a plain FastAPI server

Each prints one JSON object. `replay` and `memory` need chromium on PATH, and `http` needs wrk.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
from measure import machine

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PEER, PEER_SIZE_HW = "mobilenetv3_small_100", (224, 224)
WARM_UP_S = 2


@dataclass
class Served:
    process: psutil.Process
    url: str

    def get(self, path: str) -> Any:
        return httpx.get(self.url + path, timeout=60, trust_env=False).json()

    def cpu_s(self) -> float:
        return sum(self.process.cpu_times()[:2])


def program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"This row needs {name} on PATH.")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(*words: object, env: dict[str, str] | None = None) -> Iterator[Served]:
    """Run a Python module that takes --port, until the block ends."""
    port = free_port()
    command = [sys.executable, "-m", *map(str, words), "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | (env or {})) as popen:
        served = Served(psutil.Process(popen.pid), f"http://127.0.0.1:{port}")
        try:
            while True:
                try:
                    served.get("/openapi.json")
                    break
                except httpx.TransportError:
                    if popen.poll() is not None:
                        sys.exit("The server did not start.")
                    time.sleep(0.1)
            yield served
        finally:
            popen.terminate()


@contextmanager
def monitor(*words: object, config: str = "") -> Iterator[Served]:
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "line.toml")
        settings.write_text(config)
        with serving("linelens", "monitor", *words, "--history", folder, "--config", settings) as served:
            yield served


def replay(args: argparse.Namespace) -> dict[str, Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS).new_page()
        with monitor(args.model, args.source, "--rate", args.rate, "--loop") as served:
            page.goto(served.url)
            page.wait_for_selector("#live-image[src]")
            time.sleep(WARM_UP_S)
            first, started, cpu_s, rss_mb = served.get("/health")["frames"], time.perf_counter(), served.cpu_s(), []
            for _ in range(20):
                page.wait_for_timeout(1000 * args.seconds / 20)
                rss_mb.append(round(served.process.memory_info().rss / 1e6))
            status, seconds, cpu_s = served.get("/api/status"), time.perf_counter() - started, served.cpu_s() - cpu_s
    judged = status["frames"]["judged"] - first["judged"]
    figures = {
        "asked_frames_per_s": args.rate,
        "received_frames_per_s": round((status["frames"]["received"] - first["received"]) / seconds),
        "judged_frames_per_s": round(judged / seconds),
        "frames": status["frames"],
        "cpu_us_per_frame": round(1e6 * cpu_s / judged),
        "latency_ms": status["latency_ms"],
        "history_mb": round(status["history_bytes"] / 1e6),
    }
    return figures | ({"rss_mb_over_time": rss_mb} if args.row == "memory" else {"rss_mb": rss_mb[-1]})


def modbus(args: argparse.Namespace) -> dict[str, Any]:
    """The replay stands in for a triggered camera with no exposure time: its next frame is already decoded."""
    from pymodbus.client import ModbusTcpClient

    port, times_ms, faults = free_port(), [], 0
    config = f"[source]\ntrigger = 'software'\n[modbus]\nport = {port}"
    with monitor(args.model, args.source, "--loop", config=config) as served:
        with ModbusTcpClient("127.0.0.1", port=port) as plc:
            while not plc.read_holding_registers(100).registers[0]:
                time.sleep(0.01)
            end, cpu_s = time.perf_counter() + args.seconds, served.cpu_s()
            while (started := time.perf_counter()) < end:
                part = list(divmod(len(times_ms) + 1, 65536))
                plc.write_registers(0, [*part, 1, 0, 0])
                while not (block := plc.read_holding_registers(104, count=6).registers)[0]:
                    time.sleep(args.poll_ms / 1000)
                times_ms.append(1000 * (time.perf_counter() - started))
                faults += block[1] == 5 or block[4:] != part
                plc.write_registers(2, [0, 0, 1])
                time.sleep(0.02)
        cpu_s = served.cpu_s() - cpu_s
    p50, p99, worst = np.percentile(times_ms, (50, 99, 100)).round(2).tolist()
    cpu_ms = round(1000 * cpu_s / len(times_ms), 2)
    return {
        "triggers": len(times_ms),
        "faults": faults,
        "p50_ms": p50,
        "p99_ms": p99,
        "max_ms": worst,
        "cpu_ms": cpu_ms,
    }


def peer_app() -> Any:
    """What one would write without linelens: FastAPI, OpenCV and ONNX Runtime. It stores nothing."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import cv2
    import onnxruntime
    from fastapi import Body, FastAPI

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # FastAPI's thread pool spreads requests over the cores
    session, app = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options), FastAPI()
    name = session.get_inputs()[0].name

    @app.post("/predict")
    def predict(body: bytes = Body(media_type="application/octet-stream")) -> dict[str, int]:
        pixels = cv2.imdecode(np.frombuffer(body, np.uint8), cv2.IMREAD_COLOR)
        batch = cv2.dnn.blobFromImage(pixels, 1 / 255, PEER_SIZE_HW[::-1], swapRB=True)
        return {"class": int(session.run(None, {name: batch})[0].argmax())}

    return app


def load(served: Served, args: argparse.Namespace) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(args.source, Path(folder, "image"))
        Path(folder, "post.lua").write_text(
            'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/octet-stream"\n'
            'wrk.body = io.open("image", "rb"):read("*a")'
        )
        command = [program("wrk"), "-t1", f"-c{args.connections}", "-s", "post.lua", served.url + "/predict"]
        for seconds in (WARM_UP_S, args.seconds):
            cpu_s = served.cpu_s()
            report = subprocess.check_output([*command, f"-d{seconds}"], cwd=folder, text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        sys.exit(report)
    requests = int(re.findall(r"(\d+) requests in", report)[0])
    return {
        "requests_per_s": round(float(re.findall(r"Requests/sec:\s+(\S+)", report)[0])),
        "cpu_ms_per_request": round(1000 * (served.cpu_s() - cpu_s) / requests, 3),
    }


def http(args: argparse.Namespace) -> dict[str, Any]:
    if args.peer is None:
        from peers import export_peer

        args.peer = export_peer(PEER, PEER_SIZE_HW, 3)
    with monitor(args.model) as served:
        ours = load(served, args)
        if served.get("/api/status")["counts"]["fault"]:
            sys.exit("The model cannot judge this image.")
    uvicorn = ("uvicorn", "line:peer_app", "--factory", "--app-dir", Path(__file__).parent, "--log-level", "warning")
    with serving(*uvicorn, env={"PEER_MODEL": str(args.peer)}) as served:
        peer = load(served, args)
    return {"linelens": ours, "peer": peer, "ratio": round(ours["requests_per_s"] / peer["requests_per_s"], 2)}


ROWS = {"replay": replay, "memory": replay, "modbus": modbus, "http": http}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("row", choices=ROWS)
    parser.add_argument("model", type=Path)
    parser.add_argument("source", type=Path, help="videos to replay, a folder of images, or for `http` one image")
    parser.add_argument("--seconds", type=int, help="default: 1200 for `memory`, else 30")
    parser.add_argument("--rate", type=int, default=5000, help="frames a second")
    parser.add_argument("--poll-ms", type=float, default=1.0, help="the PLC's pause between reads")
    parser.add_argument("--connections", type=int, default=16)
    parser.add_argument("--peer", type=Path, help="the peer's ONNX file; by default, exported by peers.py")
    args = parser.parse_args()
    args.seconds = args.seconds or (1200 if args.row == "memory" else 30)
    print(json.dumps({"row": args.row, "seconds": args.seconds, "machine": machine()} | ROWS[args.row](args)))


if __name__ == "__main__":
    main()
