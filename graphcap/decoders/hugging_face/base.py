"""What causal and encoder-decoder models have in common as decoders."""

import logging
import math
from abc import abstractmethod
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.decoders.hugging_face.attention import IMPLEMENTATION
from graphcap.decoders.hugging_face.vocabulary import SubwordVocabulary
from graphcap.decoders.hugging_face.weights import Pretrained
from graphcap.decoders.interface import Captions, Decoder, Memory, Stepper
from graphcap.ops.linear_layers import LinearLayers
from graphcap.ops.products import Linear
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.modes import evaluating
from graphcap.vision.hub import quiet_loading

log = logging.getLogger(__name__)

_EXAMPLE = "a photo of"


class LanguageModelDecoder(Decoder):
    """Gives a pretrained model each of a graph's rows as a word vector (Mokady et al. 2021).

    Attributes:
        scale: The size of the model's word vectors, which is the unit of the new layers.
        ends: Two learned vectors that stand around the rows.
        shares_graphs: Whether the model can read a graph once for all its captions.
    """

    vocabulary: SubwordVocabulary
    scale: Tensor

    def __init__(self, pretrained: Pretrained, tokenizer: Any, channels: int) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.vocabulary = SubwordVocabulary(tokenizer, self.model.config)
        tokens, opening = self.vocabulary.tokens(_EXAMPLE), tokenizer.bos_token_id
        ids = torch.tensor([self.vocabulary.special.end if opening is None else opening, *tokens])
        vectors = self.word_vectors(ids).detach()
        self.register_buffer("scale", vectors[1:].square().mean().sqrt())
        self.ends = nn.Parameter(vectors[[0, -1]] / self.scale)
        width = vectors.size(1)
        self.projection = nn.Sequential(
            Linear(channels, width), nn.GELU(), Linear(width, width), nn.LayerNorm(width)
        )
        with torch.no_grad(), torch.autocast("cpu", enabled=False), quiet_loading():
            self.shares_graphs = self._can_share(vectors, tokens)
        if not self.shares_graphs:
            log.warning(
                f"{pretrained.name} cannot use graphcap's attention cache, so search will be slow."
            )
        self.train()  # transformers loads a model in eval mode.

    @property
    def model(self) -> Any:
        """The `transformers` model."""
        return self.pretrained.model

    @abstractmethod
    def word_vectors(self, tokens: Tensor) -> Tensor:
        """[tokens, width]: what the model has for text where it will get a graph's rows."""

    @abstractmethod
    def plain_logits(self, prefix: Memory, captions: Captions) -> Tensor:
        """[tokens, vocab_size] for `captions.mask`, as any model gives them: caption by caption."""

    @abstractmethod
    def shared_logits(self, prefix: Memory, captions: Captions) -> Tensor:
        """The same, with each graph read once."""

    @abstractmethod
    def stepper(self, prefix: Memory) -> Stepper: ...

    def prefix(self, memory: Memory) -> Memory:
        """Each graph as word vectors. An empty one still has the two around its rows."""
        graphs, rows = len(memory.ptr) - 1, self.projection(memory.x).to(self.ends.dtype)
        first, last = self.ends[:, None].expand(-1, graphs, -1)
        each = torch.arange(graphs, device=rows.device)
        batch = torch.cat([each, memory.batch, each])
        return Memory.of(self.scale * torch.cat([first, rows, last]), batch, graphs)

    def forward(self, memory: Memory, captions: Captions, label_smoothing: float = 0.0) -> Tensor:
        logits, targets = self._token_logits(memory, captions), captions.targets[captions.mask]
        return F.cross_entropy(logits, targets, reduction="sum", label_smoothing=label_smoothing)

    def logits(self, memory: Memory, captions: Captions) -> Tensor:
        logits = self._token_logits(memory, captions)
        padded = logits.new_zeros(*captions.inputs.shape, logits.size(1))
        return padded.index_put_((captions.mask,), logits)

    def _token_logits(self, memory: Memory, captions: Captions) -> Tensor:
        read = self.shared_logits if self.shares_graphs else self.plain_logits
        prefix = self.prefix(memory)
        with LinearLayers():
            return read(prefix, captions)

    def start(self, memory: Memory) -> Stepper:
        return self.stepper(self.prefix(memory)) if self.shares_graphs else super().start(memory)

    def logits_at(self, places: Tensor, **inputs: Any) -> Tensor:
        """`model(**inputs).logits.flatten(0, 1)[places]`, without computing the others."""

        def select(_: nn.Module, hidden: tuple[Tensor]) -> Tensor:
            return hidden[0].flatten(0, 1)[None, places]

        with self.model.get_output_embeddings().register_forward_pre_hook(select):
            return self.model(**inputs, use_cache=False).logits[0]

    @cached_property
    def positions(self) -> float:
        """The longest sequence that the model reads whole."""
        config = self.model.config.get_text_config(decoder=True)
        sizes = (
            getattr(config, key, None) for key in ("max_position_embeddings", "sliding_window")
        )
        return min((size for size in sizes if size and size > 0), default=math.inf)

    def check_length(self, length: int) -> None:
        if length > self.positions:
            raise GraphcapError(
                f"{self.pretrained.name} reads at most {self.positions:,} positions, and a graph "
                f"or its caption needs {length:,} here. Lower pruning.max_objects, "
                "pruning.max_relations or search.max_words, or choose a model that reads more."
            )

    def _can_share(self, vectors: Tensor, tokens: list[int]) -> bool:
        """Tries both ways on two graphs, since no flag of a model says that they must agree.

        They do not if it has attention code of its own, or mixes tokens in any other way.
        """
        prefix = Memory.of(vectors, (torch.arange(len(vectors)) > 0).long(), 2)
        other = [*tokens[:-1], tokens[0]]
        captions = Captions.of([[tokens, other], [tokens[1:]]], self.vocabulary.special)
        with evaluating(self):
            plain = self.plain_logits(prefix, captions)
            if not _agree(plain[0], plain[len(tokens) + 1]):
                raise GraphcapError(
                    f"{self.pretrained.name} reads ahead, as BERT does, so it cannot write. Choose "
                    "a causal or an encoder-decoder model, such as hf:distilbert/distilgpt2."
                )
            if self.model.config._attn_implementation != "sdpa":
                return False
            self.model.set_attn_implementation(IMPLEMENTATION)
            try:
                stepper = self.stepper(prefix)
                stepper.reorder(captions.graph, 2)
                stepped = torch.stack([stepper.step(step) for step in captions.inputs.T[:2]], 1)
                shared = self.shared_logits(prefix, captions)
                early = captions.mask.nonzero()[:, 1] < 2
                stepped = stepped[captions.mask[:, :2]]
                return _agree(plain, shared) and _agree(plain[early], stepped)
            except (RuntimeError, TypeError, ValueError, IndexError):
                return False


def _agree(logits: Tensor, others: Tensor) -> bool:
    return bool((logits - others).abs().max() <= 1e-4 * logits.abs().max())
