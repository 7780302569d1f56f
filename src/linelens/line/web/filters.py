"""What a filter means on this station: which names it may hold, and which of its results are counted."""

from dataclasses import replace

from linelens.core.errors import SettingsError, did_you_mean
from linelens.line.history.search import Filter, Search
from linelens.line.inspection import PART_KINDS
from linelens.line.monitor import Monitor

_UNITS = {"parts": PART_KINDS, "pictures": ("frame", "view"), "events": ("event",)}


def checked(monitor: Monitor, wanted: Filter) -> Filter:
    """Raises SettingsError for a product or camera that neither the station nor the history knows."""
    products = [product.name for product in monitor.station.products]
    for field, running in (("product", products), ("camera", list(monitor.cameras))):
        if (name := getattr(wanted, field)) and name not in running:
            stored = [each for (each,) in Search(monitor.history, Filter()).counts(field)]
            if name not in stored:
                known = sorted({*running, *stored} - {""})
                choices = f"The {field}s are: {', '.join(known)}." if known else f"No {field} here has a name."
                raise SettingsError(f"There is no {field} {name!r}.{did_you_mean(name, known)} {choices}")
    return wanted


def counted(monitor: Monitor, wanted: Filter) -> tuple[str, Search]:
    """One unit and its results, since a part must not count again for each picture. Parts go before pictures."""
    is_of_parts = monitor.config.has_plc and not (wanted.camera and len(monitor.cameras) > 1)
    allowed = wanted.kind or PART_KINDS + (() if is_of_parts else _UNITS["pictures"])
    for unit, kinds in _UNITS.items():
        if chosen := [kind for kind in kinds if kind in allowed]:
            found = unit, Search(monitor.history, replace(wanted, kind=chosen))
            if not found[1].is_empty():
                break
    return found
