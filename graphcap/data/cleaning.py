"""The one rule by which every source's graphs are cleaned. Each change is counted."""

from collections import Counter
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from pydantic import Field

from graphcap.formats.lists import read_aliases, read_label_list
from graphcap.formats.records import NO_BOX, ImageRecord, Object, Relation
from graphcap.graph.labels import UNLABELLED, clean_name
from graphcap.runtime.errors import GraphcapError, some
from graphcap.runtime.settings import Settings


class LabelCut(Settings):
    """How one kind of label is renamed and cut."""

    aliases: str | None = None
    """A file of lines such as `couch,sofa`, or the name of one that graphcap ships."""
    list: str | None = None
    """A file with the labels to keep, one a line. Names after a label are its synonyms."""
    top: int | None = Field(default=None, ge=0)
    """Keep the labels that are commonest in the training split."""


class Names(dict[str, str]):
    """Maps a raw label to its clean name, or to "" if it is cut."""

    def __init__(self, cut: LabelCut) -> None:
        self.aliases: dict[str, str] = {}
        if cut.aliases:
            shipped = Path(str(files("graphcap.presets") / "aliases" / f"{cut.aliases}.txt"))
            self.aliases = read_aliases(shipped if shipped.is_file() else cut.aliases)
        self.kept = read_label_list(cut.list) if cut.list else None
        self.top, self.list = cut.top, cut.list

    def __missing__(self, raw: str) -> str:
        name = clean_name(raw)
        name = self.aliases.get(name, name)
        self[raw] = name = name if self.kept is None else self.kept.get(name, "")
        return name

    def keep_commonest(self, counts: Counter[str]) -> None:
        if self.top is not None:
            ranked = sorted(filter(None, counts), key=lambda name: (-counts[name], name))
            top = {name: name for name in ranked[: self.top]}
            self.kept = {name: label for name, label in (self.kept or top).items() if label in top}
            self.clear()


class Cleaner:
    def __init__(
        self, objects: LabelCut, predicates: LabelCut, attributes: LabelCut, tally: Counter[str]
    ) -> None:
        self.objects, self.predicates, self.attributes = map(
            Names, (objects, predicates, attributes)
        )
        self.tally = tally

    @property
    def needs_counts(self) -> bool:
        return any(n.top is not None for n in (self.objects, self.predicates, self.attributes))

    def keep_commonest(self, records: Iterable[ImageRecord]) -> None:
        objects, predicates, attributes = Counter[str](), Counter[str](), Counter[str]()
        for record in records:
            items = record.objects or ()
            objects.update([self.objects[item.label] for item in items])
            attributes.update([self.attributes[name] for item in items for name in item.attributes])
            predicates.update([self.predicates[r.predicate] for r in record.relations or ()])
        self.objects.keep_commonest(objects)
        self.predicates.keep_commonest(predicates)
        self.attributes.keep_commonest(attributes)

    def check_remains(self, kind: str, cleaned: Iterable[ImageRecord]) -> None:
        """Refuses if cleaning drops all "objects", "predicates" or "attributes".

        `cleaned` is read only up to the first that remains, and nothing in it is counted.
        """
        names: Names = getattr(self, kind)
        if names.top == 0 and kind != "objects":
            return
        counted = self.tally.copy()
        remains = any(_has(record, kind) for record in cleaned)
        what = "relations" if kind == "predicates" else kind
        losses = [key for key, count in self.tally.items() if count and f"{what} dropped" in key]
        self.tally.clear()
        self.tally.update(counted)
        if remains or not losses:
            return
        reasons = "; ".join(loss.partition(": ")[2] for loss in losses)
        cure = "Correct the files, or the cuts of their labels."
        if not any(names.values()) and names.list:
            seen = some(dict.fromkeys(map(clean_name, names)), 3)
            cure = f"{names.list} lists none of the labels, such as {seen}. Give one label a line."
        elif kind == "predicates":
            cure += " To do without relations, add --set predicates.top=0."
        raise GraphcapError(f"None of the {what} is left ({reasons}). {cure}")

    def clean(self, record: ImageRecord) -> None:
        """Names are lower-cased, aliased and cut. Boxes are clipped, and dropped if nothing is
        left. Repeated relations become one edge with a count.
        """
        places = self._clean_objects(record)
        if record.relations:
            record.relations = self.clean_relations(record.relations, places)

    def _clean_objects(self, record: ImageRecord) -> list[int | None]:
        tally, width, height = self.tally, record.width, record.height
        labels, attributes = self.objects, self.attributes
        places: list[int | None] = []
        kept: list[Object] = []
        renamed = 0
        for item in record.objects or ():
            places.append(None)
            label = labels[item.label] if item.feature_row < 0 else item.label
            if not label:
                tally["objects dropped: unnamed, or cut from the vocabulary"] += 1
                continue
            x0, y0, x1, y1 = item.box
            is_inside = 0 <= x0 < x1 <= width and 0 <= y0 < y1 <= height
            if not is_inside and (item.box != NO_BOX or label == UNLABELLED):
                item.box = x0, y0, x1, y1 = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
                if x0 >= x1 or y0 >= y1:
                    tally["objects dropped: the box has no area inside the image"] += 1
                    continue
                tally["boxes clipped: past the border"] += 1
            if label != item.label:
                item.label, renamed = label, renamed + 1
            if raw := item.attributes:
                names = [name for attribute in raw if (name := attributes[attribute])]
                item.attributes = tuple(dict.fromkeys(names) if len(names) > 1 else names)
                if scores := item.attribute_scores:
                    item.attribute_scores = {
                        new: scores[old]
                        for old in raw
                        if old in scores and (new := attributes[old])
                    }
                if dropped := len(raw) - len(item.attributes):
                    tally["attributes dropped: repeated, or cut from the vocabulary"] += dropped
            places[-1] = len(kept)
            kept.append(item)
        tally["objects renamed: capitals, spaces or aliases"] += renamed
        if record.objects:
            record.objects = kept
        return places

    def clean_relations(
        self, relations: list[Relation], places: list[int | None], lost: str = "an end was dropped"
    ) -> list[Relation]:
        """The relations with their ends moved to `places`, where None is a dropped object."""
        tally, predicates = self.tally, self.predicates
        unique: dict[tuple[int, str, int], Relation] = {}
        renamed = 0
        for relation in relations:
            subject, target = places[relation.subject], places[relation.object]
            predicate = predicates[relation.predicate]
            if subject is None or target is None:
                tally[f"relations dropped: {lost}"] += 1
            elif not predicate:
                tally["relations dropped: unnamed, or cut from the vocabulary"] += 1
            else:
                renamed += predicate != relation.predicate
                relation.subject, relation.predicate, relation.object = subject, predicate, target
                first = unique.setdefault((subject, predicate, target), relation)
                if first is not relation:
                    first.count += relation.count
                    first.score = max(first.score, relation.score)
                    tally["relations merged: repeated triplets"] += 1
        tally["relations renamed: capitals, spaces or aliases"] += renamed
        return list(unique.values())


def _has(record: ImageRecord, kind: str) -> bool:
    if kind == "predicates":
        return bool(record.relations)
    objects = record.objects or ()
    return any(
        item.label != UNLABELLED if kind == "objects" else item.attributes for item in objects
    )
