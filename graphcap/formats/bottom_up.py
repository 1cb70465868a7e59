"""Anderson et al.'s bottom-up region features: TSV shards, or folders with a file per image."""

from base64 import b64decode
from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np

from graphcap.formats.records import BARE, Context, ImageRecord, Object
from graphcap.formats.source import Input, Source
from graphcap.graph.labels import UNLABELLED
from graphcap.runtime.errors import GraphcapError


def read_bottom_up_tsv(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """Rows of image_id, image_w, image_h, num_boxes, boxes and features, the last two base64."""
    source = Source.of(path)
    for number, line in source.lines():
        image_id, *fields = (field.strip('" ') for field in line.split("\t"))
        if number == 1 and image_id == "image_id":
            continue
        try:
            width, height, count, *encoded = fields
            boxes, features = (
                np.frombuffer(b64decode(text, validate=True), "<f4").reshape(int(count), -1)
                for text in encoded
            )
            record = _record(image_id, boxes, features)
            record.width, record.height = float(width), float(height)
        except ValueError as error:
            raise source.error(
                f"line {number} (image {image_id[:40]}) does not decode: {error}. "
                "Remove that line, or download the file again."
            ) from None
        yield record.checked(source)


def read_bottom_up_folder(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """`NAME_att/<id>.npz` with `NAME_box/<id>.npy`. Give the `_att` folder."""
    folder = Source.of(path).path.resolve()
    box_folder = folder.with_name(folder.name.removesuffix("_att") + "_box")
    for file in sorted(folder.glob("[!.]*.npz")):
        box_file = box_folder / f"{file.stem}.npy"
        if not box_file.exists():
            raise GraphcapError(f"{file} has no boxes. Put them at {box_file}.")
        try:
            record = _record(file.stem, np.load(box_file), _features(file))
        except (ValueError, KeyError, EOFError, BadZipFile, ZlibError) as error:
            raise GraphcapError(
                f"{file} or its boxes do not decode: {error}. Download them again."
            ) from None
        yield record.checked(file)


def _features(file: Path) -> np.ndarray:
    with np.load(file) as arrays:
        return arrays["z" if "z" in arrays else "feat"]


def _record(name: str, boxes: np.ndarray, features: np.ndarray) -> ImageRecord:
    if features.ndim != 2 or boxes.shape != (len(features), 4):
        raise ValueError(f"boxes of shape {boxes.shape} with features of shape {features.shape}")
    if not (np.abs(features) <= np.finfo(np.float16).max).all():
        raise ValueError("its features are not finite in float16")
    if not name.isdecimal():
        raise ValueError("its image id is not a whole number")
    objects = [Object(UNLABELLED, tuple(box)) for box in boxes.tolist()]
    return ImageRecord(BARE, int(name), objects=objects, features=features)
