"""Scores a parser on a store in which each graph has the one sentence that it came from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphcap.data.store import Store
from graphcap.graph.notation import PlainGraph
from graphcap.parsing.parser import Parser
from graphcap.parsing.scoring import parsing_scores
from graphcap.runs.tasks import Measurement
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.settings import Overrides

NEEDS = (
    "a graph and exactly one caption, which the graph describes. Prepare FACTUAL's CSV files or "
    "Visual Genome's region_graphs.json"
)


def with_one_sentence(store: Store, split: str) -> np.ndarray:
    indices = store.split(split)
    return indices[((store.lengths("captions") == 1) & (store.lengths("label") > 0))[indices]]


def read_pairs(store: Store, indices: np.ndarray) -> tuple[list[str], list[PlainGraph]]:
    """Sentences and their gold graphs."""
    columns = (
        "label",
        "edge_subject",
        "edge_type",
        "edge_object",
        "attribute_node",
        "attribute_type",
    )
    lists, names = store.gather(columns, indices.tolist()), store.names
    graphs = [
        PlainGraph(
            [names.objects[label] for label in labels],
            list(zip(subjects, (names.predicates[kind] for kind in kinds), targets, strict=True)),
            list(zip(nodes, (names.attributes[kind] for kind in attributes), strict=True)),
        )
        for labels, subjects, kinds, targets, nodes, attributes in zip(
            *(map(np.ndarray.tolist, lists[column]) for column in columns), strict=True
        )
    ]
    return [caption for (caption,) in store.captions(indices)], graphs


def score_parser(parser: Parser, store: Store, indices: np.ndarray) -> dict[str, float]:
    texts, golds = read_pairs(store, indices)
    return parsing_scores(parser.facts(texts), golds)


def evaluate_parser(
    folder: Path,
    stores: Sequence[Store],
    *,
    split: str,
    overrides: Overrides,
    device: torch.device,
    **_: Any,
) -> Measurement:
    if not len(indices := with_one_sentence(stores[0], split)):
        raise GraphcapError(f"{stores[0].root} has no {split} images with {NEEDS}.")
    parser = Parser.load(folder, device, overrides=overrides)
    return Measurement(score_parser(parser, stores[0], indices), indices, [folder])
