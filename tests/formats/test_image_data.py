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
        ("more.json", SIZED | {"caption": "a dog"}),
    ],
)
def test_another_list_with_sizes_is_refused(name, record, tmp_path):
    files = [*scene.scene_graphs(tmp_path), write(tmp_path / "other" / name, [record])]
    with pytest.raises(GraphcapError, match=f"{name}: this is no known kind"):
        prepare(tmp_path / "store", files)
