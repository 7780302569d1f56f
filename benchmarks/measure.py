"""Timing, memory and printing that the benchmarks share."""

import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

LINELENS = (sys.executable, "-m", "linelens")


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = next(
        (line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.processor()
    )
    return f"{cpu}, {os.cpu_count()} cores; Python {platform.python_version()}, ONNX Runtime {version('onnxruntime')}"


def side_by_side(calls: Mapping[str, Callable[[], object]], seconds: float = 3.0, rounds: int = 5) -> dict[str, float]:
    """The median milliseconds of each call. They take turns, so that a noisy moment hurts all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        call()
    for _ in range(rounds):
        for name, call in calls.items():
            end = time.perf_counter() + seconds / rounds / len(calls)
            while True:
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
                if time.perf_counter() > end:
                    break
    return {name: 1000 * statistics.median(each) for name, each in times.items()}


def run_measured(command: Sequence[object]) -> tuple[float, float]:
    """Run a command quietly, and return its seconds and its peak memory in MB. Needs Linux."""
    # A child's peak counts its parent's memory at the fork, so a small process stands between.
    between = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode;"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024);"
        "sys.exit(code)"
    )
    done = subprocess.run([sys.executable, "-c", between, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    seconds, megabytes = map(float, done.stdout.split())
    return seconds, megabytes


def show_ratios(title: str, times_ms: Mapping[str, float], ours: str = "linelens") -> None:
    print(f"\n{title}")
    for name, milliseconds in times_ms.items():
        ratio = "" if name == ours else f"  {milliseconds / times_ms[ours]:.1f}x"
        print(f"  {name:<52}{milliseconds:10.4f} ms{ratio}", flush=True)
