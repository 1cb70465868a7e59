"""Photos' file names: COCO's patterns, and the spellings that mean one path."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import quote, unquote

_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|webp|bmp|gif|tiff?|p[pgbn]m|hei[cf]|avif|jp2)$", re.I)
# COCO's ids have at most six digits, which tells its 2017 names from dates and barcodes.
_COCO_NAME = re.compile(r"COCO_[a-z]+\d{4}_(\d{12})(?:\.\w+)?|0{6}(\d{6})\.\w+", re.I)
_PLAIN_NUMBER = re.compile(r"0{6}(?<![^/\\]0{6})\d{6}\.\w+$")
_CAPTION_NUMBER = re.compile(r"(#[a-z]+)?#\d+$")
_COCO_FOLDER = re.compile(r"(train|val|test|unlabeled)(2014|2015|2017)")
_STRAY_BYTES = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
_ESCAPED = "file:"


def base_name(path: str) -> str:
    """The last part of a path or URL, with either kind of slash."""
    return path.rpartition("/")[2].rpartition("\\")[2]


def has_photo_suffix(name: str) -> bool:
    return _SUFFIX.search(name) is not None


def without_caption_number(name: str) -> str:
    """Flickr's token files call a photo's first caption `photo.jpg#0`."""
    return _CAPTION_NUMBER.sub("", name) if "#" in name else name


def is_photo_name(cell: str) -> bool:
    """Whether a table's cell names a photo, and is not a mere id."""
    name = without_caption_number(cell)
    return has_photo_suffix(name.removesuffix(".1")) or coco_id_of(name) is not None


def coco_id_of(file_name: str) -> int | None:
    """The number in a COCO file name."""
    match = _COCO_NAME.fullmatch(base_name(file_name))
    return int(match[1] or match[2]) if match else None


def is_plain_number(file_name: str | None) -> bool:
    """Whether a name has COCO's pattern of 2017, which any numbered photo may have by chance."""
    return _PLAIN_NUMBER.search(file_name or "") is not None


def are_namesakes(first: str, second: str, *, in_one_file: bool = False) -> bool:
    """Whether two names that give one COCO id are different photos, as their folders show."""
    if first == second or not (is_plain_number(first) and is_plain_number(second)):
        return False
    one, other = _COCO_FOLDER.search(first), _COCO_FOLDER.search(second)
    if one and other:  # COCO moved images between the years, but has each once in a year.
        return one[2] == other[2] and one[1] != other[1]
    if in_one_file:
        return caseless_stem(normal_path(first)) != caseless_stem(normal_path(second))
    return not (one or other or "coco" in (first + second).lower() or paths_match(first, second))


def paths_match(first: str, second: str) -> bool:
    """Whether one is the end of the other, in any spelling."""
    short, long = sorted((f"/{caseless_stem(normal_path(p))}" for p in (first, second)), key=len)
    return long.endswith(short)


def as_text(name: str) -> str:
    """A name from the file system, with the bytes that are not UTF-8 read as Latin-1."""
    return name if name.isascii() else name.translate(_STRAY_BYTES)


def escape_path(path: Path | str) -> str:
    """A path as valid Unicode, which `unescape_path` gives back exactly."""
    text = str(path)
    return text if as_text(text) == text else _ESCAPED + quote(text, errors="surrogateescape")


def unescape_path(text: str) -> str:
    if not text.startswith(_ESCAPED):
        return text
    return unquote(text.removeprefix(_ESCAPED), errors="surrogateescape")


def normal_path(name: str) -> str:
    """With forward slashes, in one Unicode form, and without empty, `.` and `..` parts."""
    name = unicodedata.normalize("NFC", as_text(name)).strip().replace("\\", "/")
    if "/" not in name:
        return name
    return "/".join(part for part in name.split("/") if part not in ("", ".", ".."))


def caseless_stem(path: str) -> str:
    return _SUFFIX.sub("", path).casefold()


SPELLINGS: tuple[Callable[[str], str], ...] = (str, str.casefold, caseless_stem)
"""From strict to loose: as written, in any case, and converted to another format."""


def tails(path: str) -> list[str]:
    """`a/b/c.jpg`, `b/c.jpg` and `c.jpg`."""
    found = [path]
    while "/" in found[-1]:
        found.append(found[-1].partition("/")[2])
    return found


class NameIndex[T]:
    """Finds items by file name. Two paths match if one is the end of the other."""

    def __init__(self, named: Iterable[tuple[str, T]]) -> None:
        self._named = [(normal_path(name), item) for name, item in named]
        self._tables: dict[tuple[object, bool], dict[str, list[T]]] = {}

    def find(self, name: str) -> list[T]:
        """The items that match by the longest path, and then by the strictest spelling."""
        path, *shorter = tails(normal_path(name))
        for spell in SPELLINGS:
            key = spell(path)
            if found := self._table(spell).get(key) or self._table(spell, ends=True).get(key):
                return found
        matches = (self._table(spell).get(spell(tail)) for tail in shorter for spell in SPELLINGS)
        return next(filter(None, matches), [])

    def _table(self, spell: Callable[[str], str], *, ends: bool = False) -> dict[str, list[T]]:
        """The items by whole path, or by each of its shorter ends. Made on first use."""
        if (spell, ends) not in self._tables:
            table = self._tables[spell, ends] = {}
            for path, item in self._named:
                for key in tails(spell(path))[1:] if ends else [spell(path)]:
                    table.setdefault(key, []).append(item)
        return self._tables[spell, ends]
