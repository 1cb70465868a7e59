"""Visual Genome's image data is told from other lists, and is never given in vain."""

import pytest
import scene
from toy import write

from graphcap import GraphcapError, prepare

SIZED = {"image_id": 3, "width": 640, "height": 480}


@pytest.mark.parametrize(
    ("name", "record"),
    [
        ("more.json", SIZED | {"file_name": "c.jpg", "annotations": [{"bbox": [1, 1, 9, 9]}]}),
        ("image_data.json", SIZED | {"boxes": [[1, 1, 9, 9]]}),
        ("more.json", SIZED | {"x": 1, "y": 1, "label": "dog"}),
        ("more.json", SIZED | {"area": 9}),
    ],
)
def test_another_list_with_sizes_is_refused(name, record, tmp_path):
    files = [*scene.scene_graphs(tmp_path), write(tmp_path / "other" / name, [record])]
    with pytest.raises(GraphcapError, match=f"{name}: this is no known kind"):
        prepare(tmp_path / "store", files)


def test_it_is_used_under_any_name_and_in_any_place(tmp_path):
    (graphs,) = scene.scene_graphs(tmp_path)
    sizes = (tmp_path / "image_data.json").rename(tmp_path / "sizes.json")
    summary = prepare(tmp_path / "store", [graphs, sizes], scene.captions(tmp_path))
    assert (summary["captions"], summary["changes"]) == (1, {})


@pytest.mark.parametrize("make", [scene.coco, scene.scene_graphs])
def test_that_of_other_images_is_refused(make, tmp_path):
    with pytest.raises(GraphcapError, match=r"sizes\.json: .* no other file has any of its images"):
        prepare(tmp_path / "store", [*make(tmp_path), write(tmp_path / "sizes.json", [SIZED])])


def test_a_second_one_is_refused(tmp_path):
    files = [*scene.scene_graphs(tmp_path), write(tmp_path / "sizes.json", [SIZED])]
    with pytest.raises(GraphcapError, match="all hold image data"):
        prepare(tmp_path / "store", [*files, tmp_path / "image_data.json"])
