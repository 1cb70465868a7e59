import pytest
from PIL import Image

from graphcap import GraphcapError
from graphcap.vision.finder import PhotoFinder


def test_photos_match_by_name_stem_or_coco_id_and_never_by_guess(tmp_path):
    for name, side in (("a/x.png", 1), ("b/x.png", 50), ("000000000042.jpg", 1), ("._y.png", 1)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (side, side)).save(tmp_path / name)
    finder = PhotoFinder(tmp_path)
    assert finder.find("COCO_val2014_000000000042.jpg").name == "000000000042.jpg"
    assert finder.find("b/x.png") == tmp_path / "b" / "x.png"
    assert finder.find("._y.png") is None
    with pytest.raises(GraphcapError, match="could be"):
        finder.find("x.jpg")
