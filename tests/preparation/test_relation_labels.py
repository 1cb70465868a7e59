"""`prepare --relations` judges the whole input's labels before any model runs."""

import pytest
from own_data import boxes

from graphcap import GraphcapError, prepare
from graphcap.data.store import Store
from graphcap.pipeline.builder import GraphBuilder


@pytest.mark.parametrize("order", [1, -1])
def test_only_a_majority_of_unknown_labels_is_refused(order, tmp_path, monkeypatch, caplog):
    def instances(unknown):
        labels = (["zorblax"] * unknown + ["person"] * (300 - unknown))[::order]
        return boxes(tmp_path / f"{unknown}.json", [f"{n}.jpg" for n in range(300)], labels)

    assert prepare(tmp_path / "few", instances(140), relations="bundled")["objects"] == 300
    assert caplog.text.count("140 of 300 objects: zorblax") == 1
    monkeypatch.delattr(GraphBuilder, "build")
    with pytest.raises(GraphcapError, match="160 of 300 objects: zorblax"):
        prepare(tmp_path / "most", instances(160), relations="bundled")
    assert not list(tmp_path.glob("*most*"))


def test_predictions_leave_boxes_and_the_tally_as_they_are(toy, store, photo_store, tmp_path):
    prepare(tmp_path / "related", store, relations="bundled")
    for other in (tmp_path / "related", photo_store):
        assert Store(other).table["box"].equals(Store(store).table["box"])
    shouted = boxes(tmp_path / "shouted.json", ["a.jpg"], ["DOG"])
    changes = prepare(tmp_path / "dog", shouted, relations="bundled")["changes"]
    assert changes["objects renamed: capitals, spaces or aliases"] == 1
