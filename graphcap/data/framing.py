"""Puts an image's boxes on its upright photo.

Some tools draw boxes on a photo's stored pixels, and others after turning it by its EXIF
orientation. The recorded size tells which where the turn is a quarter. Any other photo follows the
rest of its file, since one file comes from one tool.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from graphcap.data.merging import settle_sizes
from graphcap.formats.boxes import UNIT, Size, boxes_of, count_overruns, has_boxes, size_of
from graphcap.formats.orientation import turn_upright, upright_box
from graphcap.formats.records import VISUAL_GENOME, Context, ImageRecord, PhotoSize
from graphcap.runtime.errors import GraphcapError, some

_TOLERANCE = 0.02


class _Sighting(NamedTuple):
    """What one record and its photo say of each other.

    `size` is the recorded one, or else the photo's. `swapped` says whether the boxes fit only that
    size with its sides exchanged, or only as it is, and is None if they do not tell.
    """

    path: Path
    photo: PhotoSize
    size: Size
    is_recorded: bool
    swapped: bool | None
    overruns_photo: bool

    @staticmethod
    def of(record: ImageRecord, path: Path, photo: PhotoSize) -> "_Sighting":
        boxes, recorded = boxes_of(record), size_of(record)
        size = recorded or photo.upright
        fits, fits_swapped = (not count_overruns(boxes, s) for s in (size, size[::-1]))
        overruns = all(count_overruns(boxes, s) for s in (photo.upright, photo.upright[::-1]))
        swapped = None if fits == fits_swapped else fits_swapped
        return _Sighting(path, photo, size, recorded is not None, swapped, overruns)

    @property
    def keeps_shape(self) -> bool:
        return abs(_log_aspect(self.size) - _log_aspect(self.photo.upright)) < _TOLERANCE

    @property
    def is_crosswise(self) -> bool:
        """Whether the photo has the recorded shape only if it is turned by a quarter."""
        opposite = abs(_log_aspect(self.size) + _log_aspect(self.photo.upright)) < _TOLERANCE
        return opposite and not self.keeps_shape


class _Survey:
    """What all of one file's photos say of how it was made."""

    def __init__(self, sightings: list[_Sighting]) -> None:
        self.sightings = sightings
        turned = (s for s in sightings if s.is_recorded and (s.photo.is_sideways or s.is_crosswise))
        self._swaps = _verdict(sighting.swapped for sighting in turned)

    def is_swapped(self, sighting: _Sighting) -> bool:
        """Whether the boxes refer to the size with its sides exchanged."""
        return bool(self._swaps) if sighting.swapped is None else sighting.swapped

    def is_stored(self, sighting: _Sighting) -> bool | None:
        """Whether its size puts the boxes on the stored pixels, or None if it does not tell."""
        agreement = _log_aspect(sighting.size) * _log_aspect(sighting.photo.upright)
        tells = sighting.is_recorded or sighting.swapped is not None
        if not (sighting.photo.is_sideways and agreement and tells):
            return None
        return (agreement < 0) != self.is_swapped(sighting)

    @cached_property
    def uses_stored_pixels(self) -> bool | None:
        return _verdict(map(self.is_stored, self.sightings))

    @cached_property
    def has_one_photo_size(self) -> bool:
        """Whether images of several sizes have photos of one, as after resizing for a network."""
        photo, *others = {sighting.photo.upright for sighting in self.sightings}
        sizes = [s.size for s in self.sightings if s.size not in (photo, photo[::-1])]
        return not others and len(set(sizes)) > 1 and len(sizes) > len(self.sightings) / 2

    @cached_property
    def has_lost_shapes(self) -> bool:
        lost = [s for s in self.sightings if not (s.keeps_shape or s.is_crosswise)]
        return self.has_one_photo_size or len(lost) > len(self.sightings) / 10

    @cached_property
    def has_resized_photos(self) -> bool:
        overrun = sum(sighting.overruns_photo for sighting in self.sightings)
        return self.has_one_photo_size or overrun > len(self.sightings) / 4


