"""Pretrained language models of `transformers` as decoders: `decoder.name=hf:NAME`."""

from collections.abc import Callable
from functools import partial

from graphcap.decoders.hugging_face.base import LanguageModelDecoder
from graphcap.decoders.hugging_face.causal import CausalDecoder
from graphcap.decoders.hugging_face.encoder_decoder import EncoderDecoder
from graphcap.decoders.hugging_face.loading import load_language_model
from graphcap.decoders.hugging_face.weights import Pretrained
from graphcap.runtime.errors import GraphcapError


def find_decoder(name: str) -> Callable[..., LanguageModelDecoder]:
    """What builds the decoder `hf:NAME`."""
    return partial(language_model_decoder, name)


def language_model_decoder(
    name: str,
    channels: int,
    vocab_size: int | None = None,
    *,
    freeze: bool = False,
    learning_rate_scale: float = 0.05,
) -> LanguageModelDecoder:
    """A decoder around a causal or an encoder-decoder model.

    Args:
        name: Of a model on the Hugging Face hub, or its folder.
        channels: The width of the memory's rows.
        vocab_size: Unused, since the model brings its own tokens.
        freeze: Train only the new layers, and save only them.
        learning_rate_scale: The pretrained weights' share of `train.learning_rate`.
    """
    if not learning_rate_scale > 0:
        raise GraphcapError("Give decoder.learning_rate_scale above 0, or decoder.freeze=true.")
    model, tokenizer = load_language_model(name)
    pretrained = Pretrained(model, name, freeze=freeze, learning_rate_scale=learning_rate_scale)
    kind = EncoderDecoder if model.config.is_encoder_decoder else CausalDecoder
    return kind(pretrained, tokenizer, channels)
