"""Labels that a model was not trained on, carried through views beside those that it was."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from operator import is_not

import numpy as np
import torch
from torch import Tensor

from graphcap.graph.labels import UNKNOWN, Labels
from graphcap.graph.scene_graph import NAMED_FIELDS, SceneGraph


class Unseen(str):
    """Such a label. A view that builds its names from a graph's passes the mark on."""

    __slots__ = ()


def with_unseen(graph: SceneGraph, known: Labels) -> SceneGraph:
    """The graph under the `known` names, followed by its other names as `Unseen`."""
    graph = graph.unified()
    kinds = NAMED_FIELDS.values()
    if all(_extends(getattr(graph.names, kind), getattr(known, kind)) for kind in kinds):
        return graph
    names = _extended(known, graph.names)
    return graph.relabel(names).replace(names)  # Names that are equal may still lack the marks.


def _extends(names: tuple[str, ...], known: tuple[str, ...]) -> bool:
    first, rest = names[: len(known)], names[len(known) :]
    return first == known and Unseen not in set(map(type, first)) and not is_seen(rest).any()


@lru_cache(maxsize=8)
def _extended(known: Labels, given: Labels) -> Labels:
    both, lists = Labels.union([known, given]), []
    for kind in NAMED_FIELDS.values():
        own = getattr(known, kind)
        lists.append((*own, *map(Unseen, getattr(both, kind)[len(own) :])))
    return Labels(lists[0], lists[1], lists[2])


def without_unseen(graph: SceneGraph, known: Labels) -> SceneGraph:
    """The graph under `known`, which are its names less the unseen. Those become `UNKNOWN`."""
    fields = {
        key: known_indices(names, graph[key])
        for key, kind in NAMED_FIELDS.items()
        if len(names := getattr(graph.names, kind)) > len(getattr(known, kind))
    }
    return graph.replace(known, **fields) if fields else graph


def known_indices(names: Sequence[str], indices: Tensor) -> Tensor:
    """Indices into `names` as indices into those of them that are not unseen.

    A view may join several lists. An unseen name becomes the `UNKNOWN` that its own begins with.
    """
    seen = is_seen(names)
    places = seen.cumsum() - 1
    if not seen.all():
        last_unknown = np.maximum.accumulate(places * (np.array(names, dtype=object) == UNKNOWN))
        places = np.where(seen, places, last_unknown)
    return torch.as_tensor(places, device=indices.device)[indices]


def is_seen(names: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(is_not, map(type, names), repeat(Unseen)), bool, len(names))
