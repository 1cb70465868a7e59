import shutil
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphcap.text.tokenizer import DEFAULT_TOKENIZER, detokenize, get_tokenizer, tokenize

AS_STANFORD = {
    "Zwei Männer überqueren die Straße.": "zwei männer überqueren die straße",
    "« C'est l'été », qu'il dit…": "c'est l'été qu'il dit",
    "¿Un niño? Sí": "¿ un niño sí",
    "Bạn bán bàn ở Đà Nẵng.": "bạn bán bàn ở đà nẵng",
    "Ilık çay, İki köpek": "ilık çay i\u0307ki köpek",
    "Ένας ΣΚΥΛΟΣ τρέχει.": "ένας σκυλος τρέχει",
    "Ёж и йод, по-русски": "ёж и йод по-русски",
    "كلبٌ يَجري، هنا": "كلبٌ يَجري ، هنا",
    "כֶּלֶב רץ": "כֶּלֶב רץ",
    "लाल-पीला कुत्ता है।": "लाल पीला कुत्ता है ।",
    "ஒரு நாய் ஓடுகிறது.": "ஒரு நாய் ஓடுகிறது",
    "একটি কুকুর": "একটি কুকুর",
    "개 3마리가 달린다.": "개 3마리가 달린다",
    "a ﬁsh, 1½ m², 30°C": "a ﬁsh 1 1/2 m ² 30 ° c",
    "€5, £5, ₹5 or US$5": "$ 5 # 5 5 or us$ 5",
    "a dog🐶 ❤️ 👨‍👩‍👧 :)": "a dog ❤ :-rrb-",
    "a <UNK> b<unk> [UNK] </s>": "a <unk> b <unk> -lsb- unk -rsb- </s>",
    "see http://a.org/b?c=1, www.a.org/bc or me@a.org.": (
        "see http://a.org/b?c=1 www.a.org/bc or me@a.org"
    ),
    "AT&T's truck., salt &amp; pepper": "at&t 's truck. salt & pepper",
}
OUR_OWN = {
    "两只（黑）狗，在3个TV上「跑」。": "两 只 -lrb- 黑 -rrb- 狗 在 3 个 tv 上 跑",
    "犬がボールを、𠮷！": "犬 が ボ ー ル を 𠮷",
    "สุนัขวิ่ง": "สุ นั ข วิ่ ง",
    "ໝາແລ່ນ": "ໝ າ ແ ລ່ ນ",
    "ឆ្កែរត់។": "ឆ្ កែ រ ត់",
    "ခွေးပြေး။": "ခွေး ပြေး",
    "کتاب\u200cها ಕನ್ನಡ അവന്\u200d": "کتاب\u200cها ಕನ್ನಡ അവന്\u200d",
}


@pytest.mark.parametrize(("text", "tokens"), (AS_STANFORD | OUR_OWN).items())
def test_tokens_in_either_normal_form_and_written_back(text, tokens):
    words = tokens.split()
    assert tokenize(text) == tokenize(unicodedata.normalize("NFD", text)) == words
    assert tokenize(detokenize(words)) == words


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_the_expected_tokens_are_stanfords():
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    found = PTBTokenizer().tokenize({text: [{"caption": text}] for text in AS_STANFORD})
    assert {text: tokens for text, (tokens,) in found.items()} == AS_STANFORD


@pytest.mark.parametrize(
    "caption",
    [
        "zwei männer führen (zügig) schöne hunde",
        "they're at AT&T's shop [closed] and don't pay $5 or €6 for 50%",
        "两只(黑)狗在3个tv上跑",
        "สุนัขวิ่ง",
        "कुत्ता है।",
        "개 3마리가 달린다",
    ],
)
def test_a_caption_is_written_as_people_write_it(caption):
    assert detokenize(DEFAULT_TOKENIZER.words(caption)) == caption


@given(st.text(max_size=40))
def test_normal_forms_agree(text):
    assert tokenize(unicodedata.normalize("NFC", text)) == tokenize(
        unicodedata.normalize("NFD", text)
    )


WORDS = sorted({word for tokens in (AS_STANFORD | OUR_OWN).values() for word in tokens.split()})


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*WORDS, "n't", "'re", "%", "t.v.", "-lcb-"]), max_size=8))
def test_any_words_that_a_model_writes_are_read_back(words):
    assert tokenize(detokenize(words)) == words


def test_the_latin_tokenizer_folds_accents_and_keeps_other_scripts_apart():
    latin = get_tokenizer("latin")
    assert latin.tokenize("Männer ở (Café) ﬁsh") == [
        "manner",
        "o",
        "-lrb-",
        "cafe",
        "-rrb-",
        "fish",
    ]
    words = latin.tokenize("कुत्ता 黑狗 白猫")
    assert words == ["क", "ु", "त", "्", "त", "ा", "黑狗", "白猫"]
    assert latin.tokenize(latin.detokenize(words)) == words
