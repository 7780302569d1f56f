"""Training speed on a GPU: every family, and MobileNetV3-Small against a plain timm loop on the same images.

python benchmarks/gpu.py DATA/casting/train
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from plain_timm import FineTuning
from tasks import Task

from linelens.training.fitting.candidate import Candidate
from linelens.training.fitting.defaults import candidate_for
from linelens.training.fitting.loop import fit
from linelens.training.planning.plan import plan_run
from linelens.training.settings import resolve_settings

SHORT, LONG = 20, 220
ROWS = {
    "MobileNetV3-Small, as the plain loop": {
        "model": "mobilenetv3_small_100",
        "size": 224,
        "channels": 3,
        "batch_size": 32,
        "tune_all": True,
    },
    "MobileNetV3-Small": {"model": "mobilenetv3_small_100"},
    "compact": {"model": "compact"},
    "agents": {"model": "agents", "teacher": False},
    "scouts": {"model": "scouts"},
    "casting-paper": {"recipe": "casting-paper"},
}


def step_ms(train: Callable[[int], None]) -> float:
    """The difference between a long run and a short one leaves out the start."""
    ends = []
    for steps in (SHORT, SHORT, LONG):
        train(steps)
        torch.cuda.synchronize()
        ends.append(time.perf_counter())
    return 1000 * (ends[2] - 2 * ends[1] + ends[0]) / (LONG - SHORT)


def ours(candidate: Candidate, steps: int) -> None:
    fit(candidate.build(), candidate.lesson(candidate.plan.folds[0].fitted, steps=steps))


def plain(peer: FineTuning, steps: int) -> None:
    for step in range(steps):
        peer.step(step / steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print(torch.cuda.get_device_name(), "PyTorch", torch.__version__)
    milliseconds = step_ms(partial(plain, FineTuning(Task(data, data, {}), 0, "cuda")))
    print(f"{'plain timm loop':40}{milliseconds:7.2f} ms a step{32_000 / milliseconds:8.0f} images/s")
    for name, options in ROWS.items():
        settings = resolve_settings(good="ok_front", device="cuda", folds=1, **options)
        candidate = candidate_for(plan_run(data, settings), settings)
        milliseconds = step_ms(partial(ours, candidate))
        rate = 1000 * candidate.settings.batch_size / milliseconds
        print(f"{name:40}{milliseconds:7.2f} ms a step{rate:8.0f} images/s", flush=True)


if __name__ == "__main__":
    main()
