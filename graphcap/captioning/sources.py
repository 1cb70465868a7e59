"""The tokens that a decoder may copy from a graph."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from graphcap.decoders.copying import Place, Sources
from graphcap.graph.edge_as_node import ROLES
from graphcap.graph.indexing import ranges
from graphcap.graph.labels import UNKNOWN, UNLABELLED
from graphcap.graph.scene_graph import SceneGraph
from graphcap.text.forms import attribute_forms, noun_forms, predicate_forms
from graphcap.text.vocabulary import Vocabulary

_OBJECT, _PREDICATE, _ATTRIBUTE = range(len(ROLES))  # As `node_type` has them.
_LONGEST_LABEL = 64  # Tokens. No caption has room for more.
_REMEMBERED_LABELS = 1 << 17

Spelling = list[tuple[int, int, int]]
"""A label's (token, place, role), for each token of each of its forms."""


class SourceReader:
    """Reads the labels of the nodes, and with `attributes` those of their attributes.

    An edge's label is left out: it must reach the decoder through the encoder, or an ablation
    would credit an encoder with edges that it ignores. In edge-as-node form it is a node's.
    """

    def __init__(self, vocabulary: Vocabulary, *, attributes: bool) -> None:
        self.vocabulary, self.attributes = vocabulary, attributes
        self._spellings: dict[tuple[str, int], Spelling] = {}

    def __call__(self, graph: SceneGraph, x: Tensor) -> Sources:
        """`x` is [nodes, channels]."""
        kinds = graph.node_type.clamp(_OBJECT, _ATTRIBUTE)
        node, spelled = self._read(graph.names.objects, graph.label, kinds)
        if self.attributes:
            kinds = torch.full_like(graph.attribute_type, _ATTRIBUTE)
            attribute, more = self._read(graph.names.attributes, graph.attribute_type, kinds)
            node, order = torch.cat([node, graph.attribute_node[attribute]]).sort(stable=True)
            spelled = torch.cat([spelled, more])[order]
        token, place, role = spelled.unbind(1)
        return Sources(token, place, role, node, graph.batch[node], x)

    def _read(self, names: Sequence[str], indices: Tensor, kinds: Tensor) -> tuple[Tensor, Tensor]:
        """For each token of these labels: its label's place in `indices`, and its `Spelling`."""
        used, rows = (indices * len(ROLES) + kinds).unique(return_inverse=True)
        pairs = (divmod(key, len(ROLES)) for key in used.tolist())
        spellings = [self._remembered(names[index], kind) for index, kind in pairs]
        table = np.array([row for own in spellings for row in own], dtype=np.int64).reshape(-1, 3)
        lengths = indices.new_tensor(list(map(len, spellings)))
        owner, places = ranges((lengths.cumsum(0) - lengths)[rows], lengths[rows])
        return owner, torch.from_numpy(table).to(indices.device)[places]

    def _remembered(self, label: str, kind: int) -> Spelling:
        if (spelling := self._spellings.get((label, kind))) is None:
            spelling = [] if label in (UNKNOWN, UNLABELLED) else self._spell(label, kind)
            if len(self._spellings) < _REMEMBERED_LABELS:
                self._spellings[label, kind] = spelling
        return spelling

    def _spell(self, label: str, kind: int) -> Spelling:
        text = label.lower().replace("_", " ")
        spelling: Spelling = []
        forms = (noun_forms, predicate_forms, attribute_forms)[kind](text)
        for number, form in enumerate(forms):
            tokens = self.vocabulary.tokens(form)[:_LONGEST_LABEL]
            lengths = [length for _, length in self.vocabulary.spans(tokens)]
            # Verbs are irregular in -s and -ed, so those count only as words of the vocabulary.
            if not lengths or (number > 1 and lengths[0] > 1):
                continue
            places = []
            for length in lengths:
                places += [Place.STARTS_WORD, *[0] * (length - 1)]
                places[-1] |= Place.ENDS_WORD
            places[0] |= Place.STARTS_FORM | Place.STARTS_LABEL * (not spelling)
            places[-1] |= Place.ENDS_FORM
            places[lengths[0] - 1 if kind == _PREDICATE else -1] |= Place.ENDS_HEAD
            role = number + 2 if kind == _PREDICATE else kind // 2
            spelling += [(*pair, role) for pair in zip(tokens, places, strict=True)]
        return spelling
