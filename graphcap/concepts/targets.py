"""What a concept model learns of each image: how many of its captions say each thing."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, permutations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphcap.concepts.config import LabelConfig
from graphcap.graph.indexing import ranges
from graphcap.graph.labels import UNKNOWN, Labels
from graphcap.parsing.accounts import Account, Accounts
from graphcap.parsing.things import Nouns, is_amount
from graphcap.runtime.progress import track

# Captions name these, and no photo shows them.
_NO_THINGS = frozenset(
    """air area arrangement assortment back background bottom bunch camera center close-up closeup
    collection color corner direction distance edge end foreground front group he her him image it
    item kind lot middle number object one other part picture piece scene set setting she shot side
    size something sort stuff them they thing time top type up variety view way""".split()  # noqa: SIM905
)
PAIRED_MEMBERS = 3
"""Of a group, only so many are related to others."""


class Mention(NamedTuple):
    """One object of one caption."""

    nodes: list[int]
    name: str
    attributes: list[str]


def mentions(account: Account, nouns: Nouns) -> Iterator[list[Mention]]:
    """Each caption's. A group with several boxes is named and described member by member."""
    for parse, nodes in zip(account.parses, account.nodes, strict=True):
        found = []
        for place, (name, own) in enumerate(zip(parse.objects, nodes, strict=True)):
            attributes = [attribute for at, attribute in parse.attributes if at == place]
            if half := next((a for a in attributes if f"{a} {name}" in nouns.known), None):
                name, attributes = f"{half} {name}", [a for a in attributes if a != half]
            if len(own) > 1:
                name, attributes = nouns[name].singular, [a for a in attributes if not is_amount(a)]
            found.append(Mention(own, name, attributes))
        yield found


def commonest_labels(
    accounts: Accounts, indices: np.ndarray, config: LabelConfig
) -> tuple[Labels, list[str], set[str]]:
    """The labels to learn, each object label's kind, which is a label too, and the boxes' kinds."""
    nouns, classes = accounts.nouns, set[str]()
    names, attributes, predicates = Counter[str](), Counter[str](), Counter[str]()
    for index in track(indices.tolist(), "Counting labels", len(indices)):
        account = accounts[index]
        classes.update(account.kinds[: len(account.boxes)])
        for mention in chain.from_iterable(mentions(account, nouns)):
            names[mention.name] += nouns[mention.name].sort not in _NO_THINGS
            attributes.update(mention.attributes)
        predicates.update(name for parse in account.parses for _, name, _ in parse.relations)

    def commonest(counts: Counter[str], most: int) -> set[str]:
        return {name for name, count in counts.most_common(most) if count >= config.min_count}

    kinds = {name: nouns[name].sort for name in commonest(names, config.objects)}
    kinds |= {kind: kind for kind in (*kinds.values(), *classes)}
    lists = (
        kinds,
        commonest(predicates, config.predicates),
        commonest(attributes, config.attributes),
    )
    objects, *facts = ((UNKNOWN, *sorted(own)) for own in lists)
    return Labels(objects, facts[0], facts[1]), [kinds.get(name, name) for name in objects], classes


class Said(NamedTuple):
    """A batch's nodes, and what its captions say of them. Counts are of captions.

    Attributes:
        captions: [images].
        image: [nodes], ascending.
        nodes: [nodes, 3]: kind, position among the image's objects or else -1, and count.
        names: [rows, 3]: node, name and count.
        attributes: [rows, 3], likewise.
        pairs: [rows, 4]: subject, object, predicate and count, of nodes that one caption names.
            The predicate 0 is no relation.
    """

    captions: Tensor
    image: Tensor
    nodes: Tensor
    names: Tensor
    attributes: Tensor
    pairs: Tensor


class Targets:
    """`Said` for any of these images."""

    def __init__(self, accounts: Accounts, indices: np.ndarray, names: Labels) -> None:
        self.indices, self.nouns = np.unique(indices), accounts.nouns
        self._objects, self._predicates, self._attributes = (
            {name: index for index, name in enumerate(own)}
            for own in (names.objects, names.predicates, names.attributes)
        )
        self.captions = torch.from_numpy(accounts.store.lengths("captions")[self.indices]).long()
        images = track(self.indices.tolist(), "Reading targets", len(self.indices))
        rows = [self._rows(accounts[index]) for index in images]
        self._tables = [
            (torch.from_numpy(np.concatenate(table)), torch.tensor(list(map(len, table))))
            for table in zip(*rows, strict=True)
        ]
        self._starts = [lengths.cumsum(0) - lengths for _, lengths in self._tables]

    def __getitem__(self, indices: np.ndarray) -> Said:
        places, parts = torch.from_numpy(np.searchsorted(self.indices, indices)), []
        for (table, lengths), starts in zip(self._tables, self._starts, strict=True):
            owner, rows = ranges(starts[places], lengths[places])
            parts.append((owner, table[rows].long()))
        (image, nodes), *facts = parts
        first = torch.searchsorted(image, torch.arange(len(places)))
        for owner, table in facts:
            table[:, :-2] += first[owner, None]
        return Said(self.captions[places], image, nodes, *(table for _, table in facts))

    def _rows(self, account: Account) -> list[np.ndarray]:
        kinds = [self._objects.get(kind, 0) for kind in account.kinds]
        places = account.boxes + [-1] * (len(kinds) - len(account.boxes))
        said, names, attributes, pairs = (Counter[tuple[int, ...]]() for _ in range(4))
        for parse, own in zip(account.parses, mentions(account, self.nouns), strict=True):
            said.update({(node,) for mention in own for node in mention.nodes})
            names.update({(n, self._objects.get(m.name, 0)) for m in own for n in m.nodes})
            attributes.update(
                {
                    (n, self._attributes.get(a, 0))
                    for m in own
                    for a in m.attributes
                    for n in m.nodes
                }
            )
            pairs.update(self._pairs(own, parse.relations, kinds))
        nodes = [(kind, places[node], said[node,]) for node, kind in enumerate(kinds)]
        tables = [
            [(*key, count) for key, count in counts.items() if key[1] or counts is pairs]
            for counts in (names, attributes, pairs)
        ]
        return [
            np.array(table, np.int32).reshape(-1, width)
            for table, width in zip([nodes, *tables], (3, 3, 3, 4), strict=True)
        ]

    def _pairs(
        self, own: Sequence[Mention], relations: Iterable[tuple[int, str, int]], kinds: list[int]
    ) -> set[tuple[int, int, int]]:
        said = {(subject, target): name for subject, name, target in relations}
        members = [[n for n in mention.nodes[:PAIRED_MEMBERS] if kinds[n]] for mention in own]
        return {
            (subject, target, self._predicates.get(said.get(pair, ""), 0))
            for pair in permutations(range(len(own)), 2)
            for subject in members[pair[0]]
            for target in members[pair[1]]
            if subject != target
        }
