"""Tells a path from a graph that is written as text."""

import os


def is_path(value: object) -> bool:
    """Text that opens with a bracket and ends with one is a graph, unless a file has that name."""
    if isinstance(value, str) and value.strip()[:1] == "(" and value.rstrip(", \n")[-1] == ")":
        return os.path.exists(value)  # noqa: PTH110  (`Path` raises on long names.)
    return isinstance(value, str | os.PathLike)
