"""Writes config.md from the settings' fields and their docstrings: `make docs`."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from graphcap.captioning.config import CaptioningConfig, FusionConfig, Lesson, MixConfig
from graphcap.concepts.config import ConceptConfig
from graphcap.detection.config import DetectionConfig
from graphcap.parsing.config import ParsingConfig
from graphcap.preparation.config import PrepareConfig
from graphcap.relations.config import RelationConfig
from graphcap.runs.config import RunConfig
from graphcap.runtime.settings import Settings

PAGE = Path(__file__).with_name("config.md")
OPENING = """\
<!-- Written by `make docs` from the docstrings of the settings. -->
# Config keys

`--set KEY=VALUE` takes a TOML value, as in `--set 'nodes.inputs=["labels"]'`; a plain word needs no
quotes. A [preset](presets.md) changes the defaults below, and `--set` changes the preset.

A preset's `task` is `captioning`, `late-fusion`, `relations`, `concepts`, `detection` or `parsing`.
"""
SECTIONS: dict[type[Settings], tuple[str, str]] = {
    RunConfig: ("Training, for every task", ""),
    CaptioningConfig: (
        "Captioners",
        "`caption`, `detect`, `show` and `evaluate` also take the `search`, `pruning`, `detector`, "
        "`relations` and `concepts` keys. Any other `encoder.KEY` or `decoder.KEY` is an option "
        "of that [encoder](encoders.md) or [decoder](extending.md#a-decoder).",
    ),
    FusionConfig: ("Late fusion", "It has the `search` keys too. All others go to every member."),
    RelationConfig: ("Relation models", ""),
    ConceptConfig: ("Concept models", ""),
    DetectionConfig: ("Detectors", ""),
    ParsingConfig: ("Parsers", ""),
    PrepareConfig: ("prepare", ""),
}
OPTIONAL = {
    "mix": (MixConfig.model_construct(), "mix."),
    "lessons": (Lesson(), "lessons.NAME."),
}
"""The sections that have no default, with their keys' prefixes."""


def docstrings(kind: type) -> dict[str, str]:
    """The string after each field, in the class or the nearest of its bases that has one."""
    found = {}
    for base in reversed(kind.__mro__[: kind.__mro__.index(Settings)]):
        body = ast.parse(inspect.getsource(base)).body[0].body
        for field, after in pairwise(body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = " ".join(after.value.value.split())
    return found


def choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in choices(part)]


def rows(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any, list[Any], str]]:
    """Each key with its default, its choices and its docstring."""
    described = docstrings(type(settings))
    for name, field in type(settings).model_fields.items():
        if isinstance(value := getattr(settings, name, None), Settings):
            yield from rows(value, f"{prefix}{name}.")
        elif name != "task":
            yield prefix + name, value, choices(field.annotation), described.get(name, "")
            yield from (
                rows(OPTIONAL[name][0], prefix + OPTIONAL[name][1]) if name in OPTIONAL else ()
            )


def page() -> str:
    lines, training = [OPENING], {key for key, *_ in rows(RunConfig.model_construct())}
    for kind, (title, note) in SECTIONS.items():
        lines += [
            f"## {title}\n",
            *[f"{note}\n"] * bool(note),
            "| Key | Default | |\n|---|---|---|",
        ]
        for key, default, allowed, text in rows(kind.model_construct()):
            is_above = key.startswith("search.") if kind is FusionConfig else key in training
            if kind is RunConfig or not is_above:
                value = default if isinstance(default, str) else json.dumps(default)
                value = "" if default in (None, []) else f"`{value}`"
                listed = ", ".join(f"`{choice}`" for choice in allowed)
                text = ". ".join(filter(None, [listed, text.removesuffix(".")]))
                lines.append(f"| `{key}` | {value} | {text} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
