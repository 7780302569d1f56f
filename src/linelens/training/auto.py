"""Trains the candidates that the settings leave open on the same folds, and picks the fastest that is no worse."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from linelens.core.console import say
from linelens.core.errors import SettingsError
from linelens.core.layout import aligned
from linelens.core.targets import has_nothing_to_name, score_slices
from linelens.networks.patches.body import SOURCES, sizes_at_hand
from linelens.networks.registry import family_of
from linelens.training.calibrating.latency import latency_ms
from linelens.training.calibrating.thresholds import calibrate
from linelens.training.choice import Errors, acceptable, errors
from linelens.training.fitting.candidate import Candidate
from linelens.training.fitting.defaults import candidate_for, steadied
from linelens.training.fitting.patches.candidate import PatchCandidate
from linelens.training.fitting.trial import Trial, run_trial
from linelens.training.planning.plan import Plan
from linelens.training.resolution import choose_resolution
from linelens.training.run import Run
from linelens.training.settings import Settings

LARGE_PIXELS = 2_000_000
"""From here on, a small defect may vanish from the patch model's input, so scouts are tried."""
Table = list[dict[str, Any]]


class Choice(NamedTuple):
    trial: Trial
    candidates: Table
    """Empty if there was only one."""
    resolutions: Table


def _variants(plan: Plan, settings: Settings, model: str) -> list[Candidate]:
    """A family as it is. Where most groups are videos or repeated shots, steadied too: held-out groups will decide."""
    own = structs.replace(settings, model=model)
    plain = candidate_for(plan, own)
    if settings.augment or settings.split == "frame" or not family_of(model).learns_whole_images:
        return [plain]
    dataset = plan.dataset
    scenes = len(np.unique(np.column_stack([dataset.groups, np.nan_to_num(dataset.labels)]), axis=0))
    return [candidate_for(plan, own, steadied(plan)), plain] if len(dataset) > 10 * scenes else [plain]


def _too_many_frames(plan: Plan, patches: Settings, run: Run) -> bool:
    """Whether merely looking at them would use up the time that a network needs to learn from them."""
    candidate = candidate_for(plan, patches)
    assert isinstance(candidate, PatchCandidate)
    return candidate.seconds_to_look > run.seconds_left / 10


def _field(plan: Plan, settings: Settings, run: Run) -> tuple[list[Candidate], list[Candidate], Table]:
    """The candidates that are always trained, the reference first; those that need spare time; and the resolutions."""
    targets = plan.dataset.targets
    if settings.model != "auto" or not settings.pretrained:
        return _variants(plan, settings, "compact" if settings.model == "auto" else settings.model), [], []
    values = not all(target.is_class for target in targets)
    patches = structs.replace(settings, model="patches", tune=settings.tune and not values)
    compact = _variants(plan, structs.replace(settings, weights=None), "compact")
    pretrained = _variants(plan, settings, SOURCES[sizes_at_hand(settings)[0]])[:1]
    # With good parts alone, only the memory can stop a defect. What else there is to name matters less, unless limited.
    only_good = compact[0].only_good
    labelled = not has_nothing_to_name(targets) and (not only_good or any(target.has_limit for target in targets))
    if labelled and not plan.dataset.is_still.all() and _too_many_frames(plan, patches, run):
        return compact, pretrained, []
    # A value shows in the whole scene, which crops cannot teach. The time goes to networks that see whole images.
    if values and not any(target.good for target in targets):
        return pretrained, compact, []
    reference, table = choose_resolution(plan, patches)
    needed: list[Candidate] = [reference] if reference else []
    if reference and not labelled:
        return needed, [], table
    if values:
        return pretrained + needed, compact, table
    if plan.crop_hw[0] * plan.crop_hw[1] >= LARGE_PIXELS and not settings.size:
        needed += _variants(plan, settings, "scouts")[:1]
    return (needed, compact, table) if needed else (compact, [], table)


