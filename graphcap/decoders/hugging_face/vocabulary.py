"""A language model's own tokens."""

import re
from collections.abc import Sequence
from typing import Any

from graphcap.runtime.errors import GraphcapError
from graphcap.text.vocabulary import SpecialTokens, Vocabulary, training_words

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_UNKNOWN = {"<unknown>", "<unk>", "<oov>"}


class SubwordVocabulary(Vocabulary):
    """`words` has each token's text, and is as long as the model's logits.

    Captions are spelled as graphcap's other decoders learn them, in lower case and without
    punctuation, before `subwords` splits them.
    """

    tokens_per_word = 2

    def __init__(self, subwords: Any, config: Any) -> None:
        size, end = config.get_text_config(decoder=True).vocab_size, subwords.eos_token_id
        if end is None or len(subwords) > size + len(subwords.get_added_vocab()) or end >= size:
            raise GraphcapError(
                f"The tokenizer of {config.name_or_path} has no end token, or is another model's. "
                "Choose a language model that writes text, such as hf:distilbert/distilgpt2."
            )
        texts = subwords.batch_decode([[token] for token in range(min(size, len(subwords)))])
        super().__init__([text.strip() for text in texts] + [""] * (size - len(texts)))
        self.subwords = subwords

        added = subwords.added_tokens_decoder.items()
        markers = {token for token, own in added if own.special or own.content.startswith("<")}
        controls = {token for token, text in enumerate(texts) if _CONTROL.search(text)}
        forbidden = {*markers, *subwords.all_special_ids, *controls, *range(len(texts), size)}
        start = getattr(config, "decoder_start_token_id", None)
        self.special = SpecialTokens(
            end if start is None else start,
            end,
            tuple(sorted(token for token in forbidden if token != end and token < size)),
        )

    def tokens(self, text: str) -> list[int]:
        words = [word for word in training_words(text, self.tokenizer) if word not in _UNKNOWN]
        if not words:
            return []
        # With a space, the first word is the same token as it is anywhere else.
        sentence = " " + self.tokenizer.detokenize(words)
        return self.subwords.encode(sentence, add_special_tokens=False, split_special_tokens=True)

    def decode(self, indices: Sequence[int]) -> str:
        """The sentence up to the first end token, without the bytes of unfinished characters."""
        length = [*indices, self.special.end].index(self.special.end)
        text = self.subwords.decode(indices[:length], skip_special_tokens=True)
        return " ".join(text.replace("\ufffd", "").split())
