"""The graph metrics' arithmetic, on captions that are parsed already."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphcap.graph.notation import PlainGraph, read_notation
from graphcap.metrics.graph_overlap import fact_f1, facts_of, phrases_of, soft_f1
from graphcap.metrics.graph_support import Scene, share_held

TWO_SHIRTS = "(man, wear, shirt), (shirt, is, blue), (woman, wear, shirt:1), (shirt:1, is, red)"
CROWD = ", ".join(f"(person:{n})" for n in range(90)) + ", (person:89, ride, horse)"


@pytest.mark.parametrize(
    ("caption", "graph", "share"),
    [
        ("", "(dog)", 0),
        ("", "", 0),
        ("(dog)", "", 0),
        ("(man, ride, horse)", "(person, riding, horse)", 1),
        ("(tennis player, hold, racket)", "(person, hold, tennis_racket)", 1),
        ("(person), (animal)", "(woman), (dog)", 1),
        ("(man)", "(woman)", 0),
        ("(bus)", "(vehicle)", 0),
        ("(dog), (bear)", "(hot dog), (teddy bear)", 0),
        ("(bear, is, stuffed)", "(teddy bear)", 1),
        ("(cat)", "(guy)", 0),
        ("(school bus)", "(bus)", 1),
        ("(school bus)", "(city bus)", 0),
        ("(man), (woman)", "(person)", 1 / 2),
        ("(man), (woman)", "(person), (person:1)", 1),
        ("(men)", "(person), (person:1)", 1),
        ("(dogs)", "(dog)", 1 / 2),
        ("(dog)", "(dogs)", 1),
        ("(leaves), (cookies), (taxis)", "(leaf), (cookie), (taxi)", 1 / 2),
        ("(skis, is, pair of)", "(skis)", 1),
        ("(dogs, is, 2)", "(dog), (dog:1)", 1),
        ("(dogs, is, 3)", "(dog), (dog:1)", 1 / 2),
        ("(dogs, is, 3)", "(dog, is, three)", 1),
        ("(people, is, group of), (people, on, bench)", "(man, on, bench), (girl)", 1),
        ("(man, wear, hat)", '(man, "WEARING a", hat)', 1),
        ("(man, wear, shirt)", '(man, "IN", shirt)', 1),
        ("(man, wear, shirt)", "(shirt, on, man)", 1),
        ("(man, wear, car)", "(man, in, car)", 2 / 3),
        ("(cup, on, table)", "(cup, sitting on top of, dining table)", 1),
        ("(cup, sit on, table)", "(cup, on, table)", 1),
        ("(dog, sit on, table)", "(dog, standing on, table)", 2 / 3),
        ("(dog, under, table)", "(dog, on, table)", 2 / 3),
        ("(table, under, dog)", "(dog, on, table)", 1),
        ("(table, on, dog)", "(dog, on, table)", 2 / 3),
        ("(giraffe, feed, woman)", "(woman, feed, giraffe)", 2 / 3),
        ("(woman, eat, giraffe)", "(woman, feed, giraffe)", 2 / 3),
        ("(cat, next to, dog)", "(dog, beside, cat)", 1),
        ("(cat, have, tail)", "(tail, of, cat)", 1),
        ("(bus, is, red), (car, is, blue)", "(bus, is, blue), (car, is, red)", 1 / 2),
        ("(car, is, red), (car, is, big)", "(red car, is, large)", 1),
        ("(car, is, red)", "(car, is, not red)", 1 / 2),
        ("(man, is, standing)", "(man, stands on, grass)", 1),
        ("(woman, wear, shirt), (shirt, is, red)", TWO_SHIRTS, 1),
        ("(man, wear, shirt), (shirt, is, red)", TWO_SHIRTS, 3 / 4),
        ("(man, ride, horse)", CROWD, 1),
    ],
)
def test_the_share_of_facts_that_a_graph_holds(caption, graph, share):
    assert share_held(read_notation(caption), Scene(read_notation(graph))) == pytest.approx(share)


@pytest.mark.parametrize(
    ("caption", "references", "f1"),
    [
        ("", "(dog)", 0),
        ("(dog)", "", 0),
        ("(ladies, on top of, sofa)", "(woman, on, couch)", 1),
        ("(physician)", "(doc)", 1),
        ("(dog)", "(track)", 0),
        ("(man)", "(woman)", 0),
        ("(dog, behind, car)", "(car, in front of, dog)", 1),
        ("(dog, behind, car)", "(car, behind, dog)", 2 / 3),
        ("(dog, sit on, bed)", "(dog, lie on, bed)", 3 / 4),
        ("(dog, is, big)", "(dog, is, large), (dog, chase, cat)", 2 / 3),
    ],
)
def test_f1(caption, references, f1):
    said, true = (facts_of(read_notation(text)) for text in (caption, references))
    assert fact_f1(said, true) == pytest.approx(f1)


def test_soft_f1():
    said, true = np.array([[1.0, 0.0]]), np.array([[0.6, 0.8], [-1.0, 0.0]])
    assert soft_f1(said, true) == pytest.approx(2 * 0.6 * 0.3 / 0.9)
    assert soft_f1(np.array([]), true) == 0
    graph = read_notation("(dog, sit on, bed), (dog, is, big)")
    assert phrases_of(graph) == ["dog", "bed", "big dog", "dog sit on bed"]


@st.composite
def graphs(draw):
    words = ["man", "men", "person", "stuffed", "bear", "2", "on", "sit on", "of", "a", "not red"]
    label = st.sampled_from(words) | st.text(max_size=5)
    objects = draw(st.lists(label, min_size=1, max_size=4))
    node = st.integers(0, len(objects) - 1)
    relations = draw(st.lists(st.tuples(node, label, node), max_size=4))
    return PlainGraph(objects, relations, draw(st.lists(st.tuples(node, label), max_size=4)))


@given(graphs(), graphs())
def test_a_graph_agrees_with_itself_and_no_more_with_another(graph, other):
    assert share_held(graph, Scene(graph)) == fact_f1(facts_of(graph), facts_of(graph)) == 1
    assert 0 <= share_held(graph, Scene(other)) <= 1
