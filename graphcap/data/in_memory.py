"""Graphs and captions that are given from Python, as records."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch_geometric.data import Batch, Data

from graphcap.data.graphs import graph_to_record
from graphcap.formats.boxes import UNIT, has_boxes
from graphcap.formats.entries import as_captions, as_split
from graphcap.formats.file_names import is_photo_name
from graphcap.formats.records import (
    BARE,
    ITEM,
    ImageId,
    ImageRecord,
    as_id,
    item_name,
    photo_record,
    set_graph,
    split_named,
)
from graphcap.graph.conversion import as_scene_graph, is_graph
from graphcap.graph.labels import Labels
from graphcap.graph.notation import PlainGraph, read_notation
from graphcap.runtime.errors import GraphcapError, some


def records_of(
    graphs: Any, captions: Any = None, splits: Any = None, *, names: Labels | None = None
) -> Iterator[ImageRecord]:
    """Graphs from Python as records, for `Join.add_all`.

    Args:
        graphs: A list, dataset or batch of what `as_scene_graph` takes, or a dict of them by image
            id or file name. In a list, a graph's id is its `image_id`, or else its place from 0.
        captions: One or several for each graph, in order or by id. By default, each graph's own.
        splits: Each graph's split in the same way, or the ids of each split.
        names: What the labels stand for, where PyG's `Data` has them as indices.
    """
    if is_graph(graphs):
        graphs = graphs.to_data_list() if isinstance(graphs, Batch) else [graphs]
    listed = list(graphs.values() if isinstance(graphs, Mapping) else graphs)
    own = [_own_fields(graph) for graph in listed]
    keys = list(graphs) if isinstance(graphs, Mapping) else [one.get("image_id") for one in own]
    ids = [n if key is None else _as_image_id(key) for n, key in enumerate(keys)]
    are_images = all(key is not None for key in keys) and len(set(ids)) == len(ids)
    if isinstance(splits, Mapping) and all(split_named(str(key)) for key in splits):
        splits = {image: split for split, images in splits.items() for image in images}
    texts = _for_each(ids, captions, "captions") or [
        o.get("captions", o.get("caption")) for o in own
    ]
    parts = _for_each(ids, splits, "splits") or [one.get("split") for one in own]
    for place, (graph, image_id) in enumerate(zip(listed, ids, strict=True)):
        if not are_images:
            name = None if keys[place] is None else item_name(image_id, place)
            record = ImageRecord(ITEM, place, None, name)
        elif isinstance(image_id, str) and is_photo_name(image_id):
            record = photo_record(image_id)
        else:
            record = ImageRecord(BARE, image_id)
        try:
            record.captions = as_captions(texts[place])
            record.split = as_split(parts[place])
            record = _with_graph(record, graph, names)
        except GraphcapError as error:
            raise GraphcapError(f"Graph {record.image_id}: {error}") from None
        yield record.checked("The graphs")


def _own_fields(graph: Any) -> Mapping[str, Any]:
    return graph.to_dict() if isinstance(graph, Data) else getattr(graph, "graph", {})


def _as_image_id(key: Any) -> ImageId:
    return as_id(str(key) if isinstance(key, str | Path) else int(key))


def _for_each(ids: Sequence[ImageId], given: Any, what: str) -> list[Any]:
    """Values in order or by id, as a list. It is empty if none are given."""
    if given is None:
        return []
    if isinstance(given, Mapping):
        by_id = {_as_image_id(key): value for key, value in given.items()}
        if by_id.keys().isdisjoint(ids):
            raise GraphcapError(
                f"The {what} are for {some(by_id)}, and the graphs are {some(ids)}."
            )
        return [by_id.get(image_id) for image_id in ids]
    values = [given] if isinstance(given, str) else list(given)
    if len(values) != len(ids):
        raise GraphcapError(
            f"There are {len(ids):,} graphs and {len(values):,} {what}. Give an entry for each."
        )
    return values


def _with_graph(record: ImageRecord, given: Any, names: Labels | None) -> ImageRecord:
    if isinstance(given, str | PlainGraph):  # Without tensors, which take far longer.
        set_graph(record, read_notation(given) if isinstance(given, str) else given)
        return record
    graph = as_scene_graph(given, names)
    if len(graph.membership()[1]) > 2:
        raise GraphcapError("it is a batch. Give the batch alone, or a list of its graphs.")
    record = graph_to_record(graph.clone().cpu() if graph.label.is_cuda else graph, record)
    if has_boxes(record):
        record.width, record.height = UNIT
    if graph.features.numel():
        record.features = graph.features.detach().float().cpu().numpy()
    return record
