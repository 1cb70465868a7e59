"""Lets any decoder copy the words of a graph's labels, after Gu et al.'s CopyNet,
https://arxiv.org/abs/1603.06393.
"""

from collections.abc import Sequence
from enum import IntFlag, auto
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphcap.decoders.interface import Captions, Decoder, Memories, Stepper
from graphcap.decoders.packing import PackedCaptions, PackedDecoder, listed
from graphcap.graph.indexing import Padding, place_in_run, rank_in_group
from graphcap.ops.autograd import must_be_called
from graphcap.ops.cross_entropy import sampled_layer
from graphcap.ops.products import Linear, rounded_product
from graphcap.text.vocabulary import END, START

ROLES = 6
"""An object, an attribute, and a predicate in each of its four forms."""

_KEY_WIDTH = 60
_PROGRESS_PRIOR = (8.0, 3.0, -2.0, 1.0)
"""The first weights of a source that goes on with a word, that goes on with a label, and that has
been said, and of what is unsaid against the end."""
QUERY_WIDTH = _KEY_WIDTH + len(_PROGRESS_PRIOR)
_NEVER = -1e30


class Place(IntFlag):
    """Where a token stands. A label has one form or several, each of one word or several."""

    ENDS_WORD = auto()
    ENDS_FORM = auto()
    ENDS_HEAD = auto()
    """It ends the word by which the label counts as said."""
    STARTS_WORD = auto()
    STARTS_FORM = auto()
    STARTS_LABEL = auto()


class Sources(NamedTuple):
    """The tokens of a batch's labels, grouped by graph and in order within a label.

    Attributes:
        token: [sources].
        place: [sources], each one's `Place`.
        role: [sources], under `ROLES`.
        node: [sources], its label's row of `x`.
        graph: [sources].
        x: [nodes, channels].
    """

    token: Tensor
    place: Tensor
    role: Tensor
    node: Tensor
    graph: Tensor
    x: Tensor


class CopyMemory(NamedTuple):
    memory: Memories
    sources: Sources
    graphs: int


class Progress(NamedTuple):
    """[captions, sources] each: whether it was just written, and whether its label ever was."""

    written: Tensor
    said: Tensor


class Step(NamedTuple):
    """What follows from a caption's tokens so far.

    Attributes:
        inputs: [captions], what the inner decoder reads for the last one.
        features: [captions, sources, 3]: whether each goes on with a word, with a label, and
            whether it has been said.
        allowed: [captions, sources]. The middle of a word may only follow its beginning.
    """

    inputs: Tensor
    features: Tensor
    allowed: Tensor


class _Table(NamedTuple):
    """[graphs or captions, sources] each. Padding is the start token, which no caption holds.

    Attributes:
        label: The column at which its label begins.
        stand_in: For a piece of a word, the token that tells the inner decoder its role and its
            place. Its letters would only distract.
    """

    token: Tensor
    starts_word: Tensor
    starts_form: Tensor
    ends_head: Tensor
    label: Tensor
    stand_in: Tensor

    def select(self, rows: Tensor) -> "_Table":
        return _Table(*(column.index_select(0, rows) for column in self))

    def begin(self) -> Progress:
        return Progress(*[torch.zeros_like(self.starts_word)] * 2)

    def advance(self, progress: Progress, tokens: Tensor) -> tuple[Progress, Step]:
        written = (self.token == tokens[:, None]) & (self.starts_word | _shift(progress.written))
        heads = torch.zeros_like(written).scatter_add_(1, self.label, written & self.ends_head)
        said, follows = progress.said | heads.gather(1, self.label), _shift(written)
        features = follows & ~self.starts_word, follows & ~self.starts_form, said
        allowed = (self.starts_word | follows) & (self.token != START)
        inputs = tokens.maximum((self.stand_in * written).amax(1))
        return Progress(written, said), Step(inputs, torch.stack(features, dim=-1), allowed)


def _shift(written: Tensor) -> Tensor:
    return F.pad(written[:, :-1], (1, 0))


class _Keys(NamedTuple):
    """[graphs, sources, key width], and [graphs, sources]: how much each label wants to be said."""

    keys: Tensor
    need: Tensor

    def score(
        self, query: Tensor, graph: Tensor, by_graph: Padding, step: Step
    ) -> tuple[Tensor, Tensor]:
        """For [rows, QUERY_WIDTH] queries: the sources' scores, and what the end's logit loses."""
        content, weights, urge = query.to(self.keys.dtype).split([_KEY_WIDTH, 3, 1], dim=1)
        with torch.autocast(query.device.type, enabled=False):  # A CPU compiles each bf16 shape.
            match = by_graph.unpad(by_graph.pad(content) @ self.keys.mT)
        scores = match / _KEY_WIDTH**0.5 + (step.features * weights[:, None]).sum(-1)
        unsaid = self.need.index_select(0, graph) * ~step.features[..., -1]
        return scores.masked_fill(~step.allowed, _NEVER), F.softplus(urge[:, 0]) * unsaid.sum(1)


