"""Starts a captioner from another's weights, with the labels that the new data adds."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.label_embedding import LabelEmbedding
from graphcap.captioning.model import Captioner
from graphcap.data.store import Store
from graphcap.graph.labels import Labels
from graphcap.runs.names import names_in
from graphcap.text.vocabulary import SPECIAL_WORDS


def adapted(start: Captioner, store: Store, examples: np.ndarray) -> Captioner:
    """A model with `start`'s weights, the labels of both, and at most `text.commonest` words."""
    config: CaptioningConfig = start.config
    found, known = names_in(store, examples, config.nodes.min_count), start.names
    if not config.uses_relations(len(found.predicates) > 1):
        found = Labels(found.objects, (), found.attributes)
    if not config.reads_attributes:
        found = Labels(found.objects, found.predicates)
    names, words = Labels.union([known, found]), start.words
    if config.text.commonest and not config.text.pieces:  # Any piece may be needed.
        words = words[: len(SPECIAL_WORDS) + config.text.commonest]
    if (names, words) == (known, start.words):
        return start
    model = Captioner(config, start.manifest, names, words, start.folder)
    weights, initial = start.state_dict(), model.state_dict()
    for key, old in weights.items():
        if (new := initial.get(key, old)).shape == old.shape:
            continue
        if key.startswith("decoder."):  # The words that are kept come first.
            weights[key] = old[tuple(map(slice, new.shape))]
        else:
            _copy_by_name(old, new, _row_names(start, key), _row_names(model, key))
            weights[key] = new
    model.load_state_dict(weights)
    return model


def _row_names(model: Captioner, key: str) -> Sequence[str]:
    """What a branch's weight has a slice for."""
    if isinstance(owner := model.get_submodule(key.rpartition(".")[0]), LabelEmbedding):
        return owner.features
    _, branch, *path = key.split(".")
    names = model.branches[int(branch)].names
    if path[0] != "embedding":
        return names.predicates
    return names.attributes if path[1] == "attributes" else names.objects


def _copy_by_name(old: Tensor, new: Tensor, before: Sequence[str], after: Sequence[str]) -> None:
    """Fills a weight that has a slice for each label.

    It may hold several blocks of them, as for both directions of an edge, and then further slices,
    as for a self-loop. A weight of any other form stays as it was made.
    """
    dim, *others = (d for d in range(old.dim()) if old.size(d) != new.size(d))
    blocks, rest = divmod(new.size(dim) - old.size(dim), len(after) - len(before) or old.numel())
    further = old.size(dim) - blocks * len(before)
    if others or rest or further < 0:
        return
    place = {name: index for index, name in enumerate(_numbered(after))}
    moved = [place[name] for name in _numbered(before)]
    places = [block * len(after) + index for block in range(blocks) for index in moved]
    places += range(blocks * len(after), new.size(dim))
    new.index_copy_(dim, torch.tensor(places, device=new.device), old)


def _numbered(names: Sequence[str]) -> list[tuple[str, int]]:
    """In edge-as-node form, "light" may be both an object and an attribute."""
    seen, numbered = Counter[str](), []
    for name in names:
        numbered.append((name, seen[name]))
        seen[name] += 1
    return numbered
