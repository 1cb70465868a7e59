import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphcap.text.tokenizer import detokenize, tokenize
from graphcap.text.vocabulary import END, UNKNOWN, Vocabulary, WordCounts

STANFORD = {
    "A cat sleeps. A dog barks.": "a cat sleeps a dog barks",
    "A black-and-white t.v. (unplugged) on Main St. at 6:30": (
        "a black-and-white t.v. -lrb- unplugged -rrb- on main st. at 6:30"
    ),
    "The man's sign says \"don't walk\", 50% off!": "the man 's sign says do n't walk 50 % off",
    "Two dogs' bowls,a tub/shower... and M&M candy": "two dogs bowls a tub/shower and m&m candy",
    "It cannot be 5 o'clock -- they're late": "it can not be 5 o'clock they 're late",
    "A $3.50 slice.Next to a U.S. flag": "a $ 3.50 slice.next to a u.s. flag",
    "RAY'S TAVERN; a well- worn door": "ray 's tavern a well worn door",
}


@pytest.mark.parametrize(("text", "tokens"), STANFORD.items())
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_the_expected_tokens_are_stanfords():
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    found = PTBTokenizer().tokenize({text: [{"caption": text}] for text in STANFORD})
    assert {text: tokens for text, (tokens,) in found.items()} == STANFORD


@pytest.mark.parametrize(
    "messy",
    [
        "a man's\ncafe\n",
        "a man's\r\ncafe",
        "a man's ||| cafe",
        "  a  man's\tcafe . ",
        "A MAN'S CAFE",
        "a man’s cafe",
        "\ufeffa man's\u00a0ca\u00adfe",
    ],
)
def test_messy_text_gives_the_clean_tokens(messy):
    assert tokenize(messy) == ["a", "man", "'s", "cafe"]


@given(st.text(max_size=60))
def test_no_token_is_empty_or_holds_a_separator(text):
    assert all(token.split() == [token] and "|" not in token for token in tokenize(text))


@pytest.mark.parametrize("tokens", STANFORD.values())
def test_a_written_caption_is_read_back_as_its_words(tokens):
    words = tokens.split()
    assert tokenize(detokenize(words)) == words


def test_vocabulary():
    vocabulary = Vocabulary.build(
        WordCounts.of([["a", "cat", "'s"], ["a", "cat", "'s", "toy"]]).words, min_count=2
    )
    indices = vocabulary.encode(["a", "cat", "'s", "toy"])
    assert indices[-1] == UNKNOWN
    assert vocabulary.decode([*indices[:3], END, *indices]) == "a cat's"
