"""Measures and wraps text, in points."""

import warnings
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import regex
from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

_FAMILY = "DejaVu Sans"  # It comes with matplotlib, so figures are the same on every machine.


class Style(NamedTuple):
    size: float
    italic: bool = False
    bold: bool = False

    @property
    def leading(self) -> float:
        """The height of a line."""
        return 1.3 * self.size


class Line(NamedTuple):
    """`y` is the baseline's distance from the top of its block."""

    text: str
    style: Style
    y: float


class Block(NamedTuple):
    lines: tuple[Line, ...]
    width: float
    height: float


@cache
def _family_for(character: str) -> str:
    """The usual family, or else an installed one that has this character."""
    usual = font_manager.findfont(FontProperties(family=[_FAMILY], style="normal", weight=400))
    others = {
        (entry.name, entry.fname)
        for entry in font_manager.fontManager.ttflist
        if (entry.weight, entry.style) == (400, "normal") and "Last Resort" not in entry.name
    }
    for family, file in [(_FAMILY, usual), *sorted(others)]:
        if Path(file).exists() and font_manager.get_font(file).get_char_index(ord(character)):
            return family
    return _FAMILY


def font(text: str, style: Style) -> FontProperties:
    return FontProperties(
        family=list(dict.fromkeys([_FAMILY, *map(_family_for, text)])),
        style="oblique" if style.italic else "normal",
        weight="bold" if style.bold else "normal",
        stretch="normal",
        size=style.size,
    )


@lru_cache(maxsize=1 << 16)
def measure(text: str, style: Style) -> float:
    with warnings.catch_warnings(action="ignore"):  # Drawing tells of a missing glyph.
        width, *_ = text_to_path.get_text_width_height_descent(text, font(text, style), False)
    return 1.03 * width  # A screen's hinting widens text.


def _wrap(text: str, style: Style, width: float) -> list[str]:
    """Breaks between words, and within one only if it is wider than a line."""
    lines: list[str] = []
    for word in text.split():
        pieces = [word] if measure(word, style) <= width else regex.findall(r"\X", word)
        for place, piece in enumerate(pieces):
            longer = f"{lines[-1]}{'' if place else ' '}{piece}" if lines else ""
            if longer and measure(longer, style) <= width:
                lines[-1] = longer
            else:
                lines.append(piece)
    return lines


def typeset(*paragraphs: tuple[str, Style], width: float) -> Block:
    """The paragraphs below one another, wrapped to the width."""
    lines, height = [], 0.0
    for text, style in paragraphs:
        for line in (line for part in text.split("\n") for line in _wrap(part, style, width)):
            lines.append(Line(line, style, round(height + style.size, 1)))
            height += style.leading
    widest = max((measure(line.text, line.style) for line in lines), default=0)
    return Block(tuple(lines), widest, height)
