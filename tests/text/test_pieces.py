import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphcap.text.forms import predicate_forms
from graphcap.text.pieces import PieceVocabulary
from graphcap.text.vocabulary import RESERVED, UNKNOWN

COUNTS = {"a": 50, "dog": 20, "sitting": 9, "running": 1, "wombat": 1, "##": 7, "c#": 7}
PIECES = PieceVocabulary.build(COUNTS, min_count=5)
letters = st.characters(categories=["L", "N"]) | st.sampled_from("#<>-adog")
words = st.text(letters, min_size=1, max_size=12).filter(lambda word: word not in RESERVED)


@given(st.lists(words | st.sampled_from([*COUNTS, "<word>##", "a##", "##<0x41>"]), max_size=6))
def test_any_words_are_spelled_and_read_back(sentence):
    tokens = PIECES.encode(sentence)
    assert UNKNOWN not in tokens
    assert PIECES.words_of(tokens) == sentence
    assert [length for _, length in PIECES.spans(tokens)] == [
        len(PIECES.spell(w)) for w in sentence
    ]


def test_common_words_are_whole_and_come_first():
    assert PIECES.words[3:5] == ("a", "dog")
    assert [len(PIECES.spell(word)) == 1 for word in ("sitting", "wombat")] == [True, False]
    assert PIECES.spell("armadillo")[0] != PIECES.spell("a")[0]


@given(st.lists(st.integers(3, len(PIECES) - 1), max_size=8))
def test_whatever_a_model_writes_is_printable(tokens):
    assert PIECES.decode(tokens).isprintable()


@pytest.mark.parametrize(
    "forms",
    [
        "sit on, sitting on, sits on",
        "wrestle, wrestling, wrestles, wrestled",
        "carry, carrying, carries, carried",
        "lie in, lying in, lies in, lied in",
        "watch, watching, watches, watched",
        "hug, hugging, hugs, hugged",
        "see, seeing, sees",
        "cover, covering, covers, covered",
        "ski, skiing, skis, skied",
    ],
)
def test_a_verb_has_its_regular_forms(forms):
    expected = tuple(forms.split(", "))
    assert predicate_forms(expected[0])[: len(expected)] == expected


@pytest.mark.parametrize("predicate", ["in front of", "next to", "wearing", "has", "parked on"])
def test_prepositions_and_participles_stay(predicate):
    assert predicate_forms(predicate) == (predicate,)
