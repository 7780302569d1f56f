"""`train`, from the data to the model file and its report."""

import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from msgspec import structs

from linelens.core.console import say
from linelens.core.errors import SettingsError
from linelens.core.files import StrPath, check_output, replacing
from linelens.data.describe import describe
from linelens.data.from_folders import NoLabelsError
from linelens.evaluation.report import write_report
from linelens.evaluation.scoring import Evaluation
from linelens.networks.registry import family_of
from linelens.runtime.model import Model, load
from linelens.runtime.model_file import seal
from linelens.training.auto import choose
from linelens.training.calibrating.shipping import ship
from linelens.training.fitting.balance import settle_balance
from linelens.training.fitting.defaults import candidate_for
from linelens.training.fitting.devices import pick_device, reuse_memory
from linelens.training.fitting.trial import final_network
from linelens.training.planning.earlier import inherited_settings, with_earlier_rules
from linelens.training.planning.plan import Plan, plan_run
from linelens.training.progress import stop_on_interrupt
from linelens.training.run import Run
from linelens.training.settings import Settings, resolve_settings

DEFAULT_MINUTES = 10.0
TRAINING_SHARE = 0.85
"""Of the time budget. The rest is for calibration, export and the report."""


class Trained(NamedTuple):
    model: Model
    evaluation: Evaluation


def check_settings(settings: Settings) -> None:
    """Refuse what would fail later, or be ignored."""
    pick_device(settings.device)
    whole_images = settings.model != "auto" and family_of(settings.model).learns_whole_images
    if settings.augment == "weld-paper" and not whole_images:
        raise SettingsError("The weld paper's augmentation is for whole-image networks. Name one with --model.")
    if settings.weights and not (settings.pretrained and family_of(settings.model).takes_weights):
        why = "pretrained is false" if not settings.pretrained else f"{settings.model} is trained from scratch"
        raise SettingsError(f"--weights would not be used, since {why}.")


def train_planned(plan: Plan, settings: Settings, out: Path, started: float) -> Trained:
    """Write the model to `out`. The time budget runs from `started`, on the clock of `time.monotonic`."""
    if settings.threads:
        torch.set_num_threads(settings.threads)
    reuse_memory()
    minutes = settings.minutes or (math.inf if settings.steps or settings.epochs else DEFAULT_MINUTES)
    with stop_on_interrupt() as stop:
        run = Run(out.with_name(f".{out.name}.resume"), started + 60 * minutes * TRAINING_SHARE, stop)
        searcher = structs.replace(settings, model="compact") if settings.model == "auto" else settings
        balance, search = settle_balance(candidate_for(plan, searcher), run, run.seconds_left / 2)
        trial, candidates, resolutions = choose(plan, structs.replace(settings, balance=balance), run)
        network = final_network(trial, run)
        if stop.is_set():
            say("Stopped early. Exporting the best model so far; press Ctrl-C again to give up.")
        interrupted = stop.is_set()
        graph, card, evaluation, notes = ship(trial, network, chosen=bool(candidates or resolutions or search))
        evaluation = replace(evaluation, card=card)
        results: dict[str, Any] = {"evaluation": evaluation.as_dict(), "curves": trial.record.curve, "search": search}
        results |= notes | {"candidates": candidates, "resolutions": resolutions, "interrupted": interrupted}
        results |= {"seconds": time.monotonic() - started, "timed": math.isfinite(minutes)}
        sealed = seal(graph, structs.replace(card, results=results))
        if interrupted and out.exists():
            say(f"{out} stays as it is, since this run did not finish.")
            out = out.with_name(f"{out.stem}.stopped{out.suffix}")
        with replacing(out) as partial:
            partial.write_bytes(sealed)
    if interrupted:
        say("Run the same command again to go on from here.")
    else:
        shutil.rmtree(run.workspace, ignore_errors=True)
    return Trained(Model(sealed, str(out), threads=settings.threads), evaluation)


def train(
    data: StrPath | Sequence[StrPath],
    out: StrPath,
    config: StrPath | None,
    start_from: StrPath | None,
    report: bool,
    options: dict[str, Any],
) -> Model:
    started = time.monotonic()
    earlier = load(start_from, threads=1).card if start_from else None
    settings = resolve_settings(config, **options)
    if earlier:
        model_named = options.get("model") or (None if settings.model == "auto" else settings.model)
        settings = resolve_settings(config, inherited_settings(earlier, model_named, settings.roi), **options)
        settings = with_earlier_rules(settings, earlier)
        if settings.balance == "pso":
            raise SettingsError("--balance pso would not keep the split of --from. Leave it out, or give a number.")
    check_settings(settings)
    try:
        plan = plan_run(data, settings, earlier)
    except NoLabelsError:
        # Only loose images are still taken for good parts. A folder that was added since may hold defects.
        if not (earlier and earlier.settings.get("all_good")):
            raise
        settings = structs.replace(settings, all_good=True)
        plan = plan_run(data, settings, earlier)
    everything = plan.audit.dataset
    given = [*everything.masks, config, settings.weights, settings.ignore]
    inputs = {everything.source, *plan.sources, *everything.files, *filter(None, given)}
    out = check_output(out, inputs)
    if report:
        check_output(_page(out), inputs)
    say("\n".join([describe(everything), plan.audit.summary(), plan.describe()]))

    model, evaluation = train_planned(plan, settings, out, started)
    say(evaluation.summary())
    page, results = _page(Path(model.name)), model.card.results
    if report:
        tables = {"curves": results["curves"], "candidates": results["candidates"] or results["resolutions"]}
        write_report(page, model, evaluation, **tables, search=results["search"])
    say(f"Wrote {model.name}" + (f" and {page}." if report else "."))
    return model


def _page(model_file: Path) -> Path:
    return model_file.with_name(f"{model_file.stem}.report.html")
