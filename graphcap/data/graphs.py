"""Records as scene graphs, and back."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from msgspec.structs import replace

from graphcap.data.cleaning import Cleaner, LabelCut
from graphcap.data.joining import Join
from graphcap.formats.records import Context, ImageRecord, Object, Relation
from graphcap.formats.source import Input
from graphcap.graph.scene_graph import SceneGraph

log = logging.getLogger(__name__)


def record_to_graph(record: ImageRecord) -> SceneGraph:
    """The graph of a clean record."""
    objects, relations = record.objects or [], record.relations or []
    boxes = np.reshape([item.box for item in objects], (-1, 4))
    fields = {
        "score": torch.tensor([float(item.score) for item in objects]),
        "edge_score": torch.tensor([float(relation.score) for relation in relations]),
        "edge_count": torch.tensor([relation.count for relation in relations], dtype=torch.long),
    }
    if record.features is not None:
        fields["features"] = torch.tensor(record.features, dtype=torch.float)
    return SceneGraph.from_names(
        [item.label for item in objects],
        [(relation.subject, relation.predicate, relation.object) for relation in relations],
        torch.from_numpy(boxes / ([record.width, record.height] * 2)),
        [(node, name) for node, item in enumerate(objects) for name in item.attributes],
        None,
        **fields,
    )


def graph_to_record(graph: SceneGraph, record: ImageRecord) -> ImageRecord:
    """`record`, which has the image's identity and size, with the graph in place of its own."""
    boxes = (graph.box.cpu().double() * torch.tensor([record.width, record.height] * 2)).tolist()
    nodes = zip(graph.object_names(), boxes, graph.score.tolist(), strict=True)
    objects = [Object(label, tuple(box), score=score) for label, box, score in nodes]
    for node, name in graph.attributes():
        objects[node].attributes += (name,)
    edges = zip(
        graph.relations(), graph.edge_score.tolist(), graph.edge_count.tolist(), strict=True
    )
    relations = [Relation(*triplet, score, count) for triplet, score, count in edges]
    features = graph.features.cpu().numpy() if graph.features.numel() else None
    return replace(record, objects=objects, relations=relations, features=features)


def read_graphs(
    paths: Sequence[Input],
    context: Context | None = None,
    inspect: Callable[[Join], None] = lambda join: None,
) -> Iterator[tuple[ImageRecord, SceneGraph]]:
    """The graphs of files in any format, merged and cleaned as `prepare` would.

    `inspect` sees the files once they are read, and may refuse them.
    """
    context = context or Context()
    cleaner = Cleaner(LabelCut(), LabelCut(), LabelCut(), context.tally)
    with TemporaryDirectory() as folder:
        join = Join(Path(folder), cleaner, context)
        with closing(join.spool):
            join.read(paths, "graphs")
            inspect(join)
            for key in join.images:
                record = join.spool.with_arrays(join.merged(key))
                yield record, record_to_graph(record)
    for change, count in sorted(context.tally.items()):
        if count:
            log.info(f"{count:,} {change}.")
