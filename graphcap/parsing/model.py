"""The network that tags a sentence, in one pass of a text model."""

from collections.abc import Container, Sequence
from functools import cache
from itertools import accumulate, chain
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.utils import to_dense_batch

from graphcap.encoders.text_model import Layer, TextModel
from graphcap.ops.products import Linear
from graphcap.parsing.config import TaggerConfig
from graphcap.parsing.tagging import COPY, IS, VERB, Link, Role, Tagging, Word, apply_edit

_MAX_PIECES = 8
"""Of one word, that the text model reads. Its label is copied whole."""
_REACH = 12
"""Longer distances count as this."""
_HEADS, _UNLEARNED = 8, -100


class _Words(NamedTuple):
    """A batch's words, each sentence's word 0 among them."""

    x: Tensor  # [words, channels]
    sentence: Tensor  # [words]
    place: Tensor  # [words], within the sentence
    lengths: list[int]


class _Pairs(NamedTuple):
    """Each object of a sentence with each of its mentions, as indices of words."""

    x: Tensor  # [pairs, hidden]
    subject: Tensor
    target: Tensor

    def take(self, index: Tensor) -> "_Pairs":
        return _Pairs(*(field[index] for field in self))


class Tagger(nn.Module):
    """Predicts roles and edits, then links given the roles, then verbs, then templates.

    Args:
        edits, templates: Those that it can predict, with `COPY` and `IS` first.
        labels: Those that an edit may give. Any label may be copied.
    """

    fingerprint: Tensor

    def __init__(
        self,
        config: TaggerConfig,
        edits: Sequence[str],
        templates: Sequence[str],
        labels: Container[str],
    ) -> None:
        super().__init__()
        self.edits, self.templates, self.labels, hidden = edits, templates, labels, config.hidden
        self.text = TextModel(
            config.text_model,
            rank=config.rank,
            dropout=config.dropout,
            flag="--set model.text_model=",
        )
        self.register_buffer("fingerprint", self.text.fingerprint())
        self.dropout = nn.Dropout(config.dropout)
        self.role = Linear(self.text.width, len(Role))
        self.edit = Linear(self.text.width, len(edits))
        self.narrow = Linear(self.text.width, hidden)
        self.role_embedding = nn.Embedding(len(Role), hidden)
        self.context = Layer.untrained(hidden, _HEADS, config.dropout)
        self.subject, self.target = Linear(hidden, 2 * hidden), Linear(hidden, 2 * hidden)
        self.distance = nn.Embedding(2 * (2 * _REACH + 1), hidden)  # In words, and in objects.
        self.pair = Linear(hidden, hidden)
        self.link = Linear(hidden, 1)
        self.verb_query, self.verb = Linear(hidden, hidden), Linear(hidden, hidden)
        self.verb_distance = nn.Embedding((2 * _REACH + 1) ** 2, 1)
        self.template = Linear(hidden, len(templates))
        for embedding in (self.role_embedding, self.distance, self.verb_distance):
            nn.init.normal_(embedding.weight, std=0.2)
        self._edit_ids = {edit: index for index, edit in enumerate(edits)}
        self._template_ids = {template: index for index, template in enumerate(templates)}
        self._pieces = cache(self.text.tokenize)

    def pieces(self, word: str) -> list[int]:
        return self._pieces(word)[:_MAX_PIECES] or self._pieces("[UNK]")

    def length(self, sentence: Sequence[str]) -> int:
        return sum(len(self.pieces(word)) for word in sentence)

    def _ints(self, values: Sequence) -> Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.role.weight.device)

    def _read(self, sentences: Sequence[Sequence[str]]) -> _Words:
        """A word is the mean of its first and last piece, and word 0 is [CLS]."""
        texts, firsts, lasts, row = [], [], [], 0
        for sentence in sentences:
            pieces = [self.pieces(word) for word in sentence]
            bounds = list(accumulate(map(len, pieces), initial=row + 1))
            texts.append(list(chain.from_iterable(pieces)))
            firsts += [row, *bounds[:-1]]
            lasts += [bound - 1 for bound in bounds]
            row = bounds[-1] + 1
        rows, lengths = self.text(texts), [len(sentence) + 1 for sentence in sentences]
        x = self.dropout(rows[self._ints(firsts)] + rows[self._ints(lasts)])
        places = self._ints(list(chain.from_iterable(map(range, lengths))))
        return _Words(x, (places == 0).cumsum(0) - 1, places, lengths)

    def _pair_up(self, words: _Words, roles: Tensor) -> tuple[_Words, _Pairs]:
        x = self.narrow(words.x)
        x = self.context(x + self.role_embedding(roles).to(x.dtype), words.lengths)
        is_object = roles == Role.OBJECT
        objects, mentions = is_object.nonzero()[:, 0], (roles >= Role.ATTRIBUTE).nonzero()[:, 0]
        rows, columns = (words.sentence[objects, None] == words.sentence[mentions]).nonzero().T
        subject, target, rank = objects[rows], mentions[columns], is_object.cumsum(0)
        added, multiplied = self.subject(x[objects])[rows].chunk(2, 1)
        other_added, other_multiplied = self.target(x[mentions])[columns].chunk(2, 1)
        distance = self.distance(_bucket(target - subject))
        distance = distance + self.distance(_bucket(rank[target] - rank[subject]) + 2 * _REACH + 1)
        pairs = F.gelu(added + other_added + multiplied * other_multiplied + distance)
        return words._replace(x=x), _Pairs(pairs + F.gelu(self.pair(pairs)), subject, target)

    def _verb_logits(self, words: _Words, links: _Pairs) -> Tensor:
        """[links, the longest sentence's words]."""
        keys, mask = to_dense_batch(words.x, words.sentence)
        sentence, query = words.sentence[links.subject], self.verb_query(links.x)
        logits = (keys[sentence] * query[:, None]).sum(2, dtype=torch.float) / query.size(1) ** 0.5
        places = torch.arange(keys.size(1), device=keys.device)
        after, before = (_bucket(places - words.place[end, None]) for end in links[1:])
        logits = logits + self.verb_distance(after * (2 * _REACH + 1) + before)[..., 0]
        return logits.masked_fill(~mask[sentence], -torch.inf)

    def _template_logits(self, words: _Words, links: _Pairs, verbs: Tensor) -> Tensor:
        """[links, templates]. `verbs` are places within their sentences."""
        verb_words = links.subject - words.place[links.subject] + verbs
        return self.template(F.gelu(links.x + self.verb(words.x[verb_words]))).float()

    def forward(self, taggings: Sequence[Tagging]) -> Tensor:
        """The negative log-likelihood of these taggings, as a mean over sentences."""
        taggings = sorted(taggings, key=lambda one: self.length([w.text for w in one.words[1:]]))
        words = self._read([[word.text for word in one.words[1:]] for one in taggings])
        gold = [word for one in taggings for word in one.words]
        roles = self._ints([word.role for word in gold])
        edits = self._ints([self._edit_ids.get(word.edit, 0) for word in gold])
        heads = roles >= Role.ATTRIBUTE
        loss = _loss(self.role(words.x), roles)
        loss = loss + _loss(self.edit(words.x[heads]), edits[heads])

        words, pairs = self._pair_up(words, roles)
        starts = accumulate(words.lengths, initial=0)
        gold_links = {
            (start + link.subject, start + link.target): link
            for start, one in zip(starts, taggings, strict=False)
            for link in one.links
        }
        found = list(map(gold_links.get, zip(pairs.subject.tolist(), pairs.target.tolist())))  # noqa: B905
        linked = self._ints([link is not None for link in found])
        logits = self.link(pairs.x)[:, 0].float()
        loss = loss + F.binary_cross_entropy_with_logits(logits, linked.float(), reduction="sum")

        links, kept = pairs.take(linked.bool()), [link for link in found if link]
        verbs = self._ints([link.verb for link in kept])
        templates = self._ints([self._template_ids.get(link.template, _UNLEARNED) for link in kept])
        loss = loss + _loss(self._verb_logits(words, links), verbs)
        loss = loss + _loss(self._template_logits(words, links, verbs), templates)
        return loss / len(taggings)

    @torch.no_grad()
    def tag(self, sentences: Sequence[Sequence[str]]) -> list[Tagging]:
        """The likeliest tagging of each. Sort them by `length`."""
        words = self._read(sentences)
        roles = _best_roles(self.role(words.x), words.place)
        tagged = iter(roles.tolist())
        taggings = [
            Tagging([Word(text, next(tagged)) for text in ("", *sentence)], [])
            for sentence in sentences
        ]
        self._add_edits(taggings, words, roles)
        self._add_links(taggings, *self._pair_up(words, roles), roles)
        return taggings

    def _add_edits(self, taggings: list[Tagging], words: _Words, roles: Tensor) -> None:
        """The likeliest edit of each mention that gives a known label."""
        heads = (roles >= Role.ATTRIBUTE).nonzero()[:, 0]
        logits = self.edit(words.x[heads])
        edited = logits.argmax(1) > 0
        columns = words.sentence[heads[edited]], words.place[heads[edited]]
        order = logits[edited].argsort(dim=1, descending=True, stable=True)
        for sentence, head, ranked in zip(*(c.tolist() for c in (*columns, order)), strict=True):
            tagging, edits = taggings[sentence], (self.edits[index] for index in ranked)
            mention = tagging.mention(head)
            edit = next(e for e in edits if e == COPY or apply_edit(mention, e) in self.labels)
            tagging.words[head] = tagging.words[head]._replace(edit=edit)

    def _add_links(
        self, taggings: list[Tagging], words: _Words, pairs: _Pairs, roles: Tensor
    ) -> None:
        logits = self.link(pairs.x)[:, 0].float()
        # An attribute describes at least its likeliest object.
        best = logits.new_full(roles.shape, -torch.inf)
        best.scatter_reduce_(0, pairs.target, logits, "amax")
        is_needed = (roles[pairs.target] == Role.ATTRIBUTE) & (logits == best[pairs.target])
        links = pairs.take((logits > 0) | is_needed)
        verbs = self._verb_logits(words, links).argmax(1)
        logits = self._template_logits(words, links, verbs)
        has_verb = self._ints([VERB in template for template in self.templates]).bool()
        templates = logits.masked_fill(has_verb & (verbs == 0)[:, None], -torch.inf).argmax(1)
        templates[roles[links.target] == Role.ATTRIBUTE] = self._template_ids[IS]
        ends = words.place[links.subject], words.place[links.target]
        columns = torch.stack([words.sentence[links.subject], *ends, verbs, templates], 1)
        for sentence, subject, target, verb, template in columns.tolist():
            taggings[sentence].links.append(Link(subject, target, verb, self.templates[template]))


def _bucket(distance: Tensor) -> Tensor:
    return distance.clamp(-_REACH, _REACH) + _REACH


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.float(), targets, reduction="sum", ignore_index=_UNLEARNED)


def _best_roles(logits: Tensor, places: Tensor) -> Tensor:
    """[words]. A word is inside a mention only if the next word goes on with it."""
    following = logits.argmax(1).roll(-1)
    is_last = (following == Role.NONE) | (places.roll(-1) == 0) | (places == 0)
    logits[is_last, Role.INSIDE] = -torch.inf
    return logits.argmax(1)
