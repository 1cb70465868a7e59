"""Which of a table's columns holds what: by its usual name, or as the user says."""

import re
from collections.abc import Mapping, Sequence

from graphcap.runtime.errors import GraphcapError, some, unknown_name

ColumnNames = str | Mapping[str, str | int | Sequence[str | int]] | None
"""As in `image=photo,caption=3` or `{"image": "photo", "caption": ["first", "second"]}`."""

ROLES = ("image", "caption", "reference", "graph", "split")

# In lower case and without punctuation, the most telling first.
_USUAL = {
    "name": """filename imagefilename imagename imgname imagefile imagepath imgpath image img photo
        picture file filepath path name imageurl cocourl url""",
    "id": "imageid imgid photoid id key",
    "coco_id": "cocoid",
    "region": "regionid",
    "graph": "scenegraph graph",
    "split": "split subset set",
    "result": "prediction predictedcaption pred hypothesis hyp generatedcaption",
    "reference": "reference ref groundtruth gt",
    "caption": "caption text sentence comment description phrase captionstr raw candidate",
}
USUAL = {role: names.split() for role, names in _USUAL.items()}


def plain_name(name: str) -> str:
    """`Caption 2` and `captions` are both `caption`."""
    return re.sub(r"[\W_]", "", name.casefold()).rstrip("0123456789").removesuffix("s")


class Columns:
    """The columns that a user named. Each applies to the tables that have it."""

    def __init__(self, names: ColumnNames = None) -> None:
        if isinstance(names, str):
            pairs = [item.partition("=")[::2] for item in names.split(",") if item.strip()]
        else:
            listed = {k: [v] if isinstance(v, str | int) else v for k, v in (names or {}).items()}
            pairs = [(role, str(name)) for role in listed for name in listed[role]]
        self._named = [(role.strip(), name.strip()) for role, name in pairs]
        for role, _ in self._named:
            if role not in ROLES:
                raise unknown_name("role of a column", role, ROLES)
        self._unused = dict.fromkeys(self._named)

    def knows(self, name: str) -> bool:
        """Whether a cell reads as a column's name."""
        is_named = any(name.casefold() == own.casefold() for _, own in self._named)
        is_usual = any(plain_name(name) in usual for usual in USUAL.values())
        return (is_named and not name.isdecimal()) or is_usual

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether these are columns' names, and not ids such as `img1` and `img2`."""
        return len({plain_name(cell) for cell in cells if self.knows(cell)}) >= 2

    def named(self, role: str, header: Sequence[str]) -> list[str]:
        """The columns of a table that were named for this role, by name or by number from 1."""
        present = {str(number): name for number, name in enumerate(header, 1)}
        present |= {name.casefold(): name for name in header}
        found = [pair for pair in self._named if pair[0] == role and pair[1].casefold() in present]
        for pair in found:
            self._unused.pop(pair, None)
        return [present[name.casefold()] for _, name in found]

    def check_used(self) -> None:
        if self._unused:
            lacking = some(f"{role}={name}" for role, name in self._unused)
            raise GraphcapError(f"--columns has {lacking}, but no table has that column.")
