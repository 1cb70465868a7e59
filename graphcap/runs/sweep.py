"""Picks the value of one setting by a paired test, and saves it in a run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphcap.metrics.significance import gain_p_values
from graphcap.runs.folder import read_manifest
from graphcap.runs.saved_config import read_whole_config, write_config
from graphcap.runs.tasks import find_task
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.settings import Overrides, flatten, parse_overrides

TENTHS = tuple(step / 10 for step in range(11))
LEVEL = 0.1
"""One-sided, over all values tried. A needless change costs little, as it is between equals."""


class Trial(NamedTuple):
    """What one value scores, and each image's share of that."""

    metric: str
    score: float
    per_image: np.ndarray


Measure = Callable[[float], Trial]


def sweep(
    setting: str, values: Sequence[float], current: float, measure: Measure
) -> dict[str, Any]:
    """`best` is the value nearest to `current`, unless a paired test shows another to be better."""
    trials = {value: measure(value) for value in sorted(set(values))}
    scores = {value: own.score for value, own in trials.items()}
    distance = {value: round(abs(value - current), 6) for value in scores}
    start = min(scores, key=lambda value: (distance[value], -scores[value]))
    gains = np.array([own.per_image - trials[start].per_image for own in trials.values()])
    better = [
        value
        for value, p_value in zip(scores, gain_p_values(gains), strict=True)
        if p_value < LEVEL and scores[value] > scores[start]
    ]
    best = max(better, key=lambda value: (scores[value], -distance[value]), default=start)
    return {
        "setting": setting,
        "metric": trials[start].metric,
        "best": best,
        "current": current,
        "scores": scores,
    }


def saved_value(folder: Path, setting: str, overrides: Overrides) -> Any:
    """What the run has for the setting to tune."""
    if setting in parse_overrides(overrides):
        raise GraphcapError(f"{setting} is what is tuned. Give values to try with --value.")
    return dict(flatten(read_whole_config(folder)))[setting]


def save_best(folder: Path, result: dict[str, Any]) -> dict[str, Any]:
    """Changes only that setting of the run, and adds to the sweep's result whether it did."""
    if gained := result["best"] != result["current"]:
        saved, changes = read_whole_config(folder), {result["setting"]: result["best"]}
        write_config(folder, find_task(read_manifest(folder).task).config.resolve(saved, changes))
    return result | {"saved": gained}
