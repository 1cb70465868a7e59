"""An encoder-decoder model has a graph as its memory, to which all its captions attend together."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache
from transformers.modeling_outputs import BaseModelOutput

from graphcap.decoders.hugging_face.attention import (
    attend_by_graph,
    remaining_graphs,
    standard_attention,
)
from graphcap.decoders.hugging_face.base import LanguageModelDecoder
from graphcap.decoders.interface import Captions, Memory, Stepper
from graphcap.graph.indexing import Padding, place_in_run, rank_in_group
from graphcap.ops.linear_layers import LinearLayers


class EncoderDecoder(LanguageModelDecoder):
    """A graph's prefix takes the place of an encoded sentence.

    It skips the model's own encoder, which learns more slowly to pass it on.
    """

    def word_vectors(self, tokens: Tensor) -> Tensor:
        return self.model.get_encoder()(input_ids=tokens[None]).last_hidden_state[0]

    def plain_logits(self, prefix: Memory, captions: Captions) -> Tensor:
        states, mask = (part[captions.graph] for part in prefix.padded())
        memory = {"encoder_outputs": BaseModelOutput(states), "attention_mask": mask}
        return self._teacher_forced(captions, memory)

    def shared_logits(self, prefix: Memory, captions: Captions) -> Tensor:
        captions = Captions(*(part[captions.length > 0] for part in captions))
        graph = captions.graph.repeat_interleave(captions.inputs.size(1))
        column = rank_in_group(graph, graph)
        table = Padding.at(graph, column, len(prefix.ptr) - 1, int(column.max()) + 1)
        return self._teacher_forced(captions, _shared_memory(*prefix.padded(), table))

    def _teacher_forced(self, captions: Captions, memory: dict[str, Any]) -> Tensor:
        self.check_length(captions.inputs.size(1))
        inputs = captions.inputs.contiguous()
        return self.logits_at(captions.mask.flatten(), decoder_input_ids=inputs, **memory)

    def stepper(self, prefix: Memory) -> Stepper:
        return EncoderDecoderStepper(self, prefix)


def _shared_memory(states: Tensor, mask: Tensor, table: Padding) -> dict[str, Any]:
    """A model's arguments. A mask of four dimensions reaches cross-attention as it is."""
    mask = mask[:, None, None]

    def attend(module: nn.Module, *parts: Tensor, **options: Any) -> tuple[Tensor, None]:
        query, key, value, given = parts
        if given is not mask:
            return standard_attention(module, *parts, **options)
        query = query.transpose(1, 2)
        result = attend_by_graph(table, query.flatten(0, 1), key, value, mask, options)
        return result.unflatten(0, query.shape[:2]), None

    return {"encoder_outputs": BaseModelOutput(states), "attention_mask": mask, "attend": attend}


class EncoderDecoderStepper:
    """Uses the model's own cache, but with one line of cross-attention for each graph."""

    def __init__(self, decoder: EncoderDecoder, prefix: Memory) -> None:
        self.decoder, self.layers, self.length = decoder, LinearLayers(repeated=True), 0
        self.states, self.mask = prefix.padded()
        self.graph, self.width = torch.arange(len(self.mask), device=self.mask.device), 1
        self.caches: dict[str, Any] = {}  # By the model's name for it, which varies with versions.

    def step(self, tokens: Tensor) -> Tensor:
        self.length += 1
        self.decoder.check_length(self.length)
        table = Padding.at(self.graph, place_in_run(self.graph), len(self.mask), self.width)
        inputs = _shared_memory(self.states, self.mask, table) | self.caches
        with self.layers:
            output = self.decoder.model(decoder_input_ids=tokens[:, None], use_cache=True, **inputs)
        self.caches = {name: part for name, part in output.items() if isinstance(part, Cache)}
        return output.logits[:, 0].to(torch.promote_types(output.logits.dtype, torch.float))

    def reorder(self, rows: Tensor, width: int | None = None) -> None:
        self.graph, self.width = self.graph[rows], width or self.width
        for cache in self.caches.values():
            cache.self_attention_cache.reorder_cache(rows)
        if width and (remaining := remaining_graphs(self.graph, len(self.mask))):
            kept, self.graph = remaining
            self.states, self.mask = self.states[kept], self.mask[kept]
            for cache in self.caches.values():
                cache.cross_attention_cache.reorder_cache(kept)

    def attention(self) -> None:
        return None
