import json

import pytest
import scene
from PIL import Image
from toy import write

from graphcap import SceneGraphDataset, prepare
from graphcap.data.graphs import read_records
from graphcap.data.store import Store


def predictions(folder, *photos):
    """The scene's graph for each of these paths."""
    folder.mkdir(exist_ok=True)
    (file,) = scene.benchmark(folder)
    (folder / scene.FILE_NAME).unlink()
    info = json.loads((folder / "custom_data_info.json").read_text())
    write(folder / "custom_data_info.json", info | {"idx_to_files": list(photos)})
    return write(file, dict.fromkeys(range(len(photos)), json.loads(file.read_text())["0"]))


def test_photos_of_one_name_stay_apart_and_each_finds_its_own(tmp_path):
    names = ["a/1.jpg", "b/1.jpg", "b/2.jpg"]
    for name in names:
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100)).save(tmp_path / "photos" / name)
    file = predictions(tmp_path, *(f"/elsewhere/{name}" for name in names))
    prepare(tmp_path / "store", file, images=tmp_path / "photos", overrides=["features.kind=none"])
    store = Store(tmp_path / "store")
    assert store.photos == [str(tmp_path / "photos" / name) for name in names]
    assert [store.record(n).image_id for n in (0, 2)] == ["/elsewhere/a/1.jpg", "2.jpg"]


def test_two_runs_on_photos_of_one_name_stay_apart(tmp_path):
    files = [predictions(tmp_path / run, f"/videos/{run}/1.jpg") for run in "ab"]
    assert len({record.image_id for record in read_records(files)}) == 2


def test_without_the_photo_the_captions_size_is_not_the_boxes(tmp_path):
    prepare(tmp_path / "store", predictions(tmp_path, scene.FILE_NAME), scene.captions(tmp_path))
    assert SceneGraphDataset(tmp_path / "store")[0].box[1].tolist() == pytest.approx(
        [1 / 7, 0.25, 1, 1]
    )
