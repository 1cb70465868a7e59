"""The names behind a graph's label indices."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

UNKNOWN = "<unknown>"
"""Stands for every name that a vocabulary lacks."""

UNLABELLED = "<region>"
"""The label of a box that came without one."""


@dataclass(frozen=True, repr=False)
class Labels:
    """Names for `label`, `edge_type` and `attribute_type`.

    `original` is set on a graph in edge-as-node form, and holds the names it was made from.
    """

    objects: tuple[str, ...] = ()
    predicates: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    original: "Labels | None" = None

    @classmethod
    def union(cls, many: Iterable["Labels"]) -> "Labels":
        many = list(many)
        return cls(
            distinct(name for labels in many for name in labels.objects),
            distinct(name for labels in many for name in labels.predicates),
            distinct(name for labels in many for name in labels.attributes),
        )

    def __repr__(self) -> str:
        return f"Labels({len(self.objects)} objects, {len(self.predicates)} predicates)"

    def __deepcopy__(self, memo: object) -> "Labels":
        return self


def clean_name(name: str) -> str:
    """Labels are compared in lower case, in one Unicode form, and with single spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\0", "").lower().split())


def numbered(names: Sequence[str]) -> list[str]:
    """With a number after each name that repeats."""
    return [
        f"{name} {names[: place + 1].count(name)}" if names.count(name) > 1 else name
        for place, name in enumerate(names)
    ]


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


@lru_cache(maxsize=32)
def translation(source: tuple[str, ...], target: tuple[str, ...]) -> list[int]:
    """For each name of `source`, its index in `target`: else that of `UNKNOWN`, else -1."""
    indices = {name: index for index, name in enumerate(target)}
    fallback = indices.get(UNKNOWN, -1)
    return [indices.get(name, fallback) for name in source]