class CopyingDecoder(Decoder):
    """One softmax over a decoder's logits and the sources, in which equal tokens add up.

        p(y) ∝ exp(logit_y) + Σ_{j: token_j = y} exp(q · k_j / √d + w · f_j)
        k_j = W x_node(j) + E token_j + P (place_j, role_j)

    f_j says whether source j goes on with what was just written, and whether it has been said. The
    logit of the end falls by a learned amount for each label that has not.

    Args:
        inner: A decoder of `vocab_size + QUERY_WIDTH` logits, of which the last are q and w.
        channels: The width of a node.
        vocab_size: The number of tokens.
    """

    def __init__(self, inner: Decoder, channels: int, vocab_size: int) -> None:
        super().__init__()
        self.inner, self.vocab_size = inner, vocab_size
        self.node_key = Linear(channels, _KEY_WIDTH + 1)
        self.token_key = nn.Embedding(vocab_size, _KEY_WIDTH + 1)
        self.place_key = nn.Embedding(ROLES << len(Place), _KEY_WIDTH + 1)
        for embedding in (self.token_key, self.place_key):
            nn.init.zeros_(embedding.weight)

    @property
    def output_bias(self) -> Tensor | None:
        bias = self.inner.output_bias
        return None if bias is None else bias[: self.vocab_size]

    @torch.no_grad()
    def set_prior(self, counts: Tensor) -> None:
        super().set_prior(counts)
        if (bias := self.inner.output_bias) is not None:
            bias[-len(_PROGRESS_PRIOR) :] = bias.new_tensor(_PROGRESS_PRIOR)

    def forward(self, memory: Any, captions: Captions, label_smoothing: float = 0.0) -> Tensor:
        keys, table, steps = self._follow(memory, captions)
        logits, targets, query, cells = self._generate(
            memory.memory, captions._replace(inputs=steps.inputs), label_smoothing
        )
        scores, penalty, token = _score_cells(keys, table, steps, query, captions.graph, cells)
        # The end is the first token of a sampled softmax too.
        logits = logits.index_add_(1, targets.new_tensor([END]), -penalty[:, None].to(logits.dtype))
        own = logits[torch.arange(len(logits), device=logits.device), targets].to(scores.dtype)
        own_loss = F.cross_entropy(logits, targets, reduction="none")
        total = torch.logaddexp(own + own_loss, scores.logsumexp(1))
        fitting = scores.masked_fill(token != captions.targets[cells][:, None], _NEVER)
        chosen = torch.logaddexp(own, fitting.logsumexp(1))
        if label_smoothing:
            chosen = chosen.lerp(logits.mean(1, dtype=scores.dtype), label_smoothing)
        return (total - chosen).sum()

    def logits(self, memory: Any, captions: Captions) -> Tensor:
        keys, table, steps = self._follow(memory, captions)
        outputs = self.inner.logits(memory.memory, captions._replace(inputs=steps.inputs))
        cells = captions.mask.nonzero().unbind(1)
        logits, query = outputs[cells].split([self.vocab_size, QUERY_WIDTH], dim=1)
        merged = _merged(logits, *_score_cells(keys, table, steps, query, captions.graph, cells))
        return merged.new_zeros(*outputs.shape[:2], self.vocab_size).index_put(cells, merged)

    def start(self, memory: Any) -> Stepper:
        return CopyingStepper(self.inner.start(memory.memory), *self._bind(memory))

    def _generate(
        self, memory: Any, captions: Captions, label_smoothing: float
    ) -> tuple[Tensor, Tensor, Tensor, Sequence[Tensor]]:
        """For each token: logits, the target's column of them, a query, and (caption, step)."""
        inner, sizes = self.inner, [self.vocab_size, QUERY_WIDTH]
        if not isinstance(inner, PackedDecoder) or must_be_called(inner.output):
            cells = captions.mask.nonzero().unbind(1)
            logits, query = inner.logits(memory, captions)[cells].split(sizes, dim=1)
            return logits.clone(), captions.targets[cells], query, cells
        packed = PackedCaptions(captions)
        hidden = inner.hidden_states(listed(memory), packed)
        (matrix, query_matrix), (bias, query_bias) = (
            part.split(sizes) for part in (inner.output.weight, inner.output.bias)
        )
        sampled = inner.sampled_words if self.training and not label_smoothing else 0
        matrix, bias, targets = sampled_layer(matrix, bias, packed.targets, sampled)
        logits = rounded_product(hidden, matrix.T)
        query = rounded_product(hidden, query_matrix.T) + query_bias
        return logits + bias.to(logits.dtype), targets, query, (packed.caption, packed.position)

    def _bind(self, memory: CopyMemory) -> tuple[_Keys, _Table]:
        token, place, role, node, graph, x = memory.sources
        ptr = torch.searchsorted(graph, torch.arange(memory.graphs + 1, device=graph.device))
        padding = Padding(graph, ptr)
        has = {bit: place & bit > 0 for bit in Place}
        keys = self.token_key(token) + self.place_key(place * ROLES + role) + self.node_key(x)[node]
        need = F.softplus(keys[:, -1]) * has[Place.STARTS_LABEL]
        is_piece = ~(has[Place.STARTS_WORD] & has[Place.ENDS_WORD])
        ending = place & (Place.ENDS_WORD | Place.ENDS_FORM)
        columns = (
            has[Place.STARTS_WORD],
            has[Place.STARTS_FORM],
            has[Place.ENDS_HEAD],
            (padding.column * has[Place.STARTS_LABEL]),
            (self.vocab_size + ending * ROLES + role) * is_piece,
        )
        table = _Table(padding.pad(token - START) + START, *map(padding.pad, columns))
        keys_and_needs = _Keys(padding.pad(keys[:, :-1]), padding.pad(need))
        return keys_and_needs, table._replace(label=table.label.cummax(1).values)

    def _follow(self, memory: CopyMemory, captions: Captions) -> tuple[_Keys, _Table, Step]:
        """With each caption's table, and its `Step` after each input: [captions, steps, ...]."""
        keys, table = self._bind(memory)
        table = table.select(captions.graph)
        progress, steps = table.begin(), []
        for tokens in captions.inputs.T:
            progress, step = table.advance(progress, tokens)
            steps.append(step)
        return keys, table, Step(*(torch.stack(part, 1) for part in zip(*steps, strict=True)))


