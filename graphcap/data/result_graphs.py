"""Finds the graph that each result was written from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from graphcap.data.dataset import read_batch
from graphcap.data.graphs import read_records, records_to_batch
from graphcap.data.identity import Catalog, Identity
from graphcap.data.in_memory import records_of
from graphcap.data.joining import Join
from graphcap.data.references import Matches, result_identity
from graphcap.data.store import Store, is_store
from graphcap.formats.records import ITEM
from graphcap.formats.results import Result
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.errors import GraphcapError, some
from graphcap.runtime.paths import is_path


class ResultGraphs(NamedTuple):
    graphs: list[SceneGraph]
    """In the order of the results, without features."""
    labels: list[str]
    """Of the objects in all given graphs."""
    from_captions: bool


def graphs_of_results(matches: Matches, given: Any) -> ResultGraphs:
    """`given` is a store, files or graphs. Unless both sides have ids, they pair up in order."""
    listed = given if isinstance(given, list | tuple) else [given]
    results, joins = matches.results, list[Join]()
    if not (listed and all(map(is_path, listed))):
        origin, read = "the graphs", records_of([given] if isinstance(given, str) else given)
    elif matches.has_ids and len(listed) == 1 and is_store(Path(listed[0])):
        store = Store(listed[0])
        graphs = read_batch(store, _places(results, store.catalog, store.root), features=False)
        labels = [*store.names.objects]
        return ResultGraphs(graphs.unbatch(), labels, store.manifest.graphs_from_captions)
    else:
        origin, read = some(listed), read_records(listed, inspect=joins.append)
    records = [replace(record, features=None, feature_map=None) for record in read]
    labels = sorted({item.label for record in records for item in record.objects or ()})
    if matches.has_ids and any(record.source != ITEM or record.file_name for record in records):
        catalog = Catalog({n: [Identity.of(record, origin)] for n, record in enumerate(records)})
        records = [records[place] for place in _places(results, catalog, origin)]
    elif len(records) != len(results):
        raise GraphcapError(
            f"There are {len(results):,} captions, and {len(records):,} graphs in {origin}. Give "
            "both their images' ids, or give a graph for each caption, in the same order."
        )
    from_captions = any(join.graphs_from_captions for join in joins)
    return ResultGraphs(records_to_batch(records).unbatch(), labels, from_captions)


def _places(results: Sequence[Result], catalog: Catalog[int], origin: object) -> list[int]:
    places = catalog.match([result_identity(result, "the results") for result in results])
    if lacking := [r.image_id for r, place in zip(results, places, strict=True) if place is None]:
        raise GraphcapError(
            f"There is no graph for image {some(lacking)} in {origin}. Give the graphs that the "
            "captions were written from."
        )
    return [place for place in places if place is not None]
