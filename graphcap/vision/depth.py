"""Brings photos of more than 8 bits a channel down to 8. Pillow would clip them, or leave them
black where a file has room for more bits than its camera filled.
"""

import re
import sys
from typing import cast

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE, SAMPLEFORMAT, TiffImageFile

_DEPTHS = (8, 10, 12, 14, 16, 24, 31, 32)
_SIGNED = 2  # Of TIFF's sample formats.
_OVERSHOOT = 1.25  # Resampling and sharpening take floats past white.
_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")


def in_8_bits(image: Image.Image) -> Image.Image:
    """The image itself if it has 8 bits. 16-bit colour is seen only in a file not yet decoded."""
    if low_bytes := _low_bytes(image):
        pixels = np.array(image)
        colour = pixels[..., :3].astype(np.uint16) << 8 | np.asarray(low_bytes)[..., :3]
        pixels[..., :3] = _from_integers(colour)
    elif image.mode == "F":
        pixels = _from_floats(_samples(image))
    elif image.mode.startswith("I") or _is_signed(image):
        pixels = _from_integers(_samples(image))
    else:
        return image
    result = Image.fromarray(pixels)
    result.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return result


def _low_bytes(image: Image.Image) -> Image.Image | None:
    """Pillow keeps the high bytes of 16-bit colour, so the other byte order gives the low ones."""
    tiles = []
    for tile in getattr(image, "tile", None) or ():
        layout, *others = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if not (match := _DEEP_COLOUR.fullmatch(str(layout))):
            return None
        is_big = match[2] == "B" or (match[2] == "N" and sys.byteorder == "big")
        tiles.append(tile._replace(args=(match[1] + ("L" if is_big else "B"), *others)))
    if not tiles:
        return None
    twin = Image.open(image.fp)  # type: ignore[attr-defined]
    twin.tile = tiles
    twin.load()
    return twin


def _is_signed(image: Image.Image) -> bool:
    return isinstance(image, TiffImageFile) and _SIGNED in image.tag_v2.get(SAMPLEFORMAT, ())


def _samples(image: Image.Image) -> np.ndarray:
    """A grey image's values, in the type that its file gives them."""
    if not isinstance(image, TiffImageFile) or image.mode.startswith("I;16"):
        return np.asarray(image)
    if image.tile and image.use_load_libtiff:  # Pillow would swap bytes that libtiff has swapped.
        (tile,) = image.tile
        layout, *others = cast(tuple, tile.args)
        image.tile = [tile._replace(args=(layout.replace("B", "N"), *others))]
    kind = "f" if image.mode == "F" else "i" if _is_signed(image) else "u"
    return np.asarray(image).astype(f"{kind}{image.tag_v2[BITSPERSAMPLE][0] // 8}", copy=False)


def _from_integers(pixels: np.ndarray) -> np.ndarray:
    """White is the top of the smallest usual depth that holds the values."""
    low, high = int(pixels.min()), int(pixels.max())
    centred = _is_centred(low, high)
    bits = max(high, -low - 1).bit_length() + centred
    depth = next(depth for depth in _DEPTHS if depth >= bits)
    if 8 < depth < 16 and not (centred or ((pixels % 257).any() and (pixels % 256).any())):
        depth = 16  # A dark photo that was widened from 8 bits.
    if not centred and pixels.dtype == np.int16:
        depth = min(depth, 15)
    return ((pixels >> depth - 8).astype(np.int16) + 128 * centred).clip(0, 255).astype(np.uint8)


def _from_floats(pixels: np.ndarray) -> np.ndarray:
    """Values in 0..1, in -1..1 or of some integer depth. Any others are stretched. NaN is black."""
    finite = pixels[np.abs(pixels) < 2**32]
    low, high = np.quantile(finite, [0.001, 0.999]) if finite.size else (0, 1)
    if _is_centred(low, high):
        black, white = (-1, 1) if max(-low, high) <= _OVERSHOOT else (low, high)
    elif high <= _OVERSHOOT:
        black, white = 0, 1
    elif high < 32 and (finite % 1).any():
        black, white = 0, high
    else:
        black, white = 0, next(2**depth - 1 for depth in _DEPTHS if high <= _OVERSHOOT * 2**depth)
    scaled = (pixels.clip(black, white) - black) * (255 / max(white - black, 1e-6))
    return np.nan_to_num(scaled).round().astype(np.uint8)


def _is_centred(low: float, high: float) -> bool:
    """Whether zero is grey. Values just under a zero that is black are noise."""
    return low < 0 and -low > high / 4
