"""A run's label names, and the account of names that it does not know."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from graphcap.data.store import Store
from graphcap.graph.labels import UNKNOWN, Labels, translation
from graphcap.graph.scene_graph import NAMED_FIELDS, SceneGraph
from graphcap.runtime.distributed import gather
from graphcap.runtime.errors import GraphcapError, some


def names_in(store: Store, indices: np.ndarray, min_count: int = 1) -> Labels:
    """The unknown name, then in alphabetical order those that these images use."""
    columns = store.gather(list(NAMED_FIELDS), indices.tolist())
    lists = []
    for field, kind in NAMED_FIELDS.items():
        names, counts = getattr(store.names, kind), np.bincount(np.concatenate(columns[field]))
        used = {names[index] for index in np.flatnonzero(counts >= min_count)} - {UNKNOWN}
        lists.append((UNKNOWN, *sorted(used)))
    return Labels(lists[0], lists[1], lists[2])


class NameAudit:
    """Counts the labels that `who` meets and does not know, in the fields that it reads."""

    def __init__(self, who: str, known: Labels, fields: Sequence[str]) -> None:
        self.who, self.known, self.fields = who, known, fields
        self.shared: dict[str, float] = {}
        self._reset()

    def add(self, graph: SceneGraph) -> None:
        for field in self.fields:
            own, known = (
                getattr(names, NAMED_FIELDS[field]) for names in (graph.names, self.known)
            )
            places = translation(own, known)
            self.shared[field] = np.count_nonzero(places) / max(min(len(own), len(known) - 1), 1)
            labels, counts = graph[field].unique(return_counts=True)
            for label, count in zip(labels.tolist(), counts.tolist(), strict=True):
                self.seen[field] += count
                if not places[label]:
                    self.unknown[field][own[label]] += count

    def check(self, predicted: bool = False) -> None:
        """Raises if most names so far were unknown.

        `predicted` labels come from a model with a fixed vocabulary. Where that mostly agrees with
        ours, a photo of unusual things is no error.
        """
        for field, unknown in self.unknown.items():
            if 2 * unknown.total() <= self.seen[field] or (predicted and self.shared[field] >= 0.5):
                continue
            note, kind = self._note(field), NAMED_FIELDS[field]
            self._reset()
            if predicted:
                raise GraphcapError(f"{note} Give a --detector or --relations run with its labels.")
            raise GraphcapError(
                f"{note} Use a run trained on these labels, or rename them with "
                f"`graphcap prepare --set {kind}.aliases=FILE`."
            )

    def report(self, predicted: bool = False) -> list[str]:
        """Checks, gives a line on each field that had unknown names, and starts afresh."""
        shares = gather((self.seen, self.unknown, self.shared))
        self._reset()
        for seen, unknown, shared in shares:  # Of each process, if several share the work.
            self.seen += seen
            self.shared |= shared
            for field in self.fields:
                self.unknown[field] += unknown[field]
        self.check(predicted)
        notes = [self._note(field) for field in self.fields if self.unknown[field]]
        self._reset()
        return notes

    def _note(self, field: str) -> str:
        unknown = self.unknown[field]
        return (
            f"{self.who} does not know the labels of {unknown.total():,} of {self.seen[field]:,} "
            f"{NAMED_FIELDS[field]}: {some(name for name, _ in unknown.most_common())}."
        )

    def _reset(self) -> None:
        self.seen = Counter[str]()
        self.unknown = {field: Counter[str]() for field in self.fields}
