import json
import pickle
import shutil
import tracemalloc

import numpy as np
import pytest
import scene
from graph_strategies import assert_same, assert_same_graphs
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.loader import DataLoader

from graphcap import GraphcapError, SceneGraphDataset, prepare
from graphcap.data import writing
from graphcap.data.dataset import read_batch
from graphcap.data.store import Store, write_manifest
from graphcap.graph.views import Spatial
from graphcap.runtime.prefetch import HOST, to_device


@pytest.fixture(scope="module")
def chunked(photo_store, tmp_path_factory):
    """The photo store, prepared again in many small chunks."""
    out = tmp_path_factory.mktemp("chunked") / "store"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "_IMAGES_PER_CHUNK", 5)
        prepare(out, photo_store)
    return out


@given(indices=st.lists(st.integers(0, 63), min_size=1, max_size=9))
def test_a_batch_holds_the_graphs_asked_for(photo_store, chunked, indices):
    original = SceneGraphDataset(photo_store)
    batch = to_device(read_batch(Store(chunked), indices), HOST)
    assert_same_graphs(batch, [original[i] for i in indices])


def test_it_is_an_ordinary_pyg_dataset(photo_store):
    dataset = SceneGraphDataset(photo_store, "val", transform=Spatial())
    batches = list(DataLoader(dataset, batch_size=5, shuffle=True, num_workers=1))
    assert [batch.num_graphs for batch in batches] == [5, 3]
    assert dataset[2:].image_id(0) == 51
    assert dataset[2:].captions(0) == dataset.captions(2)
    assert_same(pickle.loads(pickle.dumps(dataset))[3], dataset[3])


def test_a_huge_feature_file_is_never_loaded(photo_store, tmp_path):
    shutil.copytree(photo_store, tmp_path / "store")
    with (tmp_path / "store" / "features.f16").open("ab") as file:
        file.truncate(18 << 30)  # Sparse, so it takes no disk.
    write_manifest(tmp_path / "store", Store(photo_store).manifest)
    tracemalloc.start()
    store = Store(tmp_path / "store")
    batch = read_batch(store, np.arange(8))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert batch.features.any() and peak < 5 << 20
    assert len(pickle.dumps(store)) < 1000


def test_a_newer_format_is_refused(store, tmp_path):
    shutil.copytree(store, tmp_path / "store")
    manifest = tmp_path / "store" / "store.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(GraphcapError, match="Upgrade graphcap"):
        Store(tmp_path / "store")


def test_earlier_work_is_replaced_only_when_asked_and_only_by_a_whole_store(toy, tmp_path):
    out, files = tmp_path / "store", scene.coco(tmp_path)
    prepare(out, files)
    with pytest.raises(GraphcapError, match="--overwrite"):
        prepare(out, toy.graphs)
    with pytest.raises(GraphcapError, match="no such file"):
        prepare(out, tmp_path / "absent.json", overwrite=True)
    assert len(Store(out)) == 1
    assert prepare(out, toy.graphs, overwrite=True)["images"] == len(Store(out)) == 64


def test_a_folder_that_is_not_ours_is_never_replaced(toy, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(GraphcapError, match="will not replace"):
        prepare(tmp_path, toy.graphs, overwrite=True)
    assert (tmp_path / "thesis.tex").exists()
