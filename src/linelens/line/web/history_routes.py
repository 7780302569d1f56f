"""Searching, counting and exporting the history. One filter serves them all."""

from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import Response
from pydantic import Field

from linelens.line.history import exports
from linelens.line.history.details import with_details
from linelens.line.history.search import MAX_ID, Search
from linelens.line.history.shifts import local_time, zone_name
from linelens.line.history.store import History, StorageError
from linelens.line.live import with_yield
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
    threshold: float


class AuditQuery(PeriodQuery):
    plc: bool = Field(False, description="Also list the PLC's changes of product.")
    limit: int = Field(200, ge=1, le=10_000)


def history_routes(history: History, shift_starts: tuple[str, ...]) -> APIRouter:
    router = APIRouter(prefix="/api", tags=["History"])

    @router.get("/results")
    def results(query: Annotated[ResultsQuery, Query()]) -> Response:
        """Stored results with an id above `after`, oldest first."""
        return as_json(Search(history, query.filter(), query.after).records(query.limit))

    @router.get("/results.csv", response_class=Response)
    def results_csv(query: Annotated[FilterQuery, Query()]) -> Response:
        """Every result that meets the filter, oldest first."""
        return as_download(exports.results_csv(history, query.filter()), "results.csv", "text/csv")

    @router.get("/search")
    def search(query: Annotated[SearchQuery, Query()]) -> Response:
        """Results with an id below `before`, newest first, with their pictures and labels."""
        found = Search(history, query.filter(), before=query.before)
        return as_json(with_details(history, found.records(query.limit, newest_first=True)))

    @router.get("/summary")
    def summary(query: Annotated[SummaryQuery, Query()]) -> Response:
        """Counts and yield, in all and by shift, and the Pareto of what stopped parts."""
        found, verdicts, defects = Search(history, query.filter()), Counter[str](), Counter[str]()
        for (verdict, defect), count in (counts := found.counts("verdict", "defect")).items():
            verdicts[verdict] += count
            if verdict in ("reject", "review"):
                defects[defect] += count
        shifts = [
            {"since": local_time(since), "until": local_time(until), **with_yield(of_shift)}
            for since, until, of_shift in islice(found.by_shift(shift_starts), query.shifts)
        ]
        pareto = [
            {"defect": defect, "reject": counts["reject", defect], "review": counts["review", defect]}
            for defect, _ in defects.most_common()
        ]
        return as_json({**with_yield(verdicts), "shifts": shifts, "pareto": pareto, "time_zone": zone_name()})

    @router.get("/what-if")
    def what_if(query: Annotated[WhatIfQuery, Query()]) -> Response:
        """What another threshold would have done to the newest results, up to about 100,000 of them."""
        return as_json(Search(history, query.filter()).what_if(query.score, query.threshold))

    @router.get("/log")
    def log(query: Annotated[AuditQuery, Query()]) -> Response:
        """Who swapped or adjusted a model, changed the product or labelled an image, newest first."""
        with suppress(StorageError):
            history.audit.write()
        return as_json(history.audit.read(*query.period(), query.limit, with_plc=query.plc))

    return router
