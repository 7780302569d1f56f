"""`adjust`: a new model file with other thresholds, limits or rules, and what the change costs."""

import dataclasses
import getpass
import math
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from linelens.core.console import say
from linelens.core.errors import DataError, SettingsError
from linelens.core.files import StrPath, check_output, replacing
from linelens.core.layout import percent
from linelens.core.text import for_terminal
from linelens.data.rules import with_rules
from linelens.evaluation import wording
from linelens.evaluation.cost import cost_in_words
from linelens.evaluation.evaluate import evaluate_path
from linelens.evaluation.held_out import HeldOut, held_out_scores
from linelens.evaluation.operating import Moved, for_escapes, for_false_rejects
from linelens.evaluation.scores import Parts, Scores
from linelens.evaluation.scoring import Evaluation, count_verdicts
from linelens.runtime import model_file
from linelens.runtime.allowance import parse_allow, rescaled_allow
from linelens.runtime.card import FORMAT_VERSION, Card, Change
from linelens.runtime.checks import CHECKS, usual_checks
from linelens.runtime.model import Model


class Wishes(msgspec.Struct, frozen=True, omit_defaults=True):
    """The options of `adjust` that change a model."""

    max_false_reject: float | None = None
    max_escape: float | None = None
    limit: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    mm_per_pixel: float | None = None

    @property
    def move_thresholds(self) -> bool:
        return self.max_false_reject is not None or self.max_escape is not None


class Adjustment(NamedTuple):
    model: Model
    cost: str
    """For a terminal: what changed, and the escapes and false rejects before and after."""


def adjust_file(
    path: StrPath, out: StrPath, note: str, wishes: Wishes, data: StrPath | None = None, **reading: Any
) -> Adjustment:
    """`reading` are the keywords of `evaluate_path` that say how to read `data`."""
    if not note.strip():
        raise SettingsError("--note is empty. Say why the model is changed: the new file keeps it.")
    if wishes == Wishes():
        raise SettingsError(
            "Nothing to change. Give --max-false-reject, --max-escape, --limit, --allow or --mm-per-pixel."
        )
    if data is None and any(reading.values()):
        raise SettingsError("--good, --all-good, --group and --encoding say how to read --data, which is not given.")
    stored = model_file.read_bytes(Path(path))
    old = Model(stored, str(path))
    card = _with_rules(old, wishes)
    before = evaluate_path(old, data, **reading) if data else None
    for remark in before.notes if before else ():
        say(remark)
    out = check_output(out, [path, *([data, *before.dataset.files] if data and before else [])])
    if data and before:
        _require_new_parts(before)
        if wishes.move_thresholds or not card.held_out:
            card = replace(card, held_out=held_out_scores(old.card, _without_paths(before, data)))
    card, threshold = _with_rates(card, wishes)
    graph = model_file.graph_of(stored)
    if threshold != 1:
        graph = model_file.with_anomaly_threshold(graph, threshold)

    if data and before:
        after = evaluate_path(Model(model_file.seal(graph, card)), data, **reading)
        was, now, figures = before.scores.parts, after.scores.parts, _without_paths(after, data).as_dict()
    else:
        was, (now, figures) = _replayed(old.card)[0], _replayed(card)
    if now:
        figures["warnings"][:0] = _warnings(wishes, now)
    settings = msgspec.to_builtins(wishes) | ({"data": Path(data).resolve().name} if data else {})
    time = datetime.now().astimezone().isoformat(timespec="seconds")
    change = Change(time, _user(), for_terminal(note), old.checksum, settings)
    card = replace(card, results=_results(old.card, figures), changes=(*card.changes, change))
    sealed = model_file.seal(graph, card)
    model = Model(sealed, str(out))
    with replacing(out) as partial:
        partial.write_bytes(sealed)
    return Adjustment(model, cost_in_words(old.card, card, threshold, was, now, figures))


def _without_paths(evaluation: Evaluation, data: StrPath) -> Evaluation:
    """A model file travels, and tells nothing of the PC that it was made on."""
    basis = evaluation.basis.removesuffix(str(data)) + Path(data).resolve().name
    return dataclasses.replace(evaluation, basis=basis, notes=())


