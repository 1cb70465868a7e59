"""Moves boxes from a photo's stored pixels to the photo as its EXIF orientation turns it."""

from graphcap.formats.boxes import Size
from graphcap.formats.records import NO_BOX, Box, ImageRecord, PhotoSize


def upright_box(box: Box, size: Size, orientation: int) -> Box:
    """A box on stored pixels of this size, moved to the upright photo."""
    x0, y0, x1, y1 = box
    if orientation in (2, 3, 7, 8):
        x0, x1 = size[0] - x1, size[0] - x0
    if orientation in (3, 4, 6, 7):
        y0, y1 = size[1] - y1, size[1] - y0
    return (y0, x0, y1, x1) if orientation >= 5 else (x0, y0, x1, y1)


def turn_upright(record: ImageRecord, photo: PhotoSize) -> None:
    """Moves a record's boxes and size from the photo's stored pixels to the upright photo."""
    for item in record.objects or ():
        if item.box != NO_BOX:
            item.box = upright_box(item.box, (record.width, record.height), photo.orientation)
    if photo.is_sideways:
        record.width, record.height = record.height, record.width
