"""Lists photos, and loads any of them as upright RGB."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import ExifTags, Image, ImageOps

from graphcap.formats.records import PhotoSize
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.limits import MAX_PHOTO_PIXELS
from graphcap.runtime.threads import ahead
from graphcap.vision.depth import in_8_bits

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff"}
# Pillow cannot read these. They count as photos so that they are named, not passed over.
SUFFIXES |= {".heic", ".heif"}

BATCH_SIZE, _PIXELS_PER_BATCH, _DECODING_THREADS = 16, 50_000_000, 8
_METADATA_BYTES = 1 << 17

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


@contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image]:
    too_large = (
        f"{path} is over the limit of {MAX_PHOTO_PIXELS // 10**6} megapixels. Scale it down."
    )
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PHOTO_PIXELS:
                raise GraphcapError(too_large)
            image.filename = ""  # Pillow would map the file, which garbles a turned grey TIFF.
            yield image
    except Image.DecompressionBombError:
        raise GraphcapError(too_large) from None
    except FileNotFoundError:
        raise GraphcapError(f"{path}: no such file. Check the path.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise GraphcapError(
            f"{path} cannot be read as a photo ({error}). Save it again as JPEG or PNG."
        ) from None


def photo_size(path: str | Path) -> PhotoSize:
    """Read without decoding the photo."""
    with _opened(path) as image:
        is_plain_png = image.format == "PNG" and not _ends_in_metadata(Path(path))
        exif = Image.Image.getexif(image) if is_plain_png else image.getexif()
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        size = PhotoSize(image.size, int(orientation) if orientation in range(1, 9) else 1)
        # Pillow gives a TIFF's size upright, and any other as it is stored.
        return size if image.format == "TIFF" else size._replace(upright=size.stored)


def _ends_in_metadata(png: Path) -> bool:
    """Pillow decodes a whole PNG to see whether an orientation follows the pixels."""
    with png.open("rb") as file:
        file.seek(max(png.stat().st_size - _METADATA_BYTES, 0))
        tail = file.read()
    return any(mark in tail for mark in (b"eXIf", b"profile type exif", b"com.adobe.xmp"))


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
    image = ImageOps.exif_transpose(in_8_bits(image))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
