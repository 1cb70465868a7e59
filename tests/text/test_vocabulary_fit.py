import pytest

from graphcap import GraphcapError
from graphcap.text.fit import check_limits, check_vocabulary, fitting_limit
from graphcap.text.tokenizer import DEFAULT_TOKENIZER
from graphcap.text.vocabulary import SPECIAL_WORDS, UNKNOWN, Vocabulary, WordCounts, training_words


def test_other_tools_markers_are_never_words():
    words = training_words("<start> a <unk> [UNK] UNK <unknown> dog <END>", DEFAULT_TOKENIZER)
    vocabulary = Vocabulary.build(WordCounts.of([words, ["<end>", "<start>"]]).words)
    assert vocabulary.words == (*SPECIAL_WORDS, "a", "dog")
    assert vocabulary.encode(words) == [3, *[UNKNOWN] * 4, 4]
    assert vocabulary.encode(SPECIAL_WORDS) == [UNKNOWN] * 3


def test_unknown_words_pass_then_warn_then_refuse(caplog):
    def check(unknown):
        captions = [["a"] * (10 - unknown), ["yak"] * unknown]
        check_vocabulary(
            Vocabulary.build(WordCounts.of([["a"]]).words), WordCounts.of(captions), cure="Do this."
        )

    check(5)
    assert not caplog.text
    check(6)
    assert "60% of the training captions' words are unknown" in caplog.text
    with pytest.raises(GraphcapError, match=r"90% .* \(such as yak\)\. Do this\."):
        check(9)


def test_captions_without_words_are_refused():
    with pytest.raises(GraphcapError, match="hold no words"):
        check_vocabulary(Vocabulary.build(WordCounts.of([]).words), WordCounts.of([[]]), cure="")


@pytest.mark.parametrize(("long", "limit"), [(4, 20), (10, 35)])
def test_the_limit_grows_only_for_many_long_captions(long, limit):
    assert (
        fitting_limit(WordCounts.of([["a"] * 10] * (100 - long) + [["a"] * 35] * long), 20) == limit
    )


def test_a_limit_that_cuts_most_captions_is_named(caplog):
    captions = [["a"] * 30] * 3 + [["a"]]
    check_limits(WordCounts.of(captions), {"text.max_words": 30})
    assert not caplog.text
    check_limits(WordCounts.of(captions), {"text.max_words": 50, "search.max_words": 20})
    assert "75% of the training captions have over 20 words" in caplog.text
    assert "Train with --set search.max_words=30." in caplog.text
