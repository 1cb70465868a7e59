"""Decides which records are one photo, and looks images up by that rule.

Two records are one photo if they have one explicit COCO id, or else one file name, by the longest
path that both give. An id means something only inside its own file, so ids link only a file that
has no names. Where that does not decide, the error shows both candidates.
"""

from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from graphcap.formats.file_names import (
    NameIndex,
    are_namesakes,
    base_name,
    caseless_stem,
    coco_id_of,
    has_photo_suffix,
    is_plain_number,
)
from graphcap.formats.records import PHOTO, ImageId, ImageRecord, as_id
from graphcap.runtime.errors import GraphcapError

LAST_COCO_ID = 581_929
_ID_RANK = 2


class Identity(Struct, gc=False):
    """How one file refers to an image. `origin` names that file."""

    source: str
    image_id: ImageId
    coco_id: int | None
    file_name: str | None
    origin: str

    @staticmethod
    def of(record: ImageRecord, origin: str) -> "Identity":
        return Identity(record.source, record.image_id, record.coco_id, record.file_name, origin)

    @property
    def is_bare(self) -> bool:
        return self.coco_id is None and not self.file_name

    def __str__(self) -> str:
        name = self.file_name if self.file_name != self.image_id else None
        return f"image {self.image_id}{f' ({name})' if name else ''} of {self.origin}"


def undecided(subject: object, candidates: Iterable[object], cure: str) -> GraphcapError:
    first, second, *_ = candidates
    return GraphcapError(f"{subject} could be {first} or {second}. {cure}")


def disown_namesakes(identities: Sequence[Identity]) -> None:
    """Where `left/000000000001.jpg` meets a `right/` one, such names give no COCO id."""
    numbered = [known for known in identities if is_plain_number(known.file_name)]
    first: dict[tuple[str | None, int | None], Identity] = {}
    origins = set()
    for known in sorted(numbered, key=lambda known: -len(known.file_name or "")):
        for scope in (known.origin, None):  # Its own file, and then all.
            other = first.setdefault((scope, known.coco_id), known)
            names = str(known.file_name), str(other.file_name)
            if are_namesakes(*names, in_one_file=known.origin == other.origin):
                origins |= {known.origin, other.origin}
    for known in numbered:
        if known.origin in origins:
            known.source, known.coco_id = PHOTO, None


def are_consecutive(ids: Iterable[ImageId]) -> bool:
    """Whether these ids were counted off. COCO uses under a third of the numbers in its range."""
    numbers = {image_id for image_id in ids if isinstance(image_id, int)}
    return len(numbers) >= 8 and len(numbers) > 0.75 * (max(numbers) - min(numbers) + 1)


def may_be_coco_ids(ids: Iterable[ImageId], coco_ids: Iterable[ImageId]) -> bool:
    return not are_consecutive(ids) or are_consecutive(coco_ids)


def shapes_differ(first: float, second: float) -> bool:
    """Whether two aspect ratios are not one photo's, be it resized, turned or made square."""
    ratios = sorted(max(aspect, 1 / aspect) if aspect else 1 for aspect in (first, second))
    return ratios[0] > 1 and ratios[1] > 1.05 * ratios[0]


def _stem_as_id(file_name: str) -> ImageId:
    return as_id(caseless_stem(base_name(file_name)))


class Reading[K: Hashable](NamedTuple):
    """One way to read a file's ids: each id's images, and how many images it could have named.

    Of two readings that find as many ids, that of the higher `rank` is taken.
    """

    kind: str
    images: dict[ImageId, list[K]]
    size: int
    rank: int


