"""Decoders from a graph's rows to tokens, and the search and sampling that all share."""

from graphcap.decoders.interface import Captions, Decoder, Memory, Stepper
from graphcap.decoders.lstm import LSTMDecoder
from graphcap.decoders.sampling import sample
from graphcap.decoders.search import Hypotheses, beam_search, log_probabilities
from graphcap.decoders.top_down import TopDownDecoder
from graphcap.decoders.transformer import TransformerDecoder

__all__ = [
    "Captions",
    "Decoder",
    "Hypotheses",
    "LSTMDecoder",
    "Memory",
    "Stepper",
    "TopDownDecoder",
    "TransformerDecoder",
    "beam_search",
    "log_probabilities",
    "sample",
]