class Framing:
    """`pictured` gives a file's records with their photos. Only a doubt makes it look at them."""

    def __init__(
        self, context: Context, pictured: Callable[[str], Iterable[tuple[ImageRecord, Path]]]
    ) -> None:
        self.context, self._pictured = context, pictured
        self._photo_sizes: dict[Path, PhotoSize | None] = {}
        self._surveys: dict[str, _Survey] = {}

    def settle(
        self, parts: Sequence[ImageRecord], origins: Sequence[str], path: Path | None
    ) -> Size:
        """Brings the boxes of an image's parts, from these files, to one upright size."""
        boxed = [
            (part, origin) for part, origin in zip(parts, origins, strict=True) if has_boxes(part)
        ]
        unsettled = [(part, origin) for part, origin in boxed if not part.is_upright]
        if not (path and unsettled and (photo := self._photo_size(path))):
            return settle_sizes(parts, None, self.context.tally)
        tells_size = True
        for part, origin in unsettled if self.context.box_frame else ():
            sighting = _Sighting.of(part, path, photo)
            if photo.orientation != 1:
                self._turn(part, sighting, origin)
            elif sighting.is_crosswise and part.source != VISUAL_GENOME:
                self._swap_or_refuse(part, sighting, origin)
            if part.source == VISUAL_GENOME and size_of(part) not in (None, photo.upright):
                tells_size &= not self._survey(origin).has_resized_photos
            if sighting.overruns_photo and not any(map(size_of, parts)):
                self._refuse_resized(sighting, origin)
        return settle_sizes(parts, photo.upright if tells_size else None, self.context.tally)

    def _photo_size(self, path: Path) -> PhotoSize | None:
        if path not in self._photo_sizes:
            self._photo_sizes[path] = self.context.photo_size(str(path))
        return self._photo_sizes[path]

    def _survey(self, origin: str) -> _Survey:
        if origin not in self._surveys:
            found = (
                (r, path, self._photo_size(path))
                for r, path in self._pictured(origin)
                if has_boxes(r)
            )
            self._surveys[origin] = _Survey([_Sighting.of(r, p, h) for r, p, h in found if h])
        return self._surveys[origin]

    def _turn(self, part: ImageRecord, sighting: _Sighting, origin: str) -> None:
        photo, frame = sighting.photo, self.context.box_frame
        is_stored = (
            self._is_stored(part, sighting, origin) if frame == "auto" else frame == "stored"
        )
        shape = photo.stored if is_stored else photo.upright
        if sighting.is_recorded:
            if photo.is_sideways and _log_aspect(sighting.size) * _log_aspect(shape) < 0:
                self._swap(part)
        elif is_stored and not (part.width and part.height):
            part.width, part.height = shape
        if is_stored:
            turn_upright(part, photo)
            self.context.tally["boxes turned: drawn on a photo's stored pixels"] += len(
                boxes_of(part)
            )

    def _is_stored(self, part: ImageRecord, sighting: _Sighting, origin: str) -> bool:
        survey = self._survey(origin)
        for verdict in (survey.is_stored(sighting), survey.uses_stored_pixels):
            if verdict is not None:
                return verdict
        if _turn_changes_nothing(part, sighting):
            return False
        raise GraphcapError(
            f"{origin}: {sighting.path} has the EXIF orientation {sighting.photo.orientation}, and "
            "nothing tells whether its boxes were drawn on the photo as viewers show it, or on its "
            "stored pixels. Prepare it with --set box_frame=upright or --set box_frame=stored, and "
            "check the store with `graphcap show`."
        )

    def _swap(self, part: ImageRecord) -> None:
        part.width, part.height = part.height, part.width
        self.context.tally["sizes replaced: width and height were swapped"] += 1

    def _swap_or_refuse(self, part: ImageRecord, sighting: _Sighting, origin: str) -> None:
        """For a photo that lies across its recorded size, with no orientation to say which way."""
        survey = self._survey(origin)
        if survey.has_lost_shapes:
            return
        if not survey.is_swapped(sighting):
            alike = (s for s in survey.sightings if s.is_crosswise and s.photo.orientation == 1)
            raise GraphcapError(
                f"{origin}: image {part.image_id} is recorded as {part.width:g} x {part.height:g}, "
                "but its photo is {} x {}, with no EXIF orientation. ".format(
                    *sighting.photo.upright
                )
                + "Turn the photo as it was annotated, correct the size, or take the photo out: "
                f"{some((s.path for s in alike), 3)}."
            )
        self._swap(part)

    def _refuse_resized(self, sighting: _Sighting, origin: str) -> None:
        if self._survey(origin).has_resized_photos:
            raise GraphcapError(
                f"{origin} records no size for {sighting.path}, and its boxes reach past that "
                "photo. Give the photos as they were annotated, or record their original sizes."
            )


def _log_aspect(size: Size) -> float:
    return math.log(size[0] / size[1])


def _verdict(votes: Iterable[bool | None]) -> bool | None:
    """What more than nine in ten of those that tell say."""
    counts = Counter(votes)
    return next((side for side in (True, False) if counts[side] > 9 * counts[not side]), None)


def _turn_changes_nothing(part: ImageRecord, sighting: _Sighting) -> bool:
    width, height = (part.width, part.height) if part.width and part.height else sighting.size
    boxes = [
        (x0 / width, y0 / height, x1 / width, y1 / height) for x0, y0, x1, y1 in boxes_of(part)
    ]
    moved = (math.dist(box, upright_box(box, UNIT, sighting.photo.orientation)) for box in boxes)
    return max(moved) < _TOLERANCE
