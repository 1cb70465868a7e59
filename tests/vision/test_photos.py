import numpy as np
import pytest
from PIL import ExifTags, Image

from graphcap import GraphcapError
from graphcap.vision import photos
from graphcap.vision.photos import load_batches, load_photo, photo_size, photos_in

GREY = (np.arange(24, dtype=np.uint8) * 10).reshape(4, 6)
UPRIGHT = Image.fromarray(GREY).convert("RGB")


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.fromarray(GREY)),
        ("cmyk.tif", UPRIGHT.convert("CMYK")),
        ("rgba.png", UPRIGHT.convert("RGBA")),
        ("palette.png", Image.fromarray(GREY).convert("P")),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("deep.tif", Image.fromarray(GREY.astype(np.uint16) * 257)),
        ("CAPITALS.PNG", UPRIGHT),
        ("modern.webp", UPRIGHT),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_mode_loads_as_the_rgb_photo(name, image, tmp_path):
    image.save(tmp_path / name, lossless=True)
    (path,) = photos_in(tmp_path)
    assert load_photo(path).tobytes() == UPRIGHT.tobytes()


@pytest.mark.parametrize("name", ["turned.png", "turned.webp", "turned.tif", "turned.JPG"])
def test_an_exif_rotation_is_undone(name, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    UPRIGHT.rotate(90, expand=True).save(tmp_path / name, exif=exif, lossless=True, quality=100)
    assert photo_size(tmp_path / name) == (UPRIGHT.size, 6)
    assert np.abs(np.asarray(load_photo(tmp_path / name), int) - np.asarray(UPRIGHT)).max() <= 2


def test_what_is_transparent_is_white():
    assert load_photo(Image.new("RGBA", (1, 1))).getpixel((0, 0)) == (255, 255, 255)


def test_a_cut_or_oversized_photo_is_named(toy, tmp_path, monkeypatch):
    (tmp_path / "cut.jpg").write_bytes(toy.photo().read_bytes()[:700])
    with pytest.raises(GraphcapError, match=r"cut\.jpg cannot be read"):
        load_photo(tmp_path / "cut.jpg")
    monkeypatch.setattr(photos, "MAX_PHOTO_PIXELS", 100)
    with pytest.raises(GraphcapError, match="over the limit"):
        load_photo(toy.photo())


def test_batches_keep_their_order_and_take_one_open_image_many_times(toy, tmp_path):
    opened = Image.open(toy.photo())
    first, second = load_batches([opened, opened, tmp_path / "absent.jpg", toy.photo(2)], size=3)
    assert first[0].tobytes() == first[1].tobytes() == load_photo(toy.photo()).tobytes()
    assert isinstance(first[2], GraphcapError) and len(second) == 1
