import json
import shutil

import pytest
import scene
from own_data import boxes
from PIL import Image
from toy import write

from graphcap import GraphcapError, prepare
from graphcap.data.store import Store


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("share", [None, 0, 1 / 3, 1.1], ids=["missing", "empty", "cut", "longer"])
@pytest.mark.parametrize("name", ["store.json", "images.arrow", "features.f16"])
def test_a_damaged_file_is_named_on_opening(name, share, version, tmp_path):
    folder = tmp_path / "store"
    prepare(folder, scene.bottom_up_tsv(tmp_path))
    if version == 1:
        manifest = json.loads((folder / "store.json").read_text())
        del manifest["file_sizes"]
        write(folder / "store.json", manifest | {"format_version": 1})
    assert len(Store(folder)) == 1
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if share is not None:
        (folder / name).write_bytes((content * 2)[: int(share * len(content))])
    with pytest.raises(GraphcapError, match=f"damaged: {name}"):
        Store(folder)


def test_a_photo_that_moved_names_a_cure_that_works(tmp_path):
    (tmp_path / "old").mkdir()
    Image.new("RGB", (64, 48)).save(tmp_path / "old" / "a.jpg")
    graphs, plain = boxes(tmp_path / "b.json", ["a.jpg"]), ["features.kind=none"]
    prepare(tmp_path / "store", graphs, images=tmp_path / "old", overrides=plain)
    shutil.move(tmp_path / "old", tmp_path / "new")
    with pytest.raises(GraphcapError, match=r"graphcap relink .*store FOLDER"):
        Store(tmp_path / "store").photo(0)
    prepare(tmp_path / "cured", tmp_path / "store", images=tmp_path / "new", overrides=plain)
    assert Store(tmp_path / "cured").photo(0) == str(tmp_path / "new" / "a.jpg")
