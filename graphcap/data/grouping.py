"""Gathers the records of several files into images, by the rule in `identity`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from graphcap.data.identity import (
    Catalog,
    Identity,
    disown_namesakes,
    may_be_coco_ids,
    shapes_differ,
    undecided,
)
from graphcap.formats.file_names import (
    SPELLINGS,
    base_name,
    caseless_stem,
    coco_id_of,
    is_plain_number,
    normal_path,
    tails,
)
from graphcap.formats.records import BARE, COCO, ITEM, PHOTO, VISUAL_GENOME, ImageId, ImageRecord
from graphcap.runtime.errors import GraphcapError

Key = tuple[str, ImageId]
"""An image's source and its id. No two images of a store have the same."""

_position = attrgetter("position")


class Part(Identity, gc=False):
    """Where one record of an image lies in the spool, with what the join needs to know of it."""

    position: int
    aspect: float
    split: str | None
    photo: str | None
    has_captions: bool
    has_objects: bool
    has_relations: bool
    has_regions: bool


Images = dict[Key, tuple[Part, ...]]


def group_parts(parts: Sequence[Part]) -> Images:
    """Each image's parts. Their order decides the order of the result, and nothing else."""
    items = [part for part in parts if part.source == ITEM]
    parts = [part for part in parts if part.source != ITEM]
    disown_namesakes(parts)
    images: Images = {}
    for group in _by_name(parts):
        _add(images, _key_of(group), group)
    named = {part.position for group in images.values() for part in group}
    for part in parts:
        if part.coco_id is not None and part.position not in named:
            _add(images, (COCO, part.coco_id), [part])
    uses = Counter[ImageId]()
    for part in items:  # Each file may count its own from 1.
        own = part.image_id
        while (ITEM, part.image_id) in images:
            uses[own] += 1
            part.image_id = f"{own}:{uses[own]}"
        images[ITEM, part.image_id] = (part,)
    bare = [part for part in parts if part.is_bare]
    for key, part in list(_by_id(bare, images)):
        _add(images, key, [part])
    _refuse_other_photos(images)
    return _with_short_ids(images) if named or bare or items else images


def longest_name(parts: Iterable[Identity | ImageRecord]) -> str | None:
    """The name that gives the most folders, or the first of those."""
    names = (part.file_name for part in parts if part.file_name)
    return max(names, key=lambda name: name.count("/") + name.count("\\"), default=None)


def _add(images: Images, key: Key, parts: Iterable[Part]) -> None:
    images[key] = (*images.get(key, ()), *parts)


def _by_name(parts: Sequence[Part]) -> list[list[Part]]:
    """The parts that have a name and no COCO id, with all others of that name."""
    if all(part.coco_id is not None or not part.file_name for part in parts):
        return []
    by_stem: dict[str, list[Part]] = {}
    for part in parts:
        if part.file_name and (part.coco_id is None or coco_id_of(part.file_name) is None):
            stem = caseless_stem(base_name(normal_path(part.file_name)))
            by_stem.setdefault(stem, []).append(part)
    return [
        group
        for alike in by_stem.values()
        for group in _by_path(alike)
        if any(part.coco_id is None for part in group)
    ]


def _by_path(parts: list[Part]) -> Iterable[list[Part]]:
    """Joins a name to the longer one that ends in it. Two names in one file are two photos."""
    groups: dict[str, list[Part]] = {}
    for part in parts:
        groups.setdefault(normal_path(str(part.file_name)), []).append(part)
    if len(groups) == 1:
        return groups.values()
    origins = {path: {part.origin for part in group} for path, group in groups.items()}
    for spell in SPELLINGS:
        ending_in: dict[str, list[str]] = {}
        for path in groups:
            for tail in tails(spell(path)):
                ending_in.setdefault(tail, []).append(path)
        deepest_first = sorted(groups, key=lambda path: (-path.count("/"), path))
        for _, paths in groupby(deepest_first, key=lambda path: path.count("/")):
            claims = {
                path: [
                    p
                    for p in ending_in[spell(path)]
                    if p in groups and origins[p].isdisjoint(origins[path])
                ]
                for path in paths
            }
            for path, matches in claims.items():
                if len(matches) > 1:
                    rivals = (groups[match][0] for match in matches)
                    raise undecided(groups[path][0], rivals, "Write the folder in its name.")
            for path, matches in claims.items():
                if matches and (match := matches[0]) in groups:
                    if not origins[match].isdisjoint(origins[path]):
                        both = groups[match][-1], groups[path][0]
                        raise undecided(groups[match][0], both, "Give the names one spelling.")
                    groups[match] += groups.pop(path)
                    origins[match] |= origins[path]
    return groups.values()


