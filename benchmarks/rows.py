"""One piece of work, as a peer does it and as graphcap does."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

import torch

from benchmarks.timing import Work, product_flops, product_rate, race

_product_rate = cache(product_rate)


@dataclass
class Row:
    peer: Work | None
    ours: Mapping[str, tuple[Work, torch.dtype | None]]
    """By name: the work, and the dtype of its matrix products if it has any."""
    facts: dict[str, Any] = field(default_factory=dict)
    switch: Work | None = None
    """Changes the whole process for graphcap's sake, so the peer is timed first, not in turns."""

    def measure(self, device: torch.device, rounds: int) -> dict[str, dict[str, Any]]:
        works = {name: work for name, (work, _) in self.ours.items()}
        theirs = {"peer": self.peer} if self.peer else {}
        if self.switch:
            timings = race(theirs, device, rounds)
            self.switch()
            timings |= race(works, device, rounds)
        else:
            timings = race(works | theirs, device, rounds)
        peer, results = timings.get("peer"), {}
        for name, (work, dtype) in self.ours.items():
            seconds = timings[name].seconds
            share = dtype and product_flops(work) / seconds / _product_rate(device, dtype)
            results[name] = {
                "ratio": peer and peer.seconds / seconds,
                "graphcap": asdict(timings[name]),
                "peer": peer and asdict(peer),
                "share_of_limit": share,
                **self.facts,
            }
        return results
