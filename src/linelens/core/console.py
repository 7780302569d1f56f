"""Progress and remarks, on stderr, so that stdout carries results alone."""

import sys

from linelens.core.text import for_terminal


def say(text: str) -> None:
    """Print `text` to stderr as plain text."""
    print("\n".join(for_terminal(line) for line in text.split("\n")), file=sys.stderr, flush=True)
