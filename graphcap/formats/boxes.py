"""The size that a record's boxes refer to, and files whose boxes are fractions of it."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from graphcap.formats.records import NO_BOX, Box, ImageRecord
from graphcap.formats.source import Source

Size = tuple[float, float]

UNIT: Size = (1, 1)
"""The size of an image whose boxes are fractions, and whose pixels are unknown."""
GUESSED_SIZES = "sizes guessed from the boxes: unknown, or too small for them"

_OVERRUN = 1.1
_IMAGES_TO_DECIDE = 256


def size_of(record: ImageRecord) -> Size | None:
    """Its size in pixels, if that is known."""
    size = record.width, record.height
    return size if all(size) and size != UNIT else None


def boxes_of(*records: ImageRecord) -> list[Box]:
    return [item.box for record in records for item in record.objects or () if item.box != NO_BOX]


def has_boxes(record: ImageRecord) -> bool:
    return any(item.box != NO_BOX for item in record.objects or ())


def extent(boxes: list[Box]) -> Size:
    """The smallest size that holds the boxes."""
    return max([1, *(box[2] for box in boxes)]), max([1, *(box[3] for box in boxes)])


def count_overruns(boxes: list[Box], size: Size) -> int:
    """How many boxes end well outside an image of this size."""
    right, bottom = size[0] * _OVERRUN, size[1] * _OVERRUN
    return len([box for box in boxes if box[2] > right or box[3] > bottom])


def believable_size(boxes: list[Box], recorded: Size | None, tally: Counter[str]) -> Size:
    """The recorded size if the boxes fit it, else with its sides swapped, else their extent."""

    def fits(size: Size) -> bool:
        return count_overruns(boxes, size) <= max(1, len(boxes) // 5)

    if recorded and fits(recorded):
        return recorded
    if recorded and fits(recorded[::-1]):
        tally["sizes replaced: width and height were swapped"] += 1
        return recorded[::-1]
    tally[GUESSED_SIZES] += 1
    return extent(boxes)


def rescale(record: ImageRecord, old: Size, new: Size) -> None:
    across, down = new[0] / old[0], new[1] / old[1]
    for item in record.objects or ():
        x0, y0, x1, y1 = item.box
        item.box = x0 * across, y0 * down, x1 * across, y1 * down
    record.width, record.height = new


def in_pixels(
    records: Iterator[ImageRecord], source: Source, tally: Counter[str]
) -> Iterator[ImageRecord]:
    """A file's records, with their boxes scaled to pixels if all of the file's are in 0..1.

    The first images with boxes decide. A file that has both kinds is refused.
    """
    head: list[ImageRecord] = []
    images = 0
    for record in records:
        if not (head or has_boxes(record)):
            yield record
            continue
        head.append(record)
        images += has_boxes(record)
        if images == _IMAGES_TO_DECIDE or _has_pixels(record):
            break
    if not head or _has_pixels(head[-1]):
        yield from _without_fractions(chain(head, records), source)
        return
    boxes = boxes_of(*head)
    if count_overruns(boxes, UNIT) > len(boxes) / 10:
        raise source.error(
            "its boxes are in 0..1, but many end outside the image, so they are not in this "
            "format's layout. Convert them from centres or corners to that."
        )
    for record in chain(head, records):
        if _has_pixels(record):
            raise _mixed(source, next(r for r in head if has_boxes(r)))
        if has_boxes(record):
            tally["boxes scaled: given in 0..1"] += len(boxes_of(record))
            rescale(record, UNIT, size_of(record) or UNIT)
        yield record


def _has_pixels(record: ImageRecord) -> bool:
    """A corner in 0..1 plus a width in 0..1 stays under 2."""
    return any(max(item.box) >= 2 for item in record.objects or ())


def _without_fractions(records: Iterator[ImageRecord], source: Source) -> Iterator[ImageRecord]:
    """One speck in an image's corner may be true. Several, in images with nothing else, are not."""
    specks = 0
    for record in records:
        if record.objects and not _has_pixels(record) and (record.width, record.height) != UNIT:
            specks += sum(x1 > x0 and (x1 % 1 or y1 % 1) > 0 for x0, _, x1, y1 in boxes_of(record))
            if specks > 1:
                raise _mixed(source, record)
        yield record


def _mixed(source: Source, record: ImageRecord) -> Exception:
    return source.error(
        f"image {record.image_id} has its boxes in 0..1, and other images have theirs in pixels. "
        "Multiply its boxes by its width and height, or give each kind a file of its own."
    )
