"""The parameters that routes share. A route refuses a parameter that it does not know."""

import math
from datetime import datetime
from typing import Annotated, Self

from fastapi import Path, Request
from pydantic import BaseModel, ConfigDict, Field, model_validator

from linelens.line.history.search import MAX_ID, Filter
from linelens.line.inspection import Kind
from linelens.runtime.result import Verdict

ResultId = Annotated[int, Path(ge=0, le=MAX_ID)]
IdBound = Annotated[int, Field(ge=0, le=MAX_ID)]
Text = Annotated[str, Field(max_length=200)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class PictureQuery(Strict):
    heat: bool = False
    side: int = Field(1280, ge=32, le=4096, description="The longest side, in pixels.")


class ChangeQuery(Strict):
    who: Text = Field("", description="A name for the log.")

    def actor(self, request: Request) -> str:
        """The name is the user's own word. The address is not."""
        address = request.client.host if request.client else "?"
        return f"{self.who.strip()} ({address})" if self.who.strip() else address


class PeriodQuery(Strict):
    since: datetime | None = Field(None, description="Included. Without an offset, in the line PC's time zone.")
    until: datetime | None = Field(None, description="Not included.")

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        since, until = self.period()
        if since > until:
            raise ValueError("the start is after the end")
        return self

    def period(self) -> tuple[float, float]:
        return _unix(self.since) if self.since else -math.inf, _unix(self.until) if self.until else math.inf


class FilterQuery(PeriodQuery):
    part_id: Text = ""
    product: Text = ""
    camera: Text = ""
    verdict: list[Verdict] = []
    kind: list[Kind] = []
    defect: str = Field("", description="A name from the Pareto.")

    def filter(self) -> Filter:
        return Filter(*self.period(), self.part_id, self.product, self.camera, self.verdict, self.kind, self.defect)


def _unix(moment: datetime) -> float:
    """Windows knows no local time before 1970 or after 3000."""
    return 0.0 if moment.year <= 1970 else math.inf if moment.year > 2999 else moment.timestamp()
