"""One piece of work, as a peer does it and as graphcap does."""

import statistics
from dataclasses import asdict, dataclass, field
from typing import Any
from unittest import mock

import torch

from benchmarks.timing import Timing, Work, product_flops, product_rate, race
from graphcap.ops import products

# The machine's limit may change by this factor during a quiet run.
MAX_DRIFT = 1.25


@dataclass
class Row:
    key: str
    ours: Work
    peer: Work | None
    dtype: torch.dtype | None = None
    """That of our matrix products, if there are any."""
    facts: dict[str, float] = field(default_factory=dict)


def fp32_rows(
    name: str, ours: Work, peer: Work | None, device: torch.device, **facts: float
) -> list[Row]:
    """On a CPU, a second row leaves our products to torch, which keeps its own use of oneDNN."""

    def without_onednn() -> None:
        with mock.patch.object(products, "_kernel_wins", False):
            ours()

    rows = [Row(f"{name}_fp32", ours, peer, torch.float, facts)]
    if device.type == "cpu":
        rows.append(Row(f"{name}_fp32_no_onednn", without_onednn, peer, torch.float))
    return rows


def measure(rows: list[Row], device: torch.device, rounds: int) -> dict[str, dict[str, Any]]:
    """Each row's result, by key. Rows that share a work share its timing."""
    dtypes = {row.dtype for row in rows if row.dtype}
    before = {dtype: product_rate(device, dtype) for dtype in dtypes}
    works = [*(row.ours for row in rows), *(row.peer for row in rows if row.peer)]
    timings = race(works, device, rounds)
    after = {dtype: product_rate(device, dtype) for dtype in dtypes}

    results = {}
    for row in rows:
        ours, peer = timings[row.ours], timings[row.peer] if row.peer else None
        share = None
        if row.dtype:
            rate = product_flops(row.ours) / ours.seconds
            share = share_of_limit(rate, before[row.dtype], after[row.dtype])
        results[row.key] = {
            **ratio_and_spread(ours, peer),
            "graphcap": {"seconds": ours.seconds, **asdict(ours)},
            "peer": peer and {"seconds": peer.seconds, **asdict(peer)},
            "share_of_limit": share,
            "disturbed": row.dtype is not None and share is None,
            "facts": row.facts,
        }
    return results


def ratio_and_spread(ours: Timing, peer: Timing | None) -> dict[str, Any]:
    """The median of the rounds' ratios, and their lowest and highest."""
    if peer is None:
        return {"ratio": None, "spread": None}
    ratios = [theirs / own for own, theirs in zip(ours.rounds, peer.rounds, strict=True)]
    return {"ratio": statistics.median(ratios), "spread": [min(ratios), max(ratios)]}


def share_of_limit(rate: float, before: float, after: float) -> float | None:
    """Of the higher limit. None if the run was disturbed: the limit drifted, or was exceeded."""
    low, high = sorted((before, after))
    return rate / high if rate <= high <= MAX_DRIFT * low else None