def _refuse_other_photos(images: Images) -> None:
    """Cameras and exports repeat names and ids, so two graphs must not contradict each other."""
    compared, reshaped = 0, []
    for (source, _), group in images.items():
        if len(group) == 1:
            continue
        first, *others = [p for p in group if p.has_objects and not p.has_regions] or group[:1]
        for part in others:
            is_certain = source == COCO and not all(is_plain_number(p.file_name) for p in group)
            if is_certain or first.source == part.source == VISUAL_GENOME:
                continue
            if source != COCO and first.split and part.split not in (None, first.split):
                raise _unlike(first, part, f"are in {first.split} and {part.split}")
            compared += 1
            if shapes_differ(first.aspect, part.aspect):
                reshaped.append((first, part))
    if len(reshaped) > compared / 10:  # Large sets record a few sizes wrongly.
        raise _unlike(*reshaped[0], "have different shapes")


def _unlike(first: Part, second: Part, difference: str) -> GraphcapError:
    return GraphcapError(
        f"{first} and {second} seem to be one photo, but {difference}. If they are two, give each "
        "a file name with its folder. If they are one, make the files agree."
    )


def _key_of(group: Sequence[Part]) -> Key:
    known = {part.coco_id: part for part in group if part.coco_id is not None}
    if len(known) > 1:
        unknown = next(part for part in group if part.coco_id is None)
        raise undecided(unknown, known.values(), "Give it a coco_id.")
    if known:
        return COCO, next(iter(known))
    return PHOTO, str(longest_name(sorted(group, key=lambda part: str(part.file_name))))


def _by_id(bare: Sequence[Part], images: Images) -> Iterator[tuple[Key, Part]]:
    """The image of each part that has only an id: a named one, or else one known by that id."""
    catalog, by_origin = Catalog(images), dict[str, list[Part]]()
    for part in bare:
        by_origin.setdefault(part.origin, []).append(part)
    for origin, parts in by_origin.items():
        ids = dict.fromkeys(part.image_id for part in parts)
        kind, found, size, _ = catalog.best_reading(ids, origin)
        if kind == "coco":
            fits = may_be_coco_ids(ids, catalog.by_coco_id)
        else:  # Two unrelated numberings meet by chance, but not in most of their ids.
            alike = {
                part.image_id
                for part in parts
                for key in found.get(part.image_id, ())
                if not shapes_differ(part.aspect, images[key][0].aspect)
            }
            fits = len(alike) >= min(len(ids), size) / 2
            if fits and parts[0].has_captions:
                _refuse_genome_ids(origin, (images[keys[0]] for keys in found.values()))
        for part in parts:
            keys = found.get(part.image_id) if fits else None
            yield keys[0] if keys else (BARE, part.image_id), part


def _refuse_genome_ids(origin: str, groups: Iterable[Sequence[Part]]) -> None:
    """Captions without names are most often COCO's, whose ids are not Visual Genome's."""
    for part in (part for group in groups for part in group if part.source == VISUAL_GENOME):
        if part.coco_id is not None or not part.aspect:
            raise undecided(
                f"{origin}: {part.image_id}",
                [f"COCO's image {part.image_id}", part],
                "For COCO's, put image_data.json beside the graphs, and give captions of its "
                "images. Otherwise give each captioned image a file_name.",
            )


def _with_short_ids(images: Images) -> Images:
    """Named images take their captions' ids, which results refer to, unless any id would repeat."""
    short: dict[Key, Key] = {}
    for key, parts in images.items():
        if key[0] == PHOTO:
            part = min(
                parts, key=lambda p: (not p.has_captions, p.source != VISUAL_GENOME, p.origin)
            )
            short[key] = (PHOTO if part.is_bare else part.source), part.image_id
    id_uses, key_uses = Counter(short.get(key, key)[1] for key in images), Counter(short.values())
    # Visual Genome's ids stand beside COCO's, as its own files have both.
    repeating = {
        source
        for source, image_id in short.values()
        if (id_uses[image_id] if source == PHOTO else key_uses[source, image_id]) > 1
    }
    ordered = {key: tuple(sorted(parts, key=_position)) for key, parts in images.items()}
    return {
        short[key] if key in short and short[key][0] not in repeating else key: ordered[key]
        for key in sorted(ordered, key=lambda key: ordered[key][0].position)
    }