class Catalog[K: Hashable]:
    """Looks up images, each known under a key by one or more identities."""

    def __init__(self, images: Mapping[K, Sequence[Identity]]) -> None:
        self.images = images

    def _entries(self) -> Iterable[tuple[K, Identity]]:
        return ((key, known) for key, identities in self.images.items() for known in identities)

    @cached_property
    def by_coco_id(self) -> dict[int, K]:
        return {known.coco_id: key for key, known in self._entries() if known.coco_id is not None}

    @cached_property
    def _by_bare_id(self) -> dict[ImageId, K]:
        images = self.images.items()
        return {ids[0].image_id: key for key, ids in images if all(i.is_bare for i in ids)}

    @cached_property
    def _by_name(self) -> NameIndex[K]:
        # A COCO name is found by its id, and indexing all of COCO's would only cost time.
        return NameIndex(
            (known.file_name, key)
            for key, known in self._entries()
            if known.file_name and (known.coco_id is None or coco_id_of(known.file_name) is None)
        )

    def candidates(self, name: str | None, coco_id: int | None = None) -> list[K]:
        """The images that this name and COCO id may mean."""
        if coco_id is not None and coco_id in self.by_coco_id:
            return [self.by_coco_id[coco_id]]
        keys = list(dict.fromkeys(self._by_name.find(name))) if name else []
        if coco_id is not None:
            keys = [key for key in keys if all(known.coco_id is None for known in self.images[key])]
        bare_id = _stem_as_id(name or "") if coco_id is None else coco_id
        return keys or ([self._by_bare_id[bare_id]] if bare_id in self._by_bare_id else [])

    def find(self, name: str | None, coco_id: int | None, origin: object) -> K | None:
        """The image that `origin` means by this name and COCO id, if it is here."""
        keys = self.candidates(name, coco_id)
        if len(keys) > 1:
            raise self._undecided(f"{origin}: {name}", keys, "Write the folder in its name.")
        return keys[0] if keys else None

    def match(self, others: Sequence[Identity]) -> list[K | None]:
        """The key here of each image of another file. Ids count where either side has no name."""
        keys = [self.find(other.file_name, other.coco_id, other.origin) for other in others]
        unfound = [other for other, key in zip(others, keys, strict=True) if key is None]
        if not unfound:
            return keys
        by_id = self.resolve([other.image_id for other in unfound], unfound[0].origin)
        for place, other in enumerate(others):
            if keys[place] is None and (key := by_id.get(other.image_id)) is not None:
                keys[place] = key if other.is_bare or self.images[key][0].is_bare else None
        return keys

    def resolve(
        self, ids: Collection[ImageId], origin: object, *, near: Container[str] | None = None
    ) -> dict[ImageId, K]:
        """The images that one file's ids or file names mean. Those that are absent are left out.

        Args:
            ids: Ids or file names as written, since zeros in front mark a file's stem.
            origin: The file, for messages.
            near: For a list, which may hold stems as well as ids: the files that lie beside it.
        """
        found: dict[ImageId, K] = {}
        for name in (text for text in ids if isinstance(text, str) and not text.isdecimal()):
            is_name = has_photo_suffix(name) or "COCO_" in name
            if is_name and (key := self.find(name, coco_id_of(name), origin)) is not None:
                found[name] = key
        if rest := [image_id for image_id in ids if image_id not in found]:
            reading = self.best_reading(rest, origin, near=near)
            found |= {image_id: keys[0] for image_id, keys in reading.images.items()}
        return found

    def best_reading(
        self, ids: Collection[ImageId], origin: object, *, near: Container[str] | None = None
    ) -> Reading[K]:
        """All of a file's ids are of one kind. This is the kind under which most are found."""

        def merit(reading: Reading[K]) -> tuple[int, int, bool]:
            is_clear = all(len(keys) == 1 for keys in reading.images.values())
            return len(reading.images), reading.rank, is_clear

        best, *others = sorted(self._readings(ids, near), key=merit, reverse=True)
        *_, is_clear = highest = merit(best)
        rivals = [reading for reading in others if merit(reading) == highest]
        for image_id, keys in best.images.items() if rivals or not is_clear else ():
            meant = keys + [key for rival in rivals for key in rival.images.get(image_id, ())]
            if others_meant := [key for key in meant if key != keys[0]]:
                cure = "Give each image's file name, with its folder and suffix, and not its id."
                raise self._undecided(f"{origin}: {image_id}", [keys[0], *others_meant], cure)
        return best

    def _readings(self, ids: Collection[ImageId], near: Container[str] | None) -> list[Reading[K]]:
        written: dict[ImageId, list[ImageId]] = {}
        for text in ids:
            written.setdefault(as_id(text), []).append(text)

        def reading(kind: str, pairs: Sequence[tuple[ImageId, K]], rank: int) -> Reading[K]:
            table: dict[ImageId, list[K]] = {}
            for image_id, key in dict.fromkeys(pairs):
                table.setdefault(image_id, []).append(key)
            images = {text: keys for n, keys in table.items() for text in written.get(n, ())}
            return Reading(kind, images, len(table), rank)

        coco = {t: [key] for n, key in self.by_coco_id.items() for t in written.get(n, ())}
        own: dict[str, list[tuple[ImageId, K]]] = {}
        stems: list[tuple[ImageId, K]] = []
        for key, known in self._entries():
            if known.image_id != known.coco_id:
                own.setdefault(known.origin, []).append((known.image_id, key))
            if known.coco_id is None and known.file_name:
                stems.append((_stem_as_id(known.file_name), key))
        beside = {origin: pairs for origin, pairs in own.items() if origin in (near or ())}
        files = list((beside or own).values())
        together = reading("own", [pair for pairs in files for pair in pairs], _ID_RANK)
        can_compete = len(stems) + together.size >= len(coco)  # Names are slow to look up.
        named = {t: keys for t in ids if can_compete and (keys := self.candidates(str(t)))}
        is_padded = any(str(as_id(text)) != str(text).strip() for text in named)
        # Zeros in front mark a stem. Otherwise only a list is as likely to hold stems as ids.
        name_rank = _ID_RANK + 1 if is_padded else _ID_RANK - 1 if near is None else _ID_RANK
        readings = [
            Reading("coco", coco, len(self.by_coco_id), _ID_RANK),
            together,
            *(reading("own", pairs, _ID_RANK) for pairs in files if len(files) > 1),
            Reading("name", named, len(self.images), name_rank),
            reading("name", stems, 0),
        ]
        mixed = together.images | coco if together.images else {}
        if len(mixed) == len(ids):  # COCO's images among one's own.
            readings.append(Reading("own", mixed, len(self.images), 0))
        return readings

    def _undecided(self, subject: str, keys: list[K], cure: str) -> GraphcapError:
        return undecided(subject, (self.images[key][0] for key in keys), cure)
