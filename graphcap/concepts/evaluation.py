"""Scores a concept model on a store's photos."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from graphcap.concepts.objective import ConceptObjective, log_likelihoods
from graphcap.concepts.run import ConceptRun
from graphcap.data.store import Store
from graphcap.runs.tasks import Measurement
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.settings import Overrides


def evaluate_concepts(
    folder: Path,
    stores: Sequence[Store],
    *,
    split: str,
    overrides: Overrides,
    device: torch.device,
    **_: Any,
) -> Measurement:
    store = stores[0]
    if not len(indices := ConceptObjective.usable(store, split)):
        needs = ConceptObjective.needs(store)
        raise GraphcapError(f"{store.root} has no {split} images with {needs}.")
    run = ConceptRun.load(folder, device, overrides=overrides)
    scores = log_likelihoods(ConceptObjective.examples_of(run, store, indices))
    return Measurement(scores, indices, [folder])
