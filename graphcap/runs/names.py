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
    lists = []
    for field, kind in NAMED_FIELDS.items():
        names, counts = getattr(store.names, kind), np.bincount(store.values(field, indices))
        used = {names[index] for index in np.flatnonzero(counts >= min_count)} - {UNKNOWN}
        lists.append((UNKNOWN, *sorted(used)))
    return Labels(lists[0], lists[1], lists[2])


class NameAudit:
    """Counts the labels that `who` meets and does not know, in the fields that it reads.

    One that `reads_text` can take any label, and so refuses none. Graphs of over
    `most_objects` are counted too.
    """

    def __init__(
        self,
        who: str,
        known: Labels,
        fields: Sequence[str],
        *,
        reads_boxes: bool = False,
        reads_text: bool = False,
        most_objects: int | None = None,
    ) -> None:
        self.who, self.known, self.fields = who, known, fields
        self.reads_boxes, self.reads_text = reads_boxes, reads_text
        self.most_objects = most_objects
        self.shared: dict[str, float] = {}
        self._reset()

    def add(self, graph: SceneGraph) -> None:
        if self.most_objects:
            self.seen["large"] += int((graph.membership()[1].diff() > self.most_objects).sum())
        if self.reads_boxes:
            self.seen["without a box"] += int((~graph.box.any(1)).sum())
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

    def mostly_unknown(self, predicted: bool = False) -> str | None:
        """A field in which most names so far were unknown, and which would be refused.

        `predicted` labels come from a model with a fixed vocabulary. Where that mostly agrees with
        ours, a photo of unusual things does not count.
        """
        for field, unknown in () if self.reads_text else self.unknown.items():
            agrees = predicted and self.shared.get(field, 1) >= 0.5
            if 2 * unknown.total() > self.seen[field] and not agrees:
                return field
        return None

    def notes(self, *, strict: bool = False, predicted: bool = False) -> list[str]:
        """A line on each field that had unknown names, after which it starts afresh.

        With `strict`, it raises where most were.
        """
        notes = {field: self._note(field) for field in self.fields if self.unknown[field]}
        field, boxless = self.mostly_unknown(predicted), self.seen["without a box"]
        if large := self.seen["large"]:
            notes["large"] = (
                f"{self.who} learned to say graphs of at most {self.most_objects} objects whole, "
                f"and may garble the {large:,} that have more. Give it a part of each."
            )
        self._reset()
        if strict and field and predicted:
            raise GraphcapError(
                f"{notes[field]} Give a --detector or --relations run with its labels."
            )
        if strict and field:
            raise GraphcapError(
                f"{notes[field]} Use a run trained on these labels, or rename them with "
                f"`graphcap prepare --set {NAMED_FIELDS[field]}.aliases=FILE`."
            )
        if boxless:
            notes["box"] = (
                f"{self.who} reads boxes, and takes {boxless:,} objects without one to be large "
                "and central."
            )
        return list(notes.values())

    def report(self, predicted: bool = False) -> list[str]:
        """Strict `notes` on what all processes that share the work have met."""
        shares = gather((self.seen, self.unknown, self.shared))
        self._reset()
        for seen, unknown, shared in shares:
            self.seen += seen
            self.shared |= shared
            for field in self.fields:
                self.unknown[field] += unknown[field]
        return self.notes(strict=True, predicted=predicted)

    def _note(self, field: str) -> str:
        unknown = self.unknown[field]
        verb = "was not trained on" if self.reads_text else "does not know"
        return (
            f"{self.who} {verb} the labels of {unknown.total():,} of {self.seen[field]:,} "
            f"{NAMED_FIELDS[field]}: {some(name for name, _ in unknown.most_common())}."
        ) + " It goes by their spelling alone." * self.reads_text

    def _reset(self) -> None:
        self.seen = Counter[str]()
        self.unknown = {field: Counter[str]() for field in self.fields}
