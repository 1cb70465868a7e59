"""A causal model reads a graph and all its captions as one sequence, under a mask that is a tree.

Its linear layers get the tokens of all graphs in one line, without padding.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.decoders.hugging_face.attention import attend_by_graph, remaining_graphs
from graphcap.decoders.hugging_face.base import LanguageModelDecoder
from graphcap.decoders.interface import Captions, Memory, Stepper
from graphcap.graph.indexing import Padding, place_in_run, rank_in_group
from graphcap.ops.linear_layers import LinearLayers

_SPARE_STEPS = 8


class CausalDecoder(LanguageModelDecoder):
    """A caption continues its graph's prefix, whose last vector stands for the start token."""

    def word_vectors(self, tokens: Tensor) -> Tensor:
        return self.model.get_input_embeddings()(tokens)

    def plain_logits(self, prefix: Memory, captions: Captions) -> Tensor:
        """Padding comes last, where it needs no mask."""
        words = self.word_vectors(captions.inputs[:, 1:])
        x = F.pad(prefix.padded()[0][captions.graph], (0, 0, 0, words.size(1)))
        self.check_length(x.size(1))
        line = torch.arange(len(x), device=x.device)[:, None]
        steps = torch.arange(captions.inputs.size(1), device=x.device)
        place = prefix.ptr.diff()[captions.graph, None] - 1 + steps
        x = x.index_put((line, place[:, 1:]), words)
        return self.logits_at((line * x.size(1) + place)[captions.mask], inputs_embeds=x)

    def shared_logits(self, prefix: Memory, captions: Captions) -> Tensor:
        caption, step = captions.mask[:, 1:].nonzero().T
        words = self.word_vectors(captions.inputs[caption, step + 1])
        x, graph = torch.cat([prefix.x, words]), torch.cat([prefix.batch, captions.graph[caption]])
        after_prefix = prefix.ptr.diff()[captions.graph[caption]] + step
        position = torch.cat([place_in_run(prefix.batch), after_prefix])
        self.check_length(int(position.max()) + 1)

        column = rank_in_group(graph, graph)
        table = Padding.at(graph, column, len(prefix.ptr) - 1, int(column.max()) + 1)
        owner = table.pad(F.pad(caption + 1, (len(prefix.x), 0)))[:, None]  # 0 is the prefix.
        mask = ((owner == 0) | (owner == owner.mT)).tril()[:, None]

        places = (prefix.ptr[captions.graph + 1, None] - 1).repeat(1, captions.inputs.size(1))
        places[caption, step + 1] = torch.arange(len(prefix.x), len(x), device=x.device)
        return self.read(x, position, table, mask, places[captions.mask])

    def read(
        self,
        x: Tensor,
        position: Tensor,
        table: Padding,
        mask: Tensor,
        places: Tensor,
        with_cache: Callable[[Tensor], Tensor] = lambda new: new,
    ) -> Tensor:
        """[places, vocab_size], for a line of tokens.

        Args:
            x: [tokens, width].
            position: [tokens].
            table: Each token's graph and its place among the graph's tokens.
            mask: [graphs, 1, queries, keys]. The model makes none of its own when given such.
            places: The tokens whose logits are wanted.
            with_cache: From each layer's new keys, and then its values, to all of them.
        """

        def attend(_: nn.Module, *parts: Tensor, **options: Any) -> tuple[Tensor, None]:
            query, *new = (part[0].transpose(0, 1) for part in parts[:3])
            key, value = (with_cache(table.pad(part).transpose(1, 2)) for part in new)
            return attend_by_graph(table, query, key, value, mask, options)[None], None

        line = {"inputs_embeds": x[None], "position_ids": position[None]}
        return self.logits_at(places, **line, attention_mask=mask, attend=attend)

    def stepper(self, prefix: Memory) -> Stepper:
        return CausalStepper(self, prefix)


class CausalStepper:
    """Each graph has one cache: its prefix, and then the tokens of all its rows as they come.

    Reordering the rows moves nothing in it. It only changes which of its slots each row sees.

    Attributes:
        cache: Each layer's keys and then its values, as [graphs, heads, slots, channels].
        visible: [rows, slots in use].
        position: [rows], that of the next token.
    """

    def __init__(self, decoder: CausalDecoder, prefix: Memory) -> None:
        self.decoder, self.prefix, self.layers = decoder, prefix, LinearLayers(repeated=True)
        self.cache: list[Tensor] = []
        self.graphs, self.width, self.position = len(prefix.ptr) - 1, 1, prefix.ptr.diff()
        self.graph = torch.arange(self.graphs, device=prefix.x.device)
        self.length = int(self.position.max())
        self.visible = torch.arange(self.length, device=prefix.x.device) < self.position[:, None]

    def step(self, tokens: Tensor) -> Tensor:
        self.decoder.check_length(self.length)
        self.length += 1
        logits = self._read_tokens(tokens) if self.cache else self._read_prefix()
        return logits.to(torch.promote_types(logits.dtype, torch.float))

    def _read_prefix(self) -> Tensor:
        x, batch, ptr = self.prefix
        table = Padding(batch, ptr)
        mask = self.visible.new_ones(1, 1, table.width, table.width).tril()
        return self._read(x, table.column, table, mask, ptr[1:] - 1)[self.graph]

    def _read_tokens(self, tokens: Tensor) -> Tensor:
        column, rows = place_in_run(self.graph), torch.arange(len(tokens), device=tokens.device)
        table = Padding.at(self.graph, column, self.graphs, self.width)
        own = column[:, None] == torch.arange(self.width, device=column.device)
        self.visible = torch.cat([self.visible, own], dim=1)
        mask = table.pad(self.visible)[:, None]
        mask[..., 0] = True  # Padding attends to something too.
        x, self.position = self.decoder.word_vectors(tokens), self.position + 1
        return self._read(x, self.position - 1, table, mask, rows)

    def _read(
        self, x: Tensor, position: Tensor, table: Padding, mask: Tensor, places: Tensor
    ) -> Tensor:
        older, self.cache, slots = self.cache, [], self.visible.size(1)

        def with_cache(new: Tensor) -> Tensor:
            self.cache.append(_extended(older.pop(0), new, slots) if older else new)
            return self.cache[-1][:, :, :slots]

        with self.layers:
            return self.decoder.read(x, position, table, mask, places, with_cache)

    def reorder(self, rows: Tensor, width: int | None = None) -> None:
        self.graph, self.position = self.graph[rows], self.position[rows]
        self.visible, self.width = self.visible[rows], width or self.width
        if width and self.cache and (remaining := remaining_graphs(self.graph, self.graphs)):
            kept, self.graph = remaining
            self.cache, self.graphs = [part[kept] for part in self.cache], len(kept)

    def attention(self) -> None:
        return None


def _extended(cache: Tensor, new: Tensor, slots: int) -> Tensor:
    """With `new` at the end of its first `slots`. In place, unless autograd needs the old."""
    used = slots - new.size(2)
    if torch.is_grad_enabled():
        return torch.cat([cache[:, :, :used], new], dim=2)
    if cache.size(2) < slots:
        room = slots + max(_SPARE_STEPS * new.size(2), used // 2)
        old, cache = cache, cache.new_empty(*new.shape[:2], room, new.size(3))
        cache[:, :, :used] = old[:, :, :used]
    cache[:, :, used:slots] = new
    return cache
