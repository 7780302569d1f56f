"""The names that `inspection` replaces."""

from linelens.line.inspection import PART_KINDS, Kind, provenance
from linelens.line.inspection import Inspection as Entry

__all__ = ["PART_KINDS", "Entry", "Kind", "provenance"]
