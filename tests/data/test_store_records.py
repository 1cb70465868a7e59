from msgspec.structs import replace

from graphcap import SceneGraphDataset, prepare
from graphcap.data import store as stores
from graphcap.data import writing
from graphcap.data.graphs import records_to_batch
from graphcap.data.store import Store


def test_records_read_across_chunks_are_each_images_own(photo_store, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_IMAGES_PER_CHUNK", 5)
    monkeypatch.setattr(stores, "_RECORDS_AT_ONCE", 7)
    prepare(tmp_path / "store", photo_store)
    store, dataset = Store(tmp_path / "store"), SceneGraphDataset(photo_store)
    records = list(store.records())
    assert len(records) == len(dataset)
    for index, record in enumerate(records):
        no_arrays = {"features": None, "feature_map": None}
        assert replace(record, **no_arrays) == replace(store.record(index), **no_arrays)
        found, graph = records_to_batch([record])[0], dataset[index]
        assert found.object_names() == graph.object_names()
        assert (found.relations(), found.attributes()) == (graph.relations(), graph.attributes())
        assert found.box.allclose(graph.box) and found.features.equal(graph.features.float())
        assert record.captions == dataset.captions(index)
