"""The record of a run's training images."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import msgspec
import numpy as np
from msgspec import Struct

from graphcap.data.identity import (
    shapes_differ,
)
from graphcap.data.store import Store
from graphcap.formats.file_names import base_name
from graphcap.formats.records import VISUAL_GENOME, ImageId
from graphcap.runs.folder import TRAINED_ON_FILE
from graphcap.runtime.outputs import write_json

_LONG_NUMBER = re.compile(r"[1-9]\d{6}|(?=[a-f]*\d)[\da-f]{12}")


class Traits(Struct, array_like=True, frozen=True, gc=False):
    """An image without a COCO id, and what tells it from another of its name. 0 is unknown."""

    image_id: ImageId
    file_name: str | None
    aspect: float = 0
    captions_hash: int = 0
    photo_bytes: int = 0

    def contradicts(self, other: "Traits") -> bool:
        """Only a name such as `IMG_0001.jpg`, or a bare id, can be two data sets' by chance."""
        if _LONG_NUMBER.search(base_name(self.file_name or "")) and other.file_name:
            return False
        if self.photo_bytes and self.photo_bytes == other.photo_bytes:
            return False
        if shapes_differ(self.aspect, other.aspect):
            return True
        if self.captions_hash and other.captions_hash:
            return self.captions_hash != other.captions_hash
        return bool(self.photo_bytes and other.photo_bytes)


class TrainedOn(Struct, kw_only=True, forbid_unknown_fields=True):
    """`unverified` are the "coco" ids of a format 1 run, which may be its data's own.

    It is not `complete` if the run began from one whose images are not known.
    """

    format_version: int = 2
    complete: bool = True
    coco: list[int] = []
    unverified: list[ImageId] = []
    genome: list[ImageId] = []
    others: list[Traits] = []


class _FormatOne(Struct, forbid_unknown_fields=True):
    coco: list[ImageId] = []
    photo: list[ImageId] = []
    genome: list[ImageId] = msgspec.field(default_factory=list, name=VISUAL_GENOME)


def write_trained_on(folder: Path, record: TrainedOn) -> None:
    write_json(folder / TRAINED_ON_FILE, msgspec.to_builtins(record))


def record_images(store: Store, indices: np.ndarray, init: Path | None = None) -> TrainedOn:
    """These images, and those of the run that this one starts from."""
    record = (read_trained_on(init) or TrainedOn(complete=False)) if init else TrainedOn()
    coco_ids = [store.coco_ids[index] for index in indices.tolist()]
    record.coco = sorted({*record.coco, *(n for n in coco_ids if n is not None)})
    others = [index for index, coco_id in zip(indices, coco_ids, strict=True) if coco_id is None]
    record.others = list(dict.fromkeys(record.others + traits_of(store, others)))
    return record


def read_trained_on(folder: Path) -> TrainedOn | None:
    """None if the file is missing or damaged."""
    with suppress(OSError, ValueError, msgspec.DecodeError):
        values = msgspec.json.decode((folder / TRAINED_ON_FILE).read_bytes(), type=dict)
        if "format_version" in values:
            return msgspec.convert(values, TrainedOn)
        if values:
            old = msgspec.convert(values, _FormatOne)
            named = [Traits(name, str(name)) for name in old.photo]
            return TrainedOn(unverified=old.coco, genome=old.genome, others=named)
    return None


def traits_of(store: Store, indices: Sequence[int]) -> list[Traits]:
    widths, heights = store.column("width").tolist(), store.column("height").tolist()
    traits = []
    for index, captions in zip(indices, store.captions(indices), strict=True):
        image, photo = store.images[index], store.photos[index]
        aspect = round(widths[index] / heights[index], 3) if heights[index] else 0
        words = (" ".join(re.findall(r"\w+", caption.lower())) for caption in captions)
        captions_hash = min((crc32(text.encode()) for text in words), default=0)
        size = Path(photo).stat().st_size if photo and Path(photo).is_file() else 0
        traits.append(Traits(image.image_id, image.file_name, aspect, captions_hash, size))
    return traits
