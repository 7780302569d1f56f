"""`compare`: train several models or settings on one split, then time them, and write a table and a page."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from linelens.core.console import say
from linelens.core.errors import LinelensError, SettingsError
from linelens.core.files import StrPath, check_output
from linelens.core.targets import can_pass
from linelens.experiments.comparison import ComparedRow, Comparison
from linelens.experiments.rows import Outcome, RowJob, run_row
from linelens.experiments.split import describe_split, shared_plan
from linelens.experiments.tables import BASELINES, PAPER_NOTES, Row, table_rows
from linelens.jobs import run_jobs
from linelens.runtime.model import load
from linelens.training.calibrating.latency import judging_ms
from linelens.training.fitting.defaults import candidate_for
from linelens.training.planning.plan import Plan
from linelens.training.settings import Settings, resolve_settings

_DATA_SETTINGS = ("targets", "group", "good", "limit", "all_good", "encoding", "bayer", "split", "folds")
_TIMING_S = 0.5


def compare(
    data: StrPath,
    out: StrPath,
    *,
    models: str | Sequence[str] = (),
    sweep: str | Sequence[str] = (),
    recipe: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> Comparison:
    """Train each of `models` at each point of `sweep`, and write `comparison.csv` and `comparison.html` to `out`.

    `settings` are those of `linelens.train`, for every row. `workers` rows train at once; by default one, on all the
    cores. Finished rows are kept in `out`, so the same call resumes. A row that fails shows its error.
    """
    shared = resolve_settings(config, recipe=recipe, **settings)
    models = [name.strip() for name in (models.split(",") if isinstance(models, str) else models) if name.strip()]
    # The pool's own settings are left out, so that a run resumes with other ones.
    splitting, source = msgspec.structs.replace(shared, threads=None, cluster=None), str(Path(data).absolute())
    plan = shared_plan.__wrapped__(source, splitting, "")
    rows = table_rows(plan.dataset.targets, models, [sweep] if isinstance(sweep, str) else sweep, shared.recipe)
    chosen, out = _chosen(shared, settings), Path(out).absolute()
    key = hashlib.sha256(plan.key.encode() + plan.audit.fingerprints.tobytes() + plan.audit.dataset.labels.tobytes())
    jobs = [
        RowJob(row.name, source, splitting, key.hexdigest(), out / "models", *_own(row, plan, chosen)) for row in rows
    ]

    outputs = [out / name for name in ("comparison.csv", "comparison.html", ".work/journal.jsonl")]
    csv_path, page_path, journal = (check_output(path, [plan.dataset.source]) for path in outputs)
    description, workers = describe_split(plan, shared), 1 if workers is None else workers
    say(f"Comparing {', '.join(row.name for row in rows)}.\n{description}")
    answers = list(run_jobs(run_row, jobs, journal=journal, workers=workers, cluster=cluster or shared.cluster))

    entries = [_compared(row, job, answer, plan) for row, job, answer in zip(rows, jobs, answers, strict=True)]
    notes = [description, *filter(None, [PAPER_NOTES.get(shared.recipe or "")])]
    comparison = Comparison(str(data), plan.dataset.targets, entries, chosen, notes)
    comparison.write_csv(csv_path)
    comparison.write_page(page_path)
    say(f"\nWrote {csv_path} and {page_path}.")
    return comparison


def _chosen(shared: Settings, given: dict[str, Any]) -> dict[str, Any]:
    """The settings that the user gave, by option or file, as against those that the recipe or the defaults did."""
    usual = msgspec.structs.asdict(resolve_settings(recipe=shared.recipe)) | {"recipe": None}
    values = msgspec.structs.asdict(shared).items()
    return {key: value for key, value in values if value != usual[key] or given.get(key) is not None}


def _own(row: Row, plan: Plan, chosen: dict[str, Any]) -> tuple[tuple[str, ...], Settings]:
    """A row's targets and settings, checked now and not after hours of other rows."""
    if fixed := set(row.settings) & set(_DATA_SETTINGS):
        raise SettingsError(f"--sweep cannot vary {fixed.pop()}: every row must have the same data and split.")
    targets, options = row.own(plan.dataset.targets), row.defaults | chosen | row.settings | {"cluster": None}
    settings = resolve_settings(**options | ({} if can_pass(targets) else {"max_escape": None}))
    if settings.model not in ("auto", *BASELINES):
        candidate_for(plan, settings)
    return tuple(target.name for target in targets), settings


def _compared(row: Row, job: RowJob, answer: Any, plan: Plan) -> ComparedRow:
    """Networks are timed here, one at a time, when no training competes for the cores."""
    if isinstance(answer, LinelensError):
        return ComparedRow(row, None, error=str(answer))
    outcome = msgspec.convert(answer, Outcome)
    if not job.model_file.exists():
        return ComparedRow(row, outcome)
    outcome.latency_ms = judging_ms(load(job.model_file, threads=1), plan.dataset, _TIMING_S)
    return ComparedRow(row, outcome, f"models/{job.model_file.name}")