def _proper_seconds(candidate: Candidate) -> float:
    """The time that it takes to train a candidate properly, if not for as long as it would like."""
    fewest = family_of(candidate.settings.model).steps[0]
    return candidate.seconds_for(min(candidate.steps, max(fewest, candidate.steps // 3)))


def _scheduled(needed: list[Candidate], spare: list[Candidate], run: Run) -> dict[Candidate, float]:
    """The candidates to train, each with its claim on the time."""
    if math.isinf(run.deadline):
        return dict.fromkeys(needed + spare, 1.0)
    needed = [candidate.within(run.seconds_left) for candidate in needed]
    if len(needed + spare) == 1:
        return {needed[0]: 1.0}
    # A slow candidate must not starve a quick one, which may well be the better.
    claims = {candidate: min(_proper_seconds(candidate), run.seconds_left / 2) + 1 for candidate in needed}
    # Only a large set can show that a faster candidate is no worse. On a small one it takes nothing from the others.
    small = needed[0].plan.cross_validated
    taken = sum(one.seconds_for(one.steps) + run.seconds_left / 3 if small else claim for one, claim in claims.items())
    for candidate in spare:
        if taken < run.seconds_left and taken + (seconds := _proper_seconds(candidate)) < run.seconds_left:
            claims[candidate], taken = seconds, taken + seconds
    return claims


def _fast_enough(candidates: list[Candidate], most: float | None) -> list[Candidate]:
    kept = []
    for candidate in candidates:
        if most and (latency := latency_ms(candidate)) > most:
            say(f"Leaving out {candidate.name}: it takes {latency:.3g} ms.")
        else:
            kept.append(candidate)
    return kept


def _errors(trial: Trial) -> list[Errors]:
    """With classes named as the shipped model would name them."""
    targets, outputs = trial.candidate.plan.dataset.targets, trial.answers.outputs
    calibration = calibrate(trial)
    for target, span in zip(targets, score_slices(targets), strict=True):
        if weights := calibration.thresholds.class_weights.get(target.name):
            outputs[:, span] = outputs[:, span] * calibration.gain[span] + np.log(weights)
    return errors(targets, outputs, trial.labels)


def _row(trial: Trial, measured: list[Errors], latency: float, chosen: bool) -> dict[str, Any]:
    candidate = trial.candidate
    row: dict[str, Any] = {"candidate": candidate.name}
    for target, error, unit in zip(candidate.plan.dataset.targets, measured, candidate.scale.deviations, strict=True):
        total = float(error.shares.sum())
        key, figure = ("balanced accuracy", 1 - total) if target.is_class else ("MAE", total * float(unit))
        row[f"{target.name} {key}"] = float(f"{figure:.4g}") if error.weights.any() else "not tested"
    return row | {"latency ms": float(f"{latency:.3g}"), "chosen": "yes" * chosen}


def _show(title: str, rows: Table) -> None:
    if rows:
        say("\n".join([title, *aligned([list(rows[0]), *([*map(str, row.values())] for row in rows)], "  ")]))


def choose(plan: Plan, settings: Settings, run: Run) -> Choice:
    needed, spare, resolutions = _field(plan, settings, run)
    _show("The patch model's memory alone, on held-out groups:", resolutions)
    needed, spare = (_fast_enough(candidates, settings.max_latency) for candidates in (needed, spare))
    if not needed + spare:
        raise SettingsError(
            f"Every candidate is over --max-latency {settings.max_latency:g}. Lower --size, or crop with --roi."
        )
    claims = _scheduled(*((needed, spare) if needed else (spare, [])), run)
    trials: list[Trial] = []
    for candidate, claim in list(claims.items()):
        # One more fit of the winner follows cross-validation; the longest so far may be that one.
        refit = max((trial.record.seconds for trial in trials), default=0) * plan.cross_validated
        trial = run_trial(candidate, run, (run.seconds_left - refit) * claim / sum(claims.values()))
        del claims[candidate]
        if not trials or not run.stop.is_set():
            trials.append(trial)
        if run.stop.is_set():
            break
    if len(trials) == 1:
        return Choice(trials[0], [], resolutions)
    measured, latencies = [_errors(trial) for trial in trials], [latency_ms(trial.candidate) for trial in trials]
    equals = acceptable(measured, plan.dataset.groups[trials[0].rows])
    # Two variants of one network take the same time, give or take noise, so the earlier one stands.
    best = next(place for place in equals if latencies[place] <= 1.3 * min(latencies[other] for other in equals))
    rows = [_row(*own, own[0] is trials[best]) for own in zip(trials, measured, latencies, strict=True)]
    _show("Candidates, on held-out groups:", rows)
    return Choice(trials[best], rows, resolutions)
