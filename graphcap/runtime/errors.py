"""The error that a user can cure."""

from collections.abc import Iterable
from difflib import get_close_matches


class GraphcapError(Exception):
    """A mistake in the input. The message names the file, the record and the cure."""


def unknown_name(kind: str, name: str, choices: Iterable[str]) -> GraphcapError:
    """An error that suggests the nearest choice, and lists them all when they are few."""
    choices = sorted(choices)
    message = f"Unknown {kind} '{name}'."
    if nearest := get_close_matches(name, choices, n=1, cutoff=0.5):
        message += f" Did you mean '{nearest[0]}'?"
    if len(choices) <= 24:
        message += f" The choices are: {', '.join(choices)}."
    return GraphcapError(message)


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
