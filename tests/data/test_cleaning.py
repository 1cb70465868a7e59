"""A cleaning or a cut that leaves nothing is refused."""

import pytest
import scene
from toy import write

from graphcap import GraphcapError, prepare


@pytest.mark.parametrize("kind", ["objects", "predicates", "attributes"])
def test_a_list_that_matches_no_label(kind, tmp_path):
    (tmp_path / "list.txt").write_text("0 man\n1 horse\n2 ride\n3 brown")
    cut = {f"{kind}.list": str(tmp_path / "list.txt")}
    with pytest.raises(GraphcapError, match=r"list\.txt lists none of the labels, such as \w+"):
        prepare(tmp_path / "store", scene.scene_graphs(tmp_path), overrides=cut)
    assert not (tmp_path / "store").exists()


def test_a_cut_of_the_labels_over_region_features(tmp_path):
    files = [scene.bottom_up_tsv(tmp_path), *scene.scene_graphs(tmp_path)]
    with pytest.raises(GraphcapError, match="None of the objects"):
        prepare(tmp_path / "store", files, overrides=["objects.top=0"])


def test_boxes_that_all_lack_an_area(tmp_path):
    document = scene.coco_document()
    for item in document["annotations"]:
        item["bbox"] = [300, 5, 10, 10]
    with pytest.raises(GraphcapError, match=r"None of the objects .* no area"):
        prepare(tmp_path / "store", write(tmp_path / "graphs.json", document))


def test_relations_go_altogether_only_when_asked(tmp_path):
    arguments = tmp_path / "store", scene.coco(tmp_path)
    with pytest.raises(GraphcapError, match=r"None of the relations .* predicates\.top=0"):
        prepare(*arguments, overrides=["objects.top=1"])
    summary = prepare(*arguments, overrides=["objects.top=1", "predicates.top=0"])
    assert (summary["objects"], summary["relations"]) == (1, 0)
    assert summary["changes"]["objects dropped: unnamed, or cut from the vocabulary"] == 1


def test_a_file_that_had_none_is_no_loss(tmp_path):
    file = write(tmp_path / "graphs.json", scene.coco_document() | {"rel_annotations": []})
    assert prepare(tmp_path / "store", file)["relations"] == 0
