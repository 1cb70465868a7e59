"""Graphs from captions, tied to boxes. The captions are written graphs, so no model is needed."""

from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphcap import GraphcapError, SceneGraph, prepare
from graphcap.data.store import Store
from graphcap.formats.records import BARE, NO_BOX, ImageRecord, Object, Relation
from graphcap.graph.notation import PlainGraph, read_notation
from graphcap.parsing.tying import set_parsed_graph
from graphcap.preparation import parsing


class Reader:
    def __init__(self):
        self.read = []

    def facts(self, texts):
        self.read += texts
        return list(map(read_notation, texts))


@pytest.fixture
def parser(monkeypatch):
    reader = Reader()
    monkeypatch.setattr(parsing.Parser, "load", lambda *_: reader)
    return reader


def at(label, left, width=10):
    return Object(label, (left, 0, left + width, 10))


def tied(captions, boxes=(), relations=None, keep_given=False):
    """The graph's facts, in which a node with a box is `label@left`."""
    record = ImageRecord(BARE, 1, objects=list(boxes), relations=relations)
    set_parsed_graph(record, list(map(read_notation, captions)), Counter(), keep_given=keep_given)
    names = [o.label + (f"@{o.box[0]}" if o.box != NO_BOX else "") for o in record.objects]
    nodes = [" ".join([*o.attributes, name]) for o, name in zip(record.objects, names, strict=True)]
    edges = {f"{names[r.subject]} {r.predicate} {names[r.object]}" for r in record.relations}
    return sorted(nodes), sorted(edges)


@pytest.mark.parametrize(
    ("caption", "boxes", "nodes"),
    [
        ("(man), (field)", [at("person", 0), at("car", 20)], ["field", "man@0"]),
        ("(tennis player)", [at("person", 0), at("person", 20, 30)], ["tennis player@20"]),
        ("(hot dog)", [at("dog", 0)], ["hot dog"]),
        ("(man), (woman)", [at("person", 0)], ["man@0", "woman"]),
        ("(man)", [at("woman", 0, 50), at("boy", 60, 20), at("man", 90)], ["man@90"]),
        ("(men, is, group of)", [at("person", 0), at("person", 20)], ["man@0", "man@20"]),
        ("(sheep, is, 2)", [at("sheep", n, n) for n in (1, 2, 3)], ["sheep@2", "sheep@3"]),
        ("(dogs, is, 2), (dogs, is, wet)", [at("dog", 0)], ["wet dog", "wet dog@0"]),
        ("(dogs, is, 2)", [], ["2 dogs"]),
        ("(bananas)", [at("banana", 0)], ["bananas@0"]),
        ("(bus, is, 42)", [at("bus", 0)], ["42 bus@0"]),
        ("(trees)", [at("tree", 0), at("tree", 20)], ["tree@0", "tree@20"]),
        ("(skate board)", [at("skateboard", 0)], ["skate board@0"]),
        ("(computer, is, laptop)", [at("laptop", 0)], ["laptop computer@0"]),
    ],
)
def test_names_find_their_boxes(caption, boxes, nodes):
    assert tied([caption], boxes)[0] == nodes


def test_relations_join_boxes_that_meet():
    boxes = [at("person", 0, 20), at("person", 50), at("horse", 52)]
    assert tied(["(man, ride, horse)"], boxes)[1] == ["man@50 ride horse@52"]
    pairs = ["person@0 ride horse@5", "person@50 ride horse@52"]
    assert tied(["(people, ride, horses)"], [*boxes, at("horse", 5)])[1] == pairs


def test_captions_of_one_image_share_their_nodes():
    captions = ["(man, on, tennis court)", "(player, on, court), (player, is, tall)", "(man)"]
    assert tied(captions) == (["tall man", "tennis court"], ["man on tennis court"])
    assert tied(["(man)", "(woman)", "(wave)", "(waves)"])[0] == ["man", "wave", "woman"]
    assert tied(["(dog, near, dog:1)", "(puppy)"]) == (["dog", "dog"], ["dog near dog"])
    captions = ["(man, near, woman)", "(people, is, 2), (people, is, young)"]
    people = [at("person", 0, 20), at("person", 30)]
    assert tied(captions, people)[0] == ["young man@0", "young woman@30"]


