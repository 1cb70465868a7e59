"""Finds photos, and loads any of them as upright RGB."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from graphcap.errors import GraphcapError
from graphcap.formats.records import base_name, coco_id_of
from graphcap.limits import MAX_PHOTO_PIXELS
from graphcap.threads import ahead

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff"}
# Pillow cannot read these. They count as photos so that they are named, not passed over.
SUFFIXES |= {".heic", ".heif"}

BATCH_SIZE, _PIXELS_PER_BATCH, _DECODING_THREADS = 16, 50_000_000, 8

Photo = str | Path | Image.Image
Loaded = Image.Image | GraphcapError
"""A photo, or why it cannot be read."""


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def photos_in(folder: Path) -> list[Path]:
    """The photos in a folder and those below it, in name order. Hidden files are left out."""
    found, visited = [], set()
    for place, folders, names in os.walk(folder, followlinks=True):
        visited.add(Path(place).resolve())
        folders[:] = [
            name
            for name in sorted(folders)
            if not name.startswith(".") and Path(place, name).resolve() not in visited
        ]
        paths = (Path(place, name) for name in names if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in SUFFIXES]
    if not found:
        raise GraphcapError(f"{folder} is not a folder with photos in it. Check the path.")
    return sorted(found)


class PhotoFinder:
    """Matches the file names in annotations to the photos under a folder."""

    def __init__(self, folder: Path | None = None) -> None:
        self.paths = photos_in(folder.resolve()) if folder else []
        self._named: dict[str | int, list[Path]] = {}
        for path in self.paths:
            for key in self._keys(path.name):
                self._named.setdefault(key, []).append(path)

    @staticmethod
    def _keys(name: str) -> list[str | int]:
        """Its name, then its name as it may be after a conversion, then its COCO id."""
        coco_id = coco_id_of(name)
        stem = f"{name.rpartition('.')[0] or name}.*".lower()
        return [name, stem] if coco_id is None else [name, stem, coco_id]

    def find(self, name: str) -> Path | None:
        matches = (self._named.get(key) for key in self._keys(base_name(name)))
        paths = next(filter(None, matches), [])
        if len(paths) > 1:
            paths = [path for path in paths if path.as_posix().endswith(f"/{name}")] or paths
            if len({path.stat().st_size for path in paths}) > 1:
                raise GraphcapError(
                    f"{name} could be {paths[0]} or {paths[1]}. Give a folder with only one."
                )
        return paths[0] if paths else None

    def size(self, name: str) -> tuple[int, int] | None:
        """The upright size of the photo at this path or of this name, if it can be read."""
        path = Path(name) if Path(name).is_file() else self.find(name)
        try:
            return photo_size(path) if path else None
        except GraphcapError:
            return None


@contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image]:
    too_large = (
        f"{path} is over the limit of {MAX_PHOTO_PIXELS // 10**6} megapixels. Scale it down."
    )
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PHOTO_PIXELS:
                raise GraphcapError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise GraphcapError(too_large) from None
    except FileNotFoundError:
        raise GraphcapError(f"{path}: no such file. Check the path.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise GraphcapError(
            f"{path} cannot be read as a photo ({error}). Save it again as JPEG or PNG."
        ) from None


def photo_size(path: str | Path) -> tuple[int, int]:
    """Width and height once upright, from the header alone."""
    with _opened(path) as image:
        turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned and image.format != "TIFF" else image.size


def load_photo(photo: Photo) -> Image.Image:
    if isinstance(photo, Image.Image):
        return _upright_rgb(photo)
    with _opened(photo) as image:
        return _upright_rgb(image)


def load_batches(photos: Iterable[Photo], size: int = BATCH_SIZE) -> Iterator[list[Loaded]]:
    """Decodes ahead, in parallel. A batch ends early once its photos fill much memory."""

    def attempt(photo: Photo) -> Loaded:
        try:
            return photo if isinstance(photo, Image.Image) else load_photo(photo)
        except GraphcapError as error:
            return error

    # An open image reads its file lazily, which two threads must not do at once.
    photos = (load_photo(p) if isinstance(p, Image.Image) else p for p in photos)
    batch, pixels, threads = [], 0, min(os.cpu_count() or 1, _DECODING_THREADS)
    for photo in ahead(attempt, photos, threads, threads):
        batch.append(photo)
        pixels += photo.width * photo.height if isinstance(photo, Image.Image) else 0
        if len(batch) == size or pixels > _PIXELS_PER_BATCH:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch


def thumbnail(photo: Photo, side: int) -> Image.Image:
    """The photo as a new image that is at most `side` pixels each way."""
    image = load_photo(photo)
    image.thumbnail((side, side))
    return image


def _upright_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them.
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
