"""Reads the cards of earlier formats."""

from typing import Any

import msgspec
from msgspec.structs import replace

from linelens.runtime.card import Card
from linelens.runtime.checks import usual_checks


def from_format_1(fields: dict[str, Any]) -> Card:
    """Format 1 named no checks. Its `scores` end with the novelty and, from scouts, the places left unvisited."""
    card = msgspec.convert(fields, Card, str_keys=True)
    novelty = sum(target.width for target in card.targets)
    columns = {"camera": novelty} | ({"unvisited": novelty + 1} if card.overview_factor else {})
    return replace(card, checks=usual_checks(card.targets, "scores", columns))
