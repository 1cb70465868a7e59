"""The one table that names the tasks."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from graphcap.runs.recipe import Recipe
from graphcap.runtime.errors import unknown_name

CAPTIONING, FUSION, RELATIONS, DETECTION = "captioning", "late-fusion", "relations", "detection"
PARSING, CONCEPTS = "parsing", "concepts"


class Task(NamedTuple):
    """A task's classes. Late fusion has no model of its own: its members are captioners."""

    config: Any
    run: Any
    objective: Any


# By name, since the tasks stand on this package. A verb that a task lacks does not apply to it.
TASKS = {
    CAPTIONING: {
        "config": "captioning.config:CaptioningConfig",
        "run": "captioning.model:Captioner",
        "objective": "captioning.objective:CaptionObjective",
        "train": "experiments.training:train_model",
        "evaluate": "experiments.evaluation:evaluate_captions",
        "tune": "experiments.tuning:tune_pruning",
    },
    FUSION: {
        "config": "captioning.config:FusionConfig",
        "train": "experiments.training:train_members",
        "evaluate": "experiments.evaluation:evaluate_captions",
        "tune": "experiments.tuning:tune_fusion",
    },
    RELATIONS: {
        "config": "relations.config:RelationConfig",
        "run": "relations.run:RelationRun",
        "objective": "relations.objective:RelationObjective",
        "train": "experiments.training:train_model",
        "evaluate": "experiments.relations:evaluate_relations",
        "tune": "relations.evaluation:tune_threshold",
    },
    DETECTION: {
        "config": "detection.config:DetectionConfig",
        "run": "detection.run:DetectionRun",
        "objective": "detection.objective:DetectionObjective",
        "train": "experiments.training:train_model",
        "evaluate": "detection.evaluation:evaluate_detector",
    },
    CONCEPTS: {
        "config": "concepts.config:ConceptConfig",
        "run": "concepts.run:ConceptRun",
        "objective": "concepts.objective:ConceptObjective",
        "train": "experiments.training:train_model",
        "evaluate": "concepts.evaluation:evaluate_concepts",
    },
    PARSING: {
        "config": "parsing.config:ParsingConfig",
        "run": "parsing.parser:Parser",
        "objective": "parsing.objective:ParsingObjective",
        "train": "experiments.training:train_model",
        "evaluate": "parsing.evaluation:evaluate_parser",
    },
}


def find_task(name: str) -> Task:
    return Task(*(find_part(name, part) for part in Task._fields))


def find_part(task: str, part: str) -> Any:
    """One of a task's classes or verbs, or None. A verb ignores options that it does not name."""
    if task not in TASKS:
        raise unknown_name("task", task, TASKS)
    return resolve_name(f"graphcap.{TASKS[task][part]}") if part in TASKS[task] else None


class Measurement(NamedTuple):
    """What a task's `evaluate` or `tune` found, on which images, and by which runs and steps."""

    values: dict[str, Any]
    indices: np.ndarray
    runs: Sequence[Path]
    recipes: Sequence[Recipe] = ()
