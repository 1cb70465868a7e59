"""The page of error analysis: every image of a split, with each system's caption and scores."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from graphcap.captioning.ensemble import BATCH_SIZE, Ensemble
from graphcap.data.moved_photos import present_photos
from graphcap.experiments.analysis import Outputs
from graphcap.metrics.per_image import Row
from graphcap.metrics.titles import TITLES, decimals
from graphcap.report.page import MAX_IMAGES, Card, card, render_page
from graphcap.runtime.distributed import batches


def evaluation_page(outputs: Outputs, result: Mapping[str, Any], model: Ensemble) -> bytes:
    """One run's page. `result` is what `evaluate` returns."""
    keys = [key for key in result if key in TITLES or key in _scores(outputs.rows[0])]
    table = [
        ["Images", *(TITLES.get(key, key) for key in keys)],
        [f"{len(outputs.rows):,}", *(f"{result[k]:.{decimals(k, result[k])}f}" for k in keys)],
    ]
    runs = {"Caption": [run.folder for run in model.members if run.folder]}
    cards = scored_cards({"Caption": outputs}, baseline="Caption", metric="cider_d")
    return render_page(f"Captions on {result['split']}", cards, runs, [table], result["notes"])


def scored_cards(
    systems: Mapping[str, Outputs],
    *,
    baseline: str,
    metric: str,
    attention: Mapping[int, Mapping[str, dict[str, Any]]] = {},
) -> list[Card]:
    """A card for each image, with the graph that the baseline read.

    Args:
        attention: For some positions among the rows, each system's `explain`. They come first.
    """
    shown = systems.get(baseline) or next(iter(systems.values()))
    store, places = shown.store, np.arange(len(shown.rows))
    sizes = np.column_stack([store.column("width"), store.column("height")])[shown.indices].tolist()
    photos = present_photos([store.photos[index] for index in shown.indices], store.root)
    first_seen = dict.fromkeys(chain(attention, _first_seen(systems, shown, metric)))
    embedded = set(islice(filter(photos.__getitem__, first_seen), MAX_IMAGES))

    cards = {}
    graphs = (
        graph for part in batches(places, BATCH_SIZE) for graph in shown.graphs(part.tolist())
    )
    for place, (row, graph) in enumerate(zip(shown.rows, graphs, strict=True)):
        accounts = {
            name: _account(outputs.rows[place]) | attention.get(place, {}).get(name, {})
            for name, outputs in systems.items()
        }
        cards[place] = card(
            row["image_id"],
            sizes[place],
            photos[place],
            accounts,
            row["references"],
            graph=graph,
            embed=place in embedded,
        )
    return [cards[place] for place in dict.fromkeys(chain(attention, cards))]


def _scores(row: Row) -> dict[str, float]:
    return {key: float(f"{value:.4g}") for key, value in row.items() if isinstance(value, float)}


def _account(row: Row) -> dict[str, Any]:
    invented = row.get("invented_objects") or []
    return {"caption": row["caption"], "scores": _scores(row), "invented": invented}


def _first_seen(systems: Mapping[str, Outputs], baseline: Outputs, metric: str) -> Iterator[int]:
    """The images, by how soon any of the page's orders shows them."""

    def column(outputs: Outputs) -> np.ndarray:
        return np.array([row.get(metric, 0) for row in outputs.rows], float)

    orders: list[Sequence[int]] = [range(len(baseline.rows))]
    for outputs in systems.values():
        values = column(outputs) - (0 if outputs is baseline else column(baseline))
        orders += [np.argsort(sign * values, kind="stable").tolist() for sign in (1, -1)]
    return chain.from_iterable(zip(*orders, strict=True))
