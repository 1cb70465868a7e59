"""Records as scene graphs, and back."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate, chain, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from msgspec.structs import replace

from graphcap.data.cleaning import Cleaner, LabelCut
from graphcap.data.grouping import Images, Key
from graphcap.data.joining import Join
from graphcap.data.store import Store, is_store
from graphcap.formats.records import Context, ImageRecord, Object, Relation
from graphcap.formats.source import Input
from graphcap.graph.scene_graph import SceneGraph

log = logging.getLogger(__name__)


def records_to_batch(records: Sequence[ImageRecord], *, features: bool = True) -> SceneGraph:
    """The graphs of clean records, with `features` if all their objects have them."""
    ptr = list(accumulate((len(record.objects or ()) for record in records), initial=0))
    objects = [item for record in records for item in record.objects or ()]
    edges = [(at, r) for at, one in zip(ptr, records, strict=False) for r in one.relations or ()]
    sizes = np.repeat(_sizes(records), np.diff(ptr), 0)
    corners = np.fromiter(chain.from_iterable([item.box for item in objects]), float)
    fields = {
        "score": torch.tensor([float(item.score) for item in objects]),
        "edge_score": torch.tensor([float(relation.score) for _, relation in edges]),
        "edge_count": torch.tensor([relation.count for _, relation in edges], dtype=torch.long),
        "attribute_score": torch.tensor(
            [float(item.attribute_score(name)) for item in objects for name in item.attributes]
        ),
    }
    arrays = [record.features for record in records if features and record.features is not None]
    if arrays and sum(map(len, arrays)) == len(objects):
        fields["features"] = torch.from_numpy(np.concatenate(arrays)).float()
    graph = SceneGraph.from_names(
        [item.label for item in objects],
        [
            (at + relation.subject, relation.predicate, at + relation.object)
            for at, relation in edges
        ],
        torch.from_numpy(corners.reshape(-1, 4) / sizes),
        [(node, name) for node, item in enumerate(objects) for name in item.attributes],
        None,
        **fields,
    )
    return SceneGraph.batched(graph.fields(), graph.names, torch.tensor(ptr))


def _sizes(records: Sequence[ImageRecord]) -> list[list[float]]:
    """[records, 4]: the factors of boxes in 0..1. A graph without boxes may have no size."""
    return [[record.width or 1, record.height or 1] * 2 for record in records]


def objects_of(graphs: SceneGraph, records: Sequence[ImageRecord]) -> list[list[Object]]:
    """Each graph's objects, in the pixels of its record."""
    batch, ptr = graphs.membership()
    sizes = torch.tensor(_sizes(records), dtype=torch.double)
    boxes = map(tuple, (graphs.box * sizes[batch]).tolist())
    nodes = zip(graphs.object_names(), boxes, graphs.score.tolist(), strict=True)
    objects = [Object(label, box, score=score) for label, box, score in nodes]
    for (node, name), score in zip(
        graphs.attributes(), graphs.attribute_score.tolist(), strict=True
    ):
        objects[node].describe(name, score)
    return [objects[first:last] for first, last in pairwise(ptr.tolist())]


def relations_of(graphs: SceneGraph) -> list[list[Relation]]:
    """Each graph's relations, between positions in its own objects."""
    batch, ptr = graphs.membership()
    owner, names = batch[graphs.edge_index[0]], graphs.names.predicates
    subjects, targets = graphs.edge_index - ptr[owner]
    columns = owner, subjects, graphs.edge_type, targets, graphs.edge_score, graphs.edge_count
    relations: list[list[Relation]] = [[] for _ in range(len(ptr) - 1)]
    for graph, subject, kind, *rest in zip(*(c.tolist() for c in columns), strict=True):
        relations[graph].append(Relation(subject, names[kind], *rest))
    return relations


def graph_to_record(graph: SceneGraph, record: ImageRecord) -> ImageRecord:
    """`record`, which has the image's identity and size, with the graph's objects and relations."""
    return replace(record, objects=objects_of(graph, [record])[0], relations=relations_of(graph)[0])


def read_records(
    paths: Sequence[Input],
    context: Context | None = None,
    inspect: Callable[[Join], None] = lambda join: None,
    *,
    find_photos: Callable[[Images], dict[Key, Path]] | None = None,
) -> Iterator[ImageRecord]:
    """The images of files in any format, merged and cleaned as `prepare` would.

    `inspect` sees the files once they are read, and may refuse them. With `find_photos`, the boxes
    are put on the photos that it finds.
    """
    context = context or Context()
    cleaner = Cleaner(LabelCut(), LabelCut(), LabelCut(), context.tally)
    with TemporaryDirectory() as folder:
        join = Join(Path(folder), cleaner, context)
        with closing(join.spool):
            only = paths[0] if len(paths) == 1 and not find_photos else None
            if isinstance(only, str | Path) and is_store(Path(only)):
                join.stores.append(store := Store(only))  # It is merged and clean already.
                inspect(join)
                yield from store.records()
                return
            join.read(paths, "graphs")
            inspect(join)
            join.photos = find_photos(join.images) if find_photos else {}
            for key in join.images:
                yield join.spool.with_arrays(join.merged(key))
    for change, count in sorted(context.tally.items()):
        if count:
            log.info(f"{count:,} {change}.")


def read_graphs(paths: Sequence[Input]) -> Iterator[tuple[ImageRecord, SceneGraph]]:
    """Each of `read_records` with its graph."""
    return ((record, records_to_batch([record])[0]) for record in read_records(paths))
