"""Graphs and captions from Python, as records."""

import networkx as nx
import pytest
import torch

from graphcap import GraphcapError, SceneGraph
from graphcap.data.in_memory import records_of
from graphcap.formats.records import BARE, ITEM, NO_BOX, PHOTO

DOG = SceneGraph.from_names(["dog"], boxes=[[0, 0, 0.5, 1]], features=torch.ones(1, 2))


def described(*arguments):
    return [(r.source, r.image_id, r.captions, r.split) for r in records_of(*arguments)]


def test_a_list_is_numbered():
    cat, dog = records_of(["(cat, is, grey)", DOG])
    assert [(item.label, item.box, item.attributes) for item in cat.objects + dog.objects] == [
        ("cat", NO_BOX, ("grey",)),
        ("dog", (0, 0, 0.5, 1), ()),
    ]
    assert (dog.width, dog.features.tolist()) == (1, [[1, 1]])
    assert described(SceneGraph.collate([DOG, DOG]), ["a", ["b", "c"]], ["train", "dev"]) == [
        (ITEM, 0, ["a"], "train"),
        (ITEM, 1, ["b", "c"], "val"),
    ]


def test_ids_come_from_keys_or_from_the_graphs():
    assert described({"a.jpg": DOG, 7: DOG}, {"7": "b"}, {"test": ["a.jpg"]}) == [
        (PHOTO, "a.jpg", [], "test"),
        (BARE, 7, ["b"], None),
    ]
    graph = nx.DiGraph(image_id=7, caption="a dog", split="val")
    assert described([graph]) == [(BARE, 7, ["a dog"], "val")]
    assert [record.file_name for record in records_of([graph, graph])] == ["7 [0]", "7 [1]"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([DOG, DOG], ["a"]), "2 graphs and 1 captions"),
        (([DOG], {"a.jpg": "a"}), "captions are for a.jpg"),
        (([DOG, "(cat, on)"],), "Graph 1: At column 1"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(GraphcapError, match=message):
        described(*arguments)
