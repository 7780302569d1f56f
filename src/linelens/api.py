"""The library's verbs. They import what they need when called, so `import linelens` stays light."""

import math
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from linelens.core.console import say
from linelens.core.errors import SettingsError, needs_extra
from linelens.core.files import StrPath, check_output, replacing

if TYPE_CHECKING:
    from linelens.data.audit import Audit
    from linelens.evaluation.scoring import Evaluation
    from linelens.runtime.model import Model

DEFAULT_MINUTES = 10.0
TRAINING_SHARE = 0.88
"""Of the time budget. The rest is for calibration, export and the report."""


def train(
    data: StrPath | Sequence[StrPath],
    out: StrPath = "part.onnx",
    *,
    config: StrPath | None = None,
    report: bool = True,
    **options: Any,
) -> "Model":
    """Train on one or several folders or tables, write the model to `out` with a report beside it, and return it.

    `options` are the fields of `linelens.training.settings.Settings`, and override those of the TOML file `config`.
    Ctrl-C exports the best model so far. A killed run resumes when it is started again.
    """
    started = time.monotonic()
    with needs_extra("train"):
        import torch
        from msgspec.structs import replace

        from linelens.data.describe import describe
        from linelens.evaluation.evaluate import evaluate_model
        from linelens.evaluation.report import write_report
        from linelens.experiments.auto import choose
        from linelens.runtime.model import Model
        from linelens.runtime.model_file import seal
        from linelens.training.balance import settle_balance
        from linelens.training.candidate import candidate_for
        from linelens.training.devices import pick_device
        from linelens.training.held_out import held_out_evaluation
        from linelens.training.latency import latency_ms
        from linelens.training.plan import plan_run
        from linelens.training.progress import stop_on_interrupt
        from linelens.training.settings import resolve_settings
        from linelens.training.shipping import ship
        from linelens.training.trial import Run, final_network, run_trial

    # Check.
    settings = resolve_settings(config, **options)
    pick_device(settings.device)
    if settings.threads:
        torch.set_num_threads(settings.threads)
    plan = plan_run(data, settings)
    everything = plan.audit.dataset
    inputs = {
        everything.source,
        *plan.sources,
        *everything.files,
        *filter(None, [*everything.masks, config, settings.weights]),
    }
    out = check_output(out, inputs)
    page = check_output(out.with_name(f"{out.stem}.report.html"), inputs) if report else None
    say("\n".join([describe(everything), plan.audit.summary(), plan.describe()]))

    # Fit.
    minutes = settings.minutes or (math.inf if settings.steps or settings.epochs else DEFAULT_MINUTES)
    with stop_on_interrupt() as stop:
        run = Run(out.with_name(f".{out.name}.resume"), started + 60 * minutes * TRAINING_SHARE, stop)
        candidates: list[dict[str, Any]] = []
        first = candidate_for(plan, settings, model="compact" if settings.model == "auto" else settings.model)
        search = settle_balance(first, run, run.seconds_left / 2)
        if settings.model == "auto":
            trial, candidates = choose(plan, replace(settings, balance=first.settings.balance), run)
        else:
            if settings.max_latency and (latency := latency_ms(first)) > settings.max_latency:
                raise SettingsError(
                    f"{first.name} takes {latency:.3g} ms, over --max-latency {settings.max_latency:g}."
                )
            trial = run_trial(first, run, run.seconds_left)
        network = final_network(trial, run)
        if stop.is_set():
            say("Stopped early. Exporting the best model so far; press Ctrl-C again to give up.")

        # Calibrate and export.
        shipment = ship(trial, network)
        model = Model(seal(shipment.graph, shipment.card), threads=settings.threads)

        # Evaluate.
        if plan.test:
            evaluation = evaluate_model(model, plan.test, basis=plan.test_basis)
        else:
            evaluation = held_out_evaluation(trial, shipment, chosen=bool(candidates or search))
        results: dict[str, Any] = {"evaluation": evaluation.as_dict(), "curves": trial.record.curve, "search": search}
        results |= {"candidates": candidates, "seconds": time.monotonic() - started, "interrupted": stop.is_set()}
        sealed = seal(shipment.graph, replace(shipment.card, results=results))
        with replacing(out) as partial:
            partial.write_bytes(sealed)
    shutil.rmtree(run.workspace, ignore_errors=True)

    # Report.
    model = Model(sealed, str(out), threads=settings.threads)
    say(evaluation.summary())
    if page:
        write_report(page, model, evaluation, curves=trial.record.curve, candidates=candidates, search=search)
    say(f"Wrote {out}" + (f" and {page}." if page else "."))
    return model


def evaluate(
    model: "Model | StrPath",
    data: StrPath,
    *,
    against: "Model | StrPath | None" = None,
    good: str | Sequence[str] = (),
    all_good: bool = False,
    group: str | None = None,
    encoding: str | None = None,
) -> "Evaluation":
    """Score a model on a labelled folder or table: on its test split, if it has one.

    With `against`, also compare its verdicts with that older model's, on the images that neither was trained on.
    """
    from linelens.evaluation.evaluate import evaluate_path
    from linelens.runtime.model import Model, load

    def loaded(one: "Model | StrPath") -> Model:
        return one if isinstance(one, Model) else load(one)

    old = None if against is None else loaded(against)
    return evaluate_path(loaded(model), data, group, against=old, good=good, all_good=all_good, encoding=encoding)


def adjust(
    model: "Model | StrPath",
    out: StrPath,
    *,
    note: str,
    max_false_reject: float | None = None,
    max_escape: float | None = None,
    limit: str | Sequence[str] = (),
    allow: str | Sequence[str] = (),
    mm_per_pixel: float | None = None,
    data: StrPath | None = None,
    good: str | Sequence[str] = (),
    all_good: bool = False,
    group: str | None = None,
    encoding: str | None = None,
) -> "Model":
    """Write a copy of a model file with other thresholds, limits or rules to `out`, print the cost, and return it."""
    from linelens.evaluation.adjust import Wishes, adjust_file
    from linelens.runtime.model import Model

    limits, rules = ((given,) if isinstance(given, str) else tuple(given) for given in (limit, allow))
    wishes = Wishes(max_false_reject, max_escape, limits, rules, mm_per_pixel)
    path = model.name if isinstance(model, Model) else model
    done = adjust_file(path, out, note, wishes, data, good=good, all_good=all_good, group=group, encoding=encoding)
    say(f"{done.cost}\nWrote {out}.")
    return done.model


def check(
    data: StrPath,
    *,
    targets: str | list[str] | None = None,
    group: str | None = None,
    good: str | Sequence[str] = (),
    all_good: bool = False,
    encoding: str | None = None,
    bayer: str | None = None,
) -> "Audit":
    """Audit a dataset: unreadable files, sizes, duplicates, copies across splits and conflicting labels."""
    from linelens.data.audit import audit
    from linelens.data.read import read_dataset

    dataset = read_dataset(Path(data), targets=targets, group=group, good=good, all_good=all_good, encoding=encoding)
    return audit(dataset, bayer)


def compare(data: StrPath, out: StrPath, **options: Any) -> Any:
    """Train several models or settings on one split, and write a table and a page to the folder `out`."""
    with needs_extra("train"):
        from linelens.experiments.compare import compare

    return compare(data, out, **options)
