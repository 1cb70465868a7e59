"""Boxes in 0..1 are read as fractions of the image, or refused."""

import numpy as np
import pytest
import scene
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toy import write

from graphcap import GraphcapError, SceneGraphDataset, prepare
from graphcap.data.graphs import read_graphs
from graphcap.data.store import Store
from graphcap.formats import boxes

PIXELS = [list(scene.MAN), list(scene.HORSE)]
FRACTIONS = (np.array(PIXELS) / [200, 100, 200, 100]).tolist()


def coco(folder, *images, size=(200, 100)):
    sizes = dict(zip(("width", "height"), size, strict=False))
    document = {
        "images": [{"id": n, "file_name": f"{n}.png", **sizes} for n in range(len(images))],
        "annotations": [
            {"image_id": n, "category_id": 1, "bbox": box}
            for n, image in enumerate(images)
            for box in image
        ],
        "categories": [{"id": 1, "name": "dog"}],
    }
    return write(folder / "boxes.json", document)


def boxes_in(*files):
    return [graph.box for _, graph in read_graphs(files)]


@pytest.mark.parametrize("size", [(200, 100), (1, 1), ()], ids=str)
@pytest.mark.parametrize("photo", [None, (200, 100), (64, 64)], ids=str)
def test_with_or_without_a_size_or_a_photo(size, photo, tmp_path):
    if photo:
        Image.new("RGB", photo).save(tmp_path / "0.png")
    options = {"images": tmp_path, "overrides": ["features.kind=none"]} if photo else {}
    summary = prepare(tmp_path / "store", coco(tmp_path, FRACTIONS, size=size), **options)
    assert summary["changes"] == {"boxes scaled: given in 0..1": 2}
    assert SceneGraphDataset(tmp_path / "store")[0].box.tolist() == scene.BOXES


def test_the_size_may_come_from_the_captions(tmp_path):
    document = scene.coco_document()
    del document["images"][0]["width"], document["images"][0]["height"]
    for item, box in zip(document["annotations"], FRACTIONS, strict=True):
        item["bbox"] = box
    prepare(tmp_path / "store", write(tmp_path / "a.json", document), scene.captions(tmp_path))
    record = Store(tmp_path / "store").record(0)
    assert (record.width, record.objects[0].box) == (200, (50, 0, 100, 50))


@pytest.mark.parametrize("make", [scene.scene_graphs, scene.gqa, scene.psg, scene.coco])
def test_in_any_format_and_beside_a_file_in_pixels(make, tmp_path, monkeypatch):
    pixels = write(tmp_path / "pixels.json", scene.coco_document())
    monkeypatch.setattr(scene, "MAN", FRACTIONS[0])
    monkeypatch.setattr(scene, "HORSE", FRACTIONS[1])
    (file,) = make(tmp_path)
    for files in ([file], [file, pixels], [pixels, file]):
        assert [box.tolist() for box in boxes_in(*files)] == [scene.BOXES]


def test_bottom_up_rows(tmp_path, monkeypatch):
    expected = scene.REGIONS / np.float32([200, 100, 200, 100])
    monkeypatch.setattr(scene, "REGIONS", expected)
    for make in (scene.bottom_up_tsv, scene.bottom_up_folders):
        np.testing.assert_allclose(boxes_in(make(tmp_path))[0], expected)


@given(
    st.permutations([PIXELS, [[0, 0, 1, 1]], [[0.2, 0.3, 0.5, 0.5]], [[0, 0, 0.5, 1], *PIXELS], []])
)
def test_true_tiny_boxes_stay_tiny_in_any_order(tmp_path, images):
    for found, image in zip(boxes_in(coco(tmp_path, *images)), images, strict=True):
        expected = torch.tensor([scene.xyxy(box) for box in image]).reshape(-1, 4)
        torch.testing.assert_close(found, expected / torch.tensor([200, 100, 200, 100]))


@pytest.mark.parametrize("place", range(4))
def test_a_file_of_both_kinds_is_refused(place, tmp_path, monkeypatch):
    monkeypatch.setattr(boxes, "_IMAGES_TO_DECIDE", 2)
    images = [FRACTIONS] * 3
    images.insert(place, PIXELS)
    with pytest.raises(GraphcapError, match=r"boxes\.json: image \d has its boxes in 0\.\.1"):
        boxes_in(coco(tmp_path, *images))


def test_centres_in_the_place_of_corners_are_refused(tmp_path):
    with pytest.raises(GraphcapError, match="centres"):
        boxes_in(coco(tmp_path, [[0.5, 0.5, 0.9, 0.8], [0.3, 0.3, 0.2, 0.2]]))
