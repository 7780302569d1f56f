"""The casting paper's Tables 1 and 2 on one GPU, for as many of their epochs as fit in the time.

python benchmarks/casting_tables.py DATA/casting [--minutes M]
It trains the rows of `linelens compare --recipe casting-paper` all at once, each on a CUDA stream of its own. They
share the GPU unevenly, and share one random generator, so runs do not repeat.
"""

import argparse
import os
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import f1_score

from linelens.data.pixels import load_pixels
from linelens.experiments.tables import Row, table_rows
from linelens.networks.base import Batch
from linelens.training.fitting.answers import predict
from linelens.training.fitting.defaults import candidate_for
from linelens.training.fitting.examples import Examples
from linelens.training.fitting.loop import fit
from linelens.training.fitting.replay import WARM_UP_STEPS
from linelens.training.planning.plan import plan_run
from linelens.training.settings import resolve_settings

SHARED = {"recipe": "casting-paper", "good": "ok_front"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=60, help="rows that have not finished stop then")
    args = parser.parse_args()
    settings = resolve_settings(**SHARED)
    plan = plan_run(args.data, settings)
    first, fold = candidate_for(plan, settings), plan.folds[0]
    examples, truth = first.examples, plan.test.labels[:, 0]
    test = Examples(examples.targets, load_pixels(plan.test, first.view), truth[:, None], truth, device=examples.device)
    rows = table_rows(examples.targets, [], ["paper"], "casting-paper")
    rows += [row for row in table_rows(examples.targets, [], [], "casting-paper") if row.name != "agents"]
    turn, stop = threading.Lock(), threading.Event()
    timer = threading.Timer(60 * args.minutes, stop.set)
    recorded = threading.Barrier(len(rows), timer.start, timeout=300)

    def train(row: Row) -> None:
        def wait_for_the_others(batch: Batch) -> Batch:
            """While one row records its step, no other may draw random numbers."""
            if next(steps) == WARM_UP_STEPS + 1:
                turn.release()
                recorded.wait()
            return batch

        turn.acquire()
        steps, candidate = count(), candidate_for(plan, resolve_settings(**SHARED | row.defaults | row.settings))
        candidate.examples, candidate.images = examples, examples.images
        lesson = replace(candidate.lesson(fold.fitted), augment=wait_for_the_others, validation=fold.held, stop=stop)
        with torch.cuda.stream(torch.cuda.Stream(priority=-1)):
            record = fit(network := candidate.build(), lesson)
            answers = predict(network, test, np.arange(len(truth))).outputs.argmax(1)
        scores = dict(zip(examples.targets[0].classes, f1_score(truth, answers, average=None).round(3), strict=True))
        curve = [round(point["val_score"], 2) for point in record.curve[9::10]]
        print(
            f"{row.name}: {record.curve[-1]['epoch']:.0f} epochs, {(answers != truth).sum()} errors, "
            f"F1 {' '.join(f'{name} {score}' for name, score in scores.items())}; validation by 10 epochs {curve}",
            flush=True,
        )

    print(torch.cuda.get_device_name(), plan.describe())
    with ThreadPoolExecutor(len(rows)) as pool:
        for done in as_completed([pool.submit(train, row) for row in rows]):
            if error := done.exception():  # the other rows may be waiting for this one
                traceback.print_exception(error)
                os._exit(1)
    timer.cancel()


if __name__ == "__main__":
    main()
