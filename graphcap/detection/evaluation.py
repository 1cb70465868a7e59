"""Scores a detector on a store's photos."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from graphcap.data.store import Store
from graphcap.detection.run import DetectionRun, with_photos
from graphcap.runs.tasks import Measurement
from graphcap.runtime.settings import Overrides


def evaluate_detector(
    folder: Path,
    stores: Sequence[Store],
    *,
    split: str,
    overrides: Overrides,
    device: torch.device,
    **_: Any,
) -> Measurement:
    indices = with_photos(stores[0], stores[0].split(split))
    run = DetectionRun.load(folder, device, overrides=overrides)
    return Measurement(run.average_precision(stores[0], indices), indices, [folder])
