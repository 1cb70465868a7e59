"""The names that a user gives systems in tables and figures."""

from collections.abc import Mapping, Sequence

from graphcap.runtime.errors import GraphcapError, unknown_name

Names = Mapping[str, str] | Sequence[str]
"""By system, its name in print. Or `SYSTEM=NAME` strings, as `--name` takes them."""


def chosen_titles(names: Names, systems: Sequence[str]) -> dict[str, str]:
    """What the user calls some of the systems."""
    if not isinstance(names, Mapping):
        names = dict(_split(text, systems) for text in ([names] if type(names) is str else names))
    for system, title in names.items():
        if system not in systems:
            raise unknown_name("system", system, systems)
        if not title.strip():
            raise GraphcapError(f"--name gives {system} no name. Write --name '{system}=NAME'.")
    titles = [names.get(system, system) for system in systems]
    if repeated := [title for title in names.values() if titles.count(title) > 1]:
        raise GraphcapError(f"Two systems are named '{repeated[0]}'. Give each its own --name.")
    return dict(names)


def _split(text: str, systems: Sequence[str]) -> tuple[str, str]:
    """A system's own name may hold a `=` too, as `gat[heads=4]` does."""
    known = [system for system in systems if text.startswith(f"{system}=")]
    system = max(known, key=len, default=text.rpartition("=")[0] or text)
    return system, text[len(system) + 1 :]
