"""Graphs as text."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphcap import GraphcapError, SceneGraph
from graphcap.graph.notation import PlainGraph, read_notation, write_notation

GIRAFFE = (["woman", "giraffe"], [(0, "feed", 1)], [(1, "tall")])


@pytest.mark.parametrize(
    "text",
    [
        "( woman , feed , giraffe ) , ( giraffe , is , tall )",
        "(woman,feed,giraffe)(giraffe,is,tall)",
        " (Woman,  FEED, Giraffe)\r\n\t(giraffe, Is, tall).\n",
        "(woman); (woman, feed,\n giraffe); (giraffe:0, is, tall),",
        "[('woman', 'feed', 'giraffe'), (\"giraffe\", \"is\", \"tall\")]",
    ],
)
def test_spelling_is_free(text):
    assert read_notation(text) == GIRAFFE


@pytest.mark.parametrize(
    ("text", "graph"),
    [
        ("", ([], [], [])),
        ("( urban park )", (["urban park"], [], [])),
        ("( tower , by , tower )", (["tower"], [(0, "by", 0)], [])),
        (
            "( monkey , hug , monkey:1 ) , ( monkey:1 , is , old )",
            (["monkey", "monkey"], [(0, "hug", 1)], [(1, "old")]),
        ),
        (
            "( clock , show , 3:15 ) , ( clock , is , 3:00 )",
            (["clock", "3:15"], [(0, "show", 1)], [(0, "3:00")]),
        ),
        ('( bus 7 , by , "bus 7":1 )', (["bus 7", "bus 7"], [(0, "by", 1)], [])),
        ("( man , is , doctor:0 )", (["man", "doctor"], [(0, "is", 1)], [])),
        ('( sign , say , "Go (now), go" )', (["sign", "Go (now), go"], [(0, "say", 1)], [])),
        ("( men's room , is , 12\" wide )", (["men's room"], [], [(0, '12" wide')])),
    ],
)
def test_reads_and_writes(text, graph):
    assert read_notation(text) == graph
    assert write_notation(PlainGraph(*graph)) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a dog", "column 1, 'a dog', the graph has text outside brackets"),
        ("(dog), (dog, brown)", "column 8, '(dog, brown)', the graph has a fact of 2 parts"),
        ("(dog)\n (a, b, c, d)", "line 2, column 2, '(a, b, c, d)', the graph has a fact of 4"),
        ("(dog, on, mat", "a bracket that is not closed"),
        ("(dog, on, mat, (cat)", "a bracket that is not closed"),
        ("(dog, , mat)", "an empty part"),
        ("(dog))", "column 6"),
    ],
)
def test_errors_give_the_place(text, message):
    with pytest.raises(GraphcapError, match=re.escape(message)):
        read_notation(text)


LABELS = st.sampled_from(["a", "A", "is", "a:1", "1"]) | st.text("aA1 :,()\"'\\\n，İ", max_size=4)


@given(st.lists(LABELS, min_size=1, max_size=5), st.data())
def test_any_graph_comes_back(objects, data):
    node = st.integers(0, len(objects) - 1)
    relations = data.draw(st.lists(st.tuples(node, LABELS, node), max_size=4))
    attributes = data.draw(st.lists(st.tuples(node, LABELS), max_size=3))
    mentions = [end for subject, _, target in relations for end in (subject, target)]
    order = list(dict.fromkeys([*mentions, *dict(attributes), *range(len(objects))]))
    assert read_notation(write_notation(PlainGraph(objects, relations, attributes))) == (
        [objects[place] for place in order],
        [(order.index(subject), name, order.index(target)) for subject, name, target in relations],
        [(order.index(place), name) for place, name in attributes],
    )


def test_scene_graphs_from_and_to_text():
    graph = SceneGraph.from_text("(woman, feed, giraffe), (giraffe, is, tall)")
    assert graph.to_plain() == GIRAFFE
    assert not graph.box.any()
    assert graph.to_text() == "( woman , feed , giraffe ) , ( giraffe , is , tall )"
    batch = SceneGraph.collate([graph, SceneGraph.from_text("")])
    assert [one.to_text() for one in batch.unbatch()] == [graph.to_text(), ""]
    with pytest.raises(GraphcapError, match="unbatch"):
        batch.to_text()