def _warnings(wishes: Wishes, now: Parts) -> Iterator[str]:
    if wishes.max_false_reject and _stopped_share(now) > 1.5 * wishes.max_false_reject:
        yield (
            f"{percent(_stopped_share(now), 1)} of the good parts are still stopped. --max-false-reject does not move "
            "limits or the check for a failed camera, and does not loosen a threshold for a few odd images."
        )
    if wishes.move_thresholds:
        yield "These parts also set the new thresholds, so the figures may flatter them."


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, ImportError, OSError):  # an account without a name, as in a container
        return "unknown"


def _require_new_parts(evaluation: Evaluation) -> None:
    if evaluation.scores.faults:
        first = next(result for result in evaluation.images.results if result.verdict == "fault")
        raise DataError(f"{first.file} cannot be judged: {first.reason.rstrip('.')}. Replace it, or remove it.")
    if evaluation.trained_on and evaluation.all_images is evaluation.scores:
        raise DataError(
            f"The model was trained on every image of {evaluation.basis}, so they cannot show what a change costs. "
            "Name new images, or leave out --data to use the scores in the model file."
        )


def _with_rules(old: Model, wishes: Wishes) -> Card:
    card, scale = old.card, wishes.mm_per_pixel
    if scale is not None and not 0 < scale < math.inf:
        raise SettingsError(f"--mm-per-pixel {scale:g} must be a number above 0.")
    if wishes.allow and "anomaly_map" not in old.graph.places:
        raise SettingsError(
            f"The maps of {old.name} are too rough to count or measure findings. Train a default model."
        )
    targets = with_rules(card.targets, (), wishes.limit)
    checked = {check.target for check in card.checks}
    added = [check for check in usual_checks(targets, card.checks[0].output, {}) if check.target not in checked]
    checks = sorted([*card.checks, *added], key=lambda check: list(CHECKS).index(check.name))
    allow = rescaled_allow(card, scale)
    for label, own in parse_allow(wishes.allow, targets).items():
        allow[label] = allow.get(label, {}) | own
    scale = scale or card.mm_per_pixel
    return replace(card, format=FORMAT_VERSION, targets=targets, checks=tuple(checks), allow=allow, mm_per_pixel=scale)


def _with_rates(card: Card, wishes: Wishes) -> Moved:
    eased = Moved(card, 1.0) if wishes.max_false_reject is None else for_false_rejects(card, wishes.max_false_reject)
    if wishes.max_escape is None:
        return eased
    strict = for_escapes(eased.card, wishes.max_escape)
    if wishes.max_false_reject is not None:
        allowed, needed = (_stopped_share(count_verdicts(HeldOut.of(m.card).answers(m.card))) for m in (eased, strict))
        if needed > max(allowed, wishes.max_false_reject):
            raise SettingsError(
                f"This model cannot meet both rates: --max-escape {wishes.max_escape:g} stops {percent(needed, 1)} of "
                "the good parts. Allow more of one, or train with more images."
            )
    return Moved(strict.card, eased.anomaly_threshold * strict.anomaly_threshold)


def _stopped_share(parts: Parts) -> float:
    return (parts.false_rejects.rate or 0.0) + (parts.good_sent_to_review.rate or 0.0)


def _replayed(card: Card) -> tuple[Parts | None, dict[str, Any]]:
    """The verdicts of the held-out parts under this card, and the same as `Evaluation.as_dict` lays them out."""
    if not card.held_out:
        return None, {}
    held = HeldOut.of(card)
    parts = count_verdicts(held.answers(card))
    scores = Scores(int(held.frames.sum()), 0, {}, int((held.frames > 1).sum()), {}, parts)
    basis = f"the scores that the file keeps, from {card.held_out['basis'] or 'held-out parts'}"
    words = {"basis": basis, "conclusion": wording.verdicts_in_words(card, parts), "warnings": []}
    return parts, words | msgspec.to_builtins(scores)


def _results(old: Card, figures: dict[str, Any]) -> dict[str, Any]:
    """What was measured under the old rules no longer describes the file, and moves to `as_trained`."""
    stale = {key: old.results[key] for key in ("evaluation", "agreement") if key in old.results}
    kept = {key: value for key, value in old.results.items() if key not in stale}
    return {"as_trained": stale} | kept | ({"evaluation": figures} if figures else {})
