"""One row of a comparison, as a job that any worker can run: train it, and score it on the test split."""

import re
import time
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from linelens.core.console import say
from linelens.core.errors import LinelensError
from linelens.core.files import check_output
from linelens.core.targets import Target
from linelens.data.pixels import load_pixels
from linelens.evaluation.charts import thinned
from linelens.evaluation.scores import Scores
from linelens.evaluation.scoring import Evaluation, score
from linelens.experiments.baselines import Baseline, feature_size
from linelens.experiments.split import row_plan, shared_plan
from linelens.experiments.tables import BASELINES
from linelens.jobs.journal import job_key
from linelens.runtime.card import Card
from linelens.runtime.timing import latencies_ms
from linelens.training.planning.plan import Plan
from linelens.training.settings import Settings
from linelens.training.train import check_settings, train_planned


class RowJob(msgspec.Struct, frozen=True):
    name: str
    data: str
    shared: Settings
    """They decide the split."""
    data_key: str
    """Changes whenever an image, a label or the split does."""
    folder: Path
    targets: tuple[str, ...]
    settings: Settings

    @property
    def plan(self) -> Plan:
        return row_plan(shared_plan(self.data, self.shared, self.data_key), self.targets, self.settings)

    @property
    def model_file(self) -> Path:
        """Named for its settings too, so that a later run with others leaves it alone."""
        return self.folder / f"{re.sub(r'[^A-Za-z0-9_.]+', '-', self.name)[:60]}-{job_key(run_row, self)[:8]}.onnx"


class Outcome(msgspec.Struct):
    scores: Scores
    all_images: Scores
    """With the test images that are copies of training images."""
    points: dict[str, tuple[list[float], list[float]]]
    """By value target: a sample of true values, and the predicted ones."""
    seconds: float
    settings: dict[str, Any]
    """As they were used, with the open choices filled in."""
    curves: list[dict[str, Any]] = []
    search: list[dict[str, Any]] = []
    latency_ms: float | None = None


def run_row(job: RowJob) -> Outcome | LinelensError:
    """An error is returned, not raised, so that the other rows go on."""
    say(f"\n== {job.name}")
    try:
        return _baseline(job) if job.settings.model in BASELINES else _network(job)
    except LinelensError as error:
        say(f"{job.name} failed: {error}")
        return error


def _network(job: RowJob) -> Outcome:
    # The pool has already shared out the cores. Leaving their number out of the job lets it change on a restart.
    settings = msgspec.structs.replace(job.settings, threads=job.settings.threads or torch.get_num_threads())
    check_settings(settings)
    model, evaluation = train_planned(job.plan, settings, check_output(job.model_file), time.monotonic())
    results = model.card.results
    if results["interrupted"]:
        raise KeyboardInterrupt
    outcome = _outcome(evaluation, results["seconds"], model.card.settings)
    outcome.curves, outcome.search = results["curves"], results["search"]
    return outcome


def _baseline(job: RowJob) -> Outcome:
    started, settings, plan = time.monotonic(), job.settings, job.plan
    fitted, test = plan.dataset.take(plan.folds[0].fitted), plan.test
    assert test
    view = msgspec.structs.replace(plan.view, size_hw=feature_size(settings.size or plan.crop_hw), channels=1)
    targets = tuple(Target(target.name, target.classes) for target in fitted.targets)
    baseline = Baseline(settings.model, targets, load_pixels(fitted, view), fitted.labels)
    seconds = time.monotonic() - started
    images = load_pixels(test, view)
    known = np.isin(plan.audit.fingerprints[plan.test_rows], plan.fingerprints)
    evaluation = score(
        Card(network=settings.model, targets=targets, view=view), test, baseline.judge(images), known=known
    )
    outcome = _outcome(evaluation, seconds, {"model": settings.model, "size": view.size_hw})
    outcome.latency_ms = float(np.median(latencies_ms(lambda: baseline.judge(images[:1]), 0.2)))
    return outcome


def _outcome(evaluation: Evaluation, seconds: float, settings: dict[str, Any]) -> Outcome:
    points = {}
    for column, target in enumerate(evaluation.images.targets):
        answers = evaluation.images.labelled(column)
        if answers.results and not target.is_class:
            some = thinned(len(answers.results))
            points[target.name] = answers.truth[some, column].tolist(), answers.predicted(column)[some].tolist()
    return Outcome(evaluation.scores, evaluation.all_images, points, seconds, settings)
