"""A store finds its photos after they move."""

import shutil
from pathlib import Path

import pytest

from graphcap import GraphcapError, prepare
from graphcap.data.store import Store
from graphcap.preparation.relink import relink

NAMES = ["cats/1.jpg", "dogs/1.jpg", "dogs/2.jpg"]


@pytest.fixture
def project(toy, tmp_path):
    for name in NAMES:
        (file := tmp_path / "old/photos" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(next(toy.photos.iterdir()), file)
    prepare(tmp_path / "old/data", dict.fromkeys(NAMES, "(dog)"), images=tmp_path / "old/photos")
    return tmp_path / "old"


def photos(store):
    return [Path(Store(store).photo(index)) for index in range(len(NAMES))]


def test_the_store_moves_alone_or_with_its_photos(project, tmp_path):
    shutil.copytree(project / "data", tmp_path / "alone")
    assert photos(tmp_path / "alone") == [project / "photos" / name for name in NAMES]
    new = project.rename(tmp_path / "new")
    assert photos(new / "data") == [new / "photos" / name for name in NAMES]


def test_photos_that_move_alone_are_relinked(project, tmp_path):
    data, before = project / "data", Store(project / "data")
    new = (project / "photos").rename(tmp_path / "disk")
    with pytest.raises(GraphcapError, match="graphcap relink"):
        photos(data)
    with pytest.raises(GraphcapError, match="share a name"):
        relink(data, shutil.copytree(new / "cats", tmp_path / "flat"))
    assert relink(data, new) == {"found": 3, "missing": []}
    assert photos(data) == [new / name for name in NAMES]
    assert Store(data).manifest == before.manifest
    assert Store(data).table.drop_columns("photo").equals(before.table.drop_columns("photo"))
    (new / NAMES[2]).unlink()
    assert relink(data, new).missing == [str(new / NAMES[2])]