def test_a_given_graph_stays_whole_or_lends_only_its_boxes():
    boxes, relations = [at("person", 0), at("cup", 20)], [Relation(0, "hold", 1)]
    assert tied(["(man)"], boxes, relations) == (["man@0"], [])
    assert tied(["(man)"], boxes, relations, True) == (["cup@20", "man@0"], ["man@0 hold cup@20"])
    assert boxes == [at("person", 0), at("cup", 20)]


NAMES = st.lists(st.sampled_from(["man", "men", "woman", "people", "dog", "sky"]), max_size=4)


@given(st.lists(NAMES, min_size=1, max_size=4), st.lists(st.sampled_from(["person", "dog"])))
def test_no_box_is_doubled_and_no_predicate_is_lost(captions, labels):
    parses = [
        PlainGraph(names, [(0, f"verb {n}", 1)] if names[1:] else [], [])
        for n, names in enumerate(captions)
    ]
    boxes = [at(label, n) for n, label in enumerate(labels)]
    record = ImageRecord(BARE, 1, objects=boxes)
    set_parsed_graph(record, parses, Counter(), keep_given=True)
    assert [o.box for o in record.objects if o.box != NO_BOX] == [o.box for o in boxes]
    assert {r.predicate for r in record.relations} == {p.relations[0][1] for p in parses if p[1]}
    assert all(r.subject != r.object for r in record.relations)


CAPTIONS = {f"{n}.jpg": ["(man, ride, horse)", f"(rider, in, field {n})"] for n in range(40)}


def test_each_caption_is_an_item_and_an_image_has_one_split(parser, tmp_path):
    result = prepare(tmp_path / "each", captions=CAPTIONS, parse="each")
    assert (result.images, result.captions, result.graphs_from_captions) == (80, 80, True)
    prepare(
        tmp_path / "redrawn", tmp_path / "each", overrides=["splits.seeded=true", "splits.seed=1"]
    )
    for store in (Store(tmp_path / "each"), Store(tmp_path / "redrawn")):
        splits = {(r.image_id.partition("#")[0], r.split) for r in store.records()}
        assert len(splits) == 40 and len({split for _, split in splits}) == 3
        assert store.manifest.graphs_from_captions


def test_merged_graphs_keep_features_and_are_cut_by_the_captions_names(parser, tmp_path):
    boxes, features = [[0, 0, 0.5, 1], [0.5, 0, 1, 1]], torch.tensor([[1.0], [2.0]])
    graph = SceneGraph.from_names(["horse", "person"], boxes=boxes, features=features)
    graphs = dict.fromkeys(CAPTIONS, graph)
    prepare(tmp_path / "out", graphs, CAPTIONS, parse="merged", overrides=["objects.top=3"])
    rows = Counter(
        (item.label.partition(" ")[0], feature)
        for record in Store(tmp_path / "out").records()
        for item, (feature,) in zip(record.objects, record.features.tolist(), strict=True)
    )
    assert rows == {("horse", 1): 40, ("man", 2): 40, ("field", 0): 1}
    prepare(tmp_path / "each", graphs, dict.fromkeys(graphs, "(sky)"), parse="each")
    assert Store(tmp_path / "each").has_features().all()


def test_parsing_takes_up_where_it_was_stopped(parser, tmp_path, monkeypatch):
    (file := tmp_path / "captions.tsv").write_text(
        "image\treference\n" + "".join(f"{k}\t{c}\n" for k in CAPTIONS for c in CAPTIONS[k])
    )
    options = {"captions": file, "columns": "caption=reference", "parse": "each"}
    monkeypatch.setattr(parsing, "_CAPTIONS_PER_SAVE", 25)
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(parser, "facts", lambda texts, once=[parser.facts]: once.pop()(texts))
        prepare(tmp_path / "resumed", **options)
    resumed = prepare(tmp_path / "resumed", **options)
    assert len(parser.read) == 80 and resumed == prepare(tmp_path / "whole", **options)
    assert Store(tmp_path / "resumed").table.equals(Store(tmp_path / "whole").table)
    assert not list(tmp_path.glob(".*"))


def test_there_must_be_captions(parser, toy, tmp_path):
    with pytest.raises(GraphcapError, match="no caption to parse"):
        prepare(tmp_path / "out", toy.graphs, parse="merged")