def _score_cells(
    keys: _Keys, table: _Table, steps: Step, query: Tensor, graph: Tensor, cells: Sequence[Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """`_Keys.score` after each (caption, step) of `cells`, and the sources' tokens."""
    graph = graph[cells[0]]
    slot = rank_in_group(graph, graph)
    by_graph = Padding.at(graph, slot, len(keys.keys), int(slot.max()) + 1)
    step = Step(*(part[*cells] for part in steps))
    return *keys.score(query, graph, by_graph, step), table.token[cells[0]]


def _merged(logits: Tensor, scores: Tensor, penalty: Tensor, token: Tensor) -> Tensor:
    """[rows, vocab_size]: log(exp(logits) + Σ exp(scores) of the sources with that token)."""
    logits, column = logits.to(scores.dtype), torch.arange(token.size(1), device=token.device)
    # Each token's sources add up in the column of its first.
    ordered, order = token.sort(stable=True)
    first = order.gather(1, torch.searchsorted(ordered, token.contiguous()))
    top = scores.detach().amax(1, keepdim=True)
    mass = torch.zeros_like(scores).scatter_add(1, first, (scores - top).exp())
    copied = mass.clamp(min=torch.finfo(mass.dtype).tiny).log() + top
    own = logits.gather(1, token)
    gain = (torch.logaddexp(own, copied) - own).masked_fill(first != column, 0)
    changes = torch.cat([gain, -penalty[:, None]], dim=1)
    return logits.scatter_add(1, F.pad(token, (0, 1), value=END), changes)


class CopyingStepper:
    def __init__(self, inner: Stepper, keys: _Keys, table: _Table) -> None:
        self.inner, self.keys, self.all_sources = inner, keys, table
        self.progress = table.begin()
        self._assign_rows(torch.arange(len(keys.need), device=keys.need.device), 1)

    def _assign_rows(self, graph: Tensor, width: int) -> None:
        self.graph, self.table = graph, self.all_sources.select(graph)
        self.by_graph = Padding.at(graph, place_in_run(graph), len(self.keys.need), width)

    def step(self, tokens: Tensor) -> Tensor:
        self.progress, step = self.table.advance(self.progress, tokens)
        logits, query = self.inner.step(step.inputs).tensor_split([-QUERY_WIDTH], dim=1)
        scores, penalty = self.keys.score(query, self.graph, self.by_graph, step)
        return _merged(logits, scores, penalty, self.table.token)

    def reorder(self, rows: Tensor, width: int | None = None) -> None:
        self.inner.reorder(rows, width)
        self.progress = Progress(*(part.index_select(0, rows) for part in self.progress))
        if width is not None:
            self._assign_rows(self.graph[rows], width)

    def attention(self) -> Tensor | None:
        return self.inner.attention()
