"""Words, and graphs as marks on them."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphcap.graph.notation import PlainGraph, read_notation, write_notation
from graphcap.parsing.alignment import align_all
from graphcap.parsing.composition import Composer
from graphcap.parsing.scoring import parsing_scores, tuples
from graphcap.parsing.tagging import apply_edit, find_edit, to_graph
from graphcap.parsing.words import MAX_WORDS, base_form, split_sentences, split_words

VERBS = {"ride", "sit", "wear", "lay", "hug", "carry", "fall", "dress"}
PAIRS = {
    "a young man riding a wood surf board": "(man, ride, surfboard) (surfboard, is, wooden) "
    "(man, is, young)",
    "leg of the man": "(man, have, leg)",
    "two cats lying on top of a t-shirt": "(cats, lay on top of, t-shirt) (cats, is, 2)",
    "they sit beneath two trees": "(people, sit under, trees) (trees, is, 2)",
    "they are outside": "(people, is, outside)",
    "sitting on the snow-covered hill": "(person, sit on, hill) (snow, cover, hill)",
    "a brown dog hugs a white dog": "(dog, hug, dog:1) (dog, is, brown) (dog:1, is, white)",
    "a sink and a mirror": "(sink) (mirror)",
}


def align(pairs):
    return align_all([*map(split_words, pairs)], [*map(read_notation, pairs.values())])


def written(*taggings):
    graph = to_graph(taggings, lambda word: base_form(word, [VERBS | {"cover"}]))
    return set(write_notation(graph).replace(" , ", ",").strip("( )").split(" ),( "))


def test_an_aligned_graph_comes_back_whole():
    for tagging, text in zip(align(PAIRS), PAIRS.values(), strict=True):
        assert written(tagging) == set(text.replace(", ", ",").strip("()").split(") ("))


def test_a_name_is_the_same_object_only_after_the():
    pairs = {"a red bus": "(bus, is, red)", "the old bus": "(bus, is, old)", "a bus": "(bus)"}
    assert written(*align(pairs)) == {"bus,is,red", "bus,is,old", "bus:1"}


def test_a_pronoun_is_the_object_before_it():
    pairs = {"a woman": "(woman)", "she is tall": "(woman, is, tall)", "a man": "(man)"}
    assert written(*align(pairs)) == {"woman,is,tall", "man"}


def test_a_count_is_never_left_out():
    (tagging,) = align({"two tall zebras hug": "(zebra, hug, zebra) (zebra, is, tall)"})
    assert written(tagging) == {"zebras,hug,zebras", "zebras,is,tall", "zebras,is,2"}


def test_composed_sentences_keep_both_graphs():
    pairs = {
        "a man riding a horse": "(man, ride, horse)",
        "the brown horse is in a field": "(horse, in, field) (horse, is, brown)",
        "man wears a hat": "(man, wear, hat)",
    }
    host, *donors = align(pairs)
    composed = (Composer(donors).extend(host, Random(seed)) for seed in range(30))
    found = {" ".join(word.text for word in one.words[1:]): written(one) for one in composed}
    in_field = {"man,ride,horse", "horse,in,field", "horse,is,brown"}
    assert found == {
        "a man riding a brown horse that is in a field": in_field,
        "a man riding a horse and wears a hat": {"man,ride,horse", "man,wear,hat"},
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A MAN’S dog.It\nsits!", ["a man 's dog", "it sits"]),
        ("Mr. Li's T.V. shows 3.5 at 9:30", ["mr. li 's t.v. shows 3.5 at 9:30"]),
        ("a cafe\u0301 at five o'clock", ["a café at five o'clock"]),
        (" ... -- \0", []),
    ],
)
def test_sentences(text, expected):
    assert [" ".join(words) for words in split_sentences(text)] == expected


@given(st.lists(st.sampled_from(["dog", "on", "and", ",", "x" * 200]), max_size=200), st.text())
def test_no_word_is_lost(words, rest):
    text = " ".join([*words, rest])
    sentences = list(split_sentences(text))
    assert all(0 < len(sentence) <= MAX_WORDS for sentence in sentences)
    kept = [word for sentence in sentences for word in sentence]
    assert [*filter(str.isalnum, kept)] == [*filter(str.isalnum, split_words(text))]


@pytest.mark.parametrize(
    ("word", "verb"),
    [
        *(("riding", "ride"), ("sitting", "sit"), ("carries", "carry"), ("worn", "wear")),
        *(("falling", "fall"), ("dresses", "dress"), ("nibbling", "nibble"), ("across", "across")),
    ],
)
def test_base_forms(word, verb):
    assert base_form(word, [VERBS, {"nibble", "rid"}]) == verb


@given(st.text("abc -", max_size=6), st.text("abc -", max_size=6))
def test_an_edit_gives_its_label(mention, label):
    assert apply_edit(mention, find_edit(mention, label)) == label


def test_scores():
    gold = read_notation("(man, ride, horse), (horse, is, brown)")
    reordered = read_notation("(horse, is, brown), (man, ride, horse), (man, ride, horse)")
    reversed_ = read_notation("(horse, ride, man)")
    assert tuples(gold) == {("man",), ("horse",), ("horse", "brown"), ("man", "ride", "horse")}
    scores = parsing_scores([reordered, reversed_, PlainGraph([])], [gold] * 3)
    assert scores == pytest.approx({"set_match": 100 / 3, "tuple_f1": 100 * (1 + 4 / 7) / 3})
