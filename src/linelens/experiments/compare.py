"""`compare`: train several models or settings on one split, then time them, and write a table and a page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from linelens.core.console import say
from linelens.core.errors import LinelensError, SettingsError
from linelens.core.files import StrPath, check_output
from linelens.core.targets import Target
from linelens.experiments.comparison import Comparison, Entry
from linelens.experiments.rows import Outcome, RowJob, run_row
from linelens.experiments.split import fix_split
from linelens.experiments.tables import BASELINES, PAPER_NOTES, Row, table_rows
from linelens.jobs import run_jobs
from linelens.runtime.model import load
from linelens.training.candidate import candidate_for
from linelens.training.latency import judging_ms
from linelens.training.plan import Plan, plan_run
from linelens.training.settings import Settings, resolve_settings

_DATA_SETTINGS = ("targets", "group", "good", "limit", "split", "folds")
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
    plan = plan_run(data, msgspec.structs.replace(shared, folds=1, max_escape=None))
    rows = table_rows(plan.dataset.targets, models, [sweep] if isinstance(sweep, str) else sweep, shared.recipe)
    chosen = _chosen(shared, settings)
    options = [_options(row, plan, chosen) for row in rows]

    out = Path(out).absolute()
    outputs = [out / name for name in ("comparison.csv", "comparison.html", ".work/split.csv")]
    csv_path, page_path, table = (check_output(path, [plan.dataset.source]) for path in outputs)
    split = fix_split(plan, shared, table)
    say(f"Comparing {', '.join(row.name for row in rows)}.\n{split.description}")
    jobs = [RowJob(row.name, table, split.key, out / "models", own) for row, own in zip(rows, options, strict=True)]
    journal, workers = table.with_name("journal.jsonl"), 1 if workers is None else workers
    answers = list(run_jobs(run_row, jobs, journal=journal, workers=workers, cluster=cluster or shared.cluster))

    entries = [_entry(row, job, answer, plan) for row, job, answer in zip(rows, jobs, answers, strict=True)]
    notes = [split.description, *filter(None, [PAPER_NOTES.get(shared.recipe or "")])]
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


def _options(row: Row, plan: Plan, chosen: dict[str, Any]) -> dict[str, Any]:
    """A row's arguments to `train`, checked now and not after hours of other rows."""
    if fixed := set(row.settings) & set(_DATA_SETTINGS):
        raise SettingsError(f"--sweep cannot vary {fixed.pop()}: every row must have the same data and split.")
    options = row.defaults | chosen | row.settings | _rules(row.own(plan.dataset.targets))
    for key in ("group", "cluster", *(() if options["good"] else ["max_escape"])):
        options.pop(key, None)
    settings = resolve_settings(**options)
    if settings.model not in ("auto", *BASELINES):
        candidate_for(plan, settings)
    return options


def _rules(targets: Sequence[Target]) -> dict[str, Any]:
    def end(limit: float | None) -> str:
        return "" if limit is None else str(limit)

    return {
        "targets": [f"{target.name}:{'class' if target.is_class else 'value'}" for target in targets],
        "good": [f"{target.name}={name}" for target in targets for name in target.good],
        "limit": [f"{target.name}={end(target.low)}:{end(target.high)}" for target in targets if target.has_limit],
        "folds": 1,
    }


def _entry(row: Row, job: RowJob, answer: Any, plan: Plan) -> Entry:
    """Networks are timed here, one at a time, when no training competes for the cores."""
    if isinstance(answer, LinelensError):
        return Entry(row, None, error=str(answer))
    outcome = msgspec.convert(answer, Outcome)
    if not job.model_file.exists():
        return Entry(row, outcome)
    outcome.latency_ms = judging_ms(load(job.model_file, threads=1), plan.dataset, _TIMING_S)
    return Entry(row, outcome, f"models/{job.model_file.name}")
