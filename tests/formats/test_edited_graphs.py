"""What `detect` writes, read again after a user's edit."""

import pytest
from toy import write

from graphcap.data.graphs import read_graphs
from graphcap.formats.coco import coco_graphs
from graphcap.formats.records import PHOTO, ImageRecord, Object, Relation


@pytest.fixture
def document():
    dog, sofa = Object("dog", (0, 0, 5, 5), score=0.5), Object("sofa", (0, 0, 0, 0), score=0.25)
    dog.describe("brown", 0.75)
    graph = {"objects": [dog, sofa], "relations": [Relation(0, "on", 1, 0.125)]}
    return coco_graphs([ImageRecord(PHOTO, 1, None, "a.jpg", 10, 10, **graph)])


def scores(document, folder):
    ((_, graph),) = read_graphs([write(folder / "graph.json", document)])
    return graph.score.tolist(), graph.attribute_score.tolist(), graph.edge_score.tolist()


def test_confidences_survive_the_file(document, tmp_path):
    assert scores(document, tmp_path) == ([0.5, 0.25], [0.75], [0.125])


def test_what_is_renamed_or_added_is_certain(document, tmp_path):
    document["categories"][0]["name"], document["rel_categories"][0]["name"] = "cat", "under"
    document["annotations"][0]["attributes"].append("wet")
    assert scores(document, tmp_path) == ([1, 0.25], [0.75, 1], [1])
