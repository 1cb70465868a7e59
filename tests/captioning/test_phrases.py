import pytest

from graphcap.captioning.phrases import literal_phrases
from graphcap.graph.notation import read_notation, write_notation
from graphcap.text.forms import noun_forms

CAPTION = "Two men riding a brown horse on a very sunny day."
GRAPH = read_notation("(men, ride, horse), (men, on, day), (men, is, 2), (horse, is, brown)")


def test_phrases_stop_before_a_word_that_the_graph_lacks():
    assert [(text, write_notation(graph)) for text, graph in literal_phrases(CAPTION, GRAPH)] == [
        ("two men", "( men , is , 2 )"),
        (
            "two men riding a brown horse",
            "( men , ride , horse ) , ( men , is , 2 ) , ( horse , is , brown )",
        ),
    ]


def test_labels_may_be_as_written():
    graph = literal_phrases(CAPTION, GRAPH, as_written=True)[-1][1]
    assert graph.relations == [(0, "riding", 1)] and (0, "two") in graph.attributes


def test_a_relation_that_reads_backwards_is_no_phrase():
    backwards = read_notation("(tail), (dog, have, tail)")
    assert [text for text, _ in literal_phrases("the tail of a dog", backwards)] == ["the tail"]


@pytest.mark.parametrize(
    "forms",
    ["dog/dogs", "bus/buses", "puppy/puppies", "toy/toys", "old man/old men", "people", "skis"],
)
def test_a_name_is_copied_in_the_plural_too(forms):
    assert "/".join(noun_forms(forms.partition("/")[0])) == forms
