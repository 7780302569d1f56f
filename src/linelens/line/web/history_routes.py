"""Searching, counting and exporting the history. One filter serves them all."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from fastapi.responses import Response
from pydantic import BeforeValidator, Field

from linelens.line.history import exports
from linelens.line.history.corrections import with_point
from linelens.line.history.details import with_details
from linelens.line.history.rows import STOPPED
from linelens.line.history.search import MAX_ID, Search
from linelens.line.history.shifts import local_time, zone_name
from linelens.line.history.store import StorageError
from linelens.line.live import with_yield
from linelens.line.monitor import Monitor
from linelens.line.web.filters import checked, counted
from linelens.line.web.queries import FilterQuery, IdBound, PeriodQuery
from linelens.line.web.responses import as_download, as_json


class ResultsQuery(FilterQuery):
    after: IdBound = 0
    limit: int = Field(1000, ge=1, le=10_000)


class SearchQuery(FilterQuery):
    before: IdBound = MAX_ID
    limit: int = Field(50, ge=1, le=200)


class SummaryQuery(FilterQuery):
    shifts: int = Field(21, ge=0, le=1200, description="How many of the newest shifts to list.")


class WhatIfQuery(FilterQuery):
    score: Literal["risk", "anomaly"]
    threshold: Annotated[float, BeforeValidator(with_point)]


class AuditQuery(PeriodQuery):
    plc: bool = Field(False, description="Also list the PLC's changes of product.")
    limit: int = Field(200, ge=1, le=10_000)


def history_routes(monitor: Monitor) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["History"])
    history, shift_starts = monitor.history, monitor.config.history.shifts

    @router.get("/results")
    def results(query: Annotated[ResultsQuery, Query()]) -> Response:
        """Stored results with an id above `after`, oldest first."""
        return as_json(Search(history, checked(monitor, query.filter()), query.after).records(query.limit))

    @router.get("/results.csv", response_class=Response)
    def results_csv(query: Annotated[FilterQuery, Query()]) -> Response:
        """Every result that meets the filter, oldest first."""
        wanted = checked(monitor, query.filter())
        return as_download(exports.results_csv(history, wanted), "results.csv", "text/csv")

    @router.get("/search")
    def search(query: Annotated[SearchQuery, Query()]) -> Response:
        """Results with an id below `before`, newest first, with their pictures and labels."""
        found = Search(history, checked(monitor, query.filter()), before=query.before)
        return as_json(with_details(history, found.records(query.limit, newest_first=True)))

    @router.get("/summary")
    def summary(query: Annotated[SummaryQuery, Query()]) -> Response:
        """Counts and yield, in all and by shift, and the Pareto of what stopped parts. `unit` says what is counted."""
        unit, found = counted(monitor, checked(monitor, query.filter()))
        verdicts, defects = Counter[str](), Counter[str]()
        for (verdict, defect), count in (counts := found.counts("verdict", "defect")).items():
            verdicts[verdict] += count
            if verdict in STOPPED:
                defects[defect] += count

        def figures(of_verdicts: Mapping[str, int]) -> dict[str, Any]:
            return with_yield(of_verdicts) | ({"yield": None} if unit == "events" else {})

        shifts = [
            {"since": local_time(since), "until": local_time(until), **figures(of_shift)}
            for since, until, of_shift in islice(found.by_shift(shift_starts), query.shifts)
        ]
        pareto = [
            {"defect": defect, **{verdict: counts[verdict, defect] for verdict in STOPPED}}
            for defect, _ in defects.most_common()
        ]
        return as_json(
            {"unit": unit, **figures(verdicts), "shifts": shifts, "pareto": pareto, "time_zone": zone_name()}
        )

    @router.get("/what-if")
    def what_if(query: Annotated[WhatIfQuery, Query()]) -> Response:
        """What another threshold would have done to the newest results, up to about 100,000 of them."""
        _, found = counted(monitor, checked(monitor, query.filter()))
        return as_json(found.what_if(query.score, query.threshold))

    @router.get("/log")
    def log(query: Annotated[AuditQuery, Query()]) -> Response:
        """Who swapped or adjusted a model, changed the product or labelled an image, newest first."""
        with suppress(StorageError):
            history.audit.write()
        return as_json(history.audit.read(*query.period(), query.limit, with_plc=query.plc))

    return router
