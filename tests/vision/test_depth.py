"""A photo of any depth looks like its 8-bit version."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from graphcap.vision.photos import load_photo

COLOUR = np.random.default_rng(0).integers(0, 256, (6, 9, 3))
GREY = COLOUR[..., 0]
DEEP = {
    "float in 0..1": (GREY / 255, "f4"),
    "float in -1..1": (GREY / 127.5 - 1, "f4"),
    "float in 0..255": (GREY, "f4"),
    "float in 0..65535": (GREY * 257, "f4"),
    "8 bits in 32": (GREY, "i4"),
    "16 bits in 32": (GREY * 257, "i4"),
    "31 bits": (GREY << 23, "i4"),
    "signed 32": ((GREY - 128) << 24, "i4"),
    "15 bits": (GREY << 7, "i2"),
    "signed 16": (GREY * 257 - 32768, "i2"),
    "signed 8": (GREY - 128, "i1"),
    "8 bits": (GREY, "u1"),
    "8 bits in 16": (GREY, "u2"),
    "10 bits": (GREY << 2, "u2"),
    "12 bits": (np.round(GREY * 4095 / 255), "u2"),
    "14 bits": (GREY << 6, "u2"),
    "16 bits": (GREY * 257, "u2"),
    "12-bit colour": (COLOUR << 4, "u2"),
    "16-bit colour": (COLOUR * 257, "u2"),
}


def assert_looks_like(photo, original):
    expected = Image.fromarray(original.astype(np.uint8)).convert("RGB")
    np.testing.assert_array_equal(load_photo(photo), expected)


@pytest.mark.parametrize("kind", DEEP)
def test_a_tiff_in_either_byte_order_compressed_or_turned(kind, tmp_path):
    values, dtype = DEEP[kind]
    for order in "<>":
        for compression in (None, "zlib"):
            for orientation, pixels in ((1, values), (6, np.rot90(values))):
                options = {"byteorder": order, "compression": compression}
                tags = [(274, "H", 1, orientation)]
                tifffile.imwrite(
                    tmp_path / "a.tif", pixels.astype(dtype), extratags=tags, **options
                )
                assert_looks_like(tmp_path / "a.tif", COLOUR if values.ndim == 3 else GREY)


def test_unsigned_32_bits_do_not_wrap(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", (GREY * 0x01010101).astype("u4"))
    assert_looks_like(tmp_path / "a.tif", GREY)


@pytest.mark.parametrize("scale", [1, 16, 257])
def test_a_16_bit_colour_png_by_its_path_or_open(scale, tmp_path):
    rows = b"".join(b"\0" + row.tobytes() for row in (COLOUR * scale).astype(">u2"))
    header = b"IHDR" + struct.pack(">IIBBBBB", 9, 6, 16, 2, 0, 0, 0)
    chunks = [
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (header, b"IDAT" + zlib.compress(rows), b"IEND")
    ]
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    assert_looks_like(tmp_path / "a.png", COLOUR)
    assert_looks_like(Image.open(tmp_path / "a.png"), COLOUR)


def test_a_deep_png_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(GREY << 4).astype("u2")).save(tmp_path / "a.png", exif=exif)
    assert_looks_like(tmp_path / "a.png", GREY)


@pytest.mark.parametrize(("scale", "dtype"), [(257, "u2"), (256, "u2"), (1, "f4"), (1 / 255, "f4")])
@pytest.mark.parametrize("white", [0, 3, 15, 60])
def test_a_dark_photo_stays_dark(scale, dtype, white):
    dark = GREY * white // 255
    assert_looks_like(Image.fromarray((dark * scale).astype(dtype)), dark)


@pytest.mark.filterwarnings("error")
def test_stray_floats_do_not_set_the_scale():
    pixels, expected = (GREY / 255).astype("f4"), GREY.copy()
    pixels[0, :5], expected[0, :5] = [np.nan, np.inf, -np.inf, 1.1, -0.05], [0, 255, 0, 255, 0]
    assert_looks_like(Image.fromarray(pixels), expected)
    assert_looks_like(Image.fromarray(pixels * np.nan), GREY * 0)
