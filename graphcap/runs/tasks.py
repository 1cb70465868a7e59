"""The one table that names the tasks."""

from pkgutil import resolve_name
from typing import Any, NamedTuple

from graphcap.runtime.errors import unknown_name

CAPTIONING, FUSION, RELATIONS, DETECTION = "captioning", "late-fusion", "relations", "detection"


class Task(NamedTuple):
    """A task's classes. Late fusion has no model of its own: its members are captioners."""

    config: Any
    run: Any = None
    objective: Any = None


# By name, since the tasks stand on this package.
TASKS = {
    CAPTIONING: (
        "captioning.config:CaptioningConfig",
        "captioning.model:Captioner",
        "captioning.objective:CaptionObjective",
    ),
    FUSION: ("captioning.config:FusionConfig",),
    RELATIONS: (
        "relations.config:RelationConfig",
        "relations.run:RelationRun",
        "relations.objective:RelationObjective",
    ),
    DETECTION: (
        "detection.config:DetectionConfig",
        "detection.run:DetectionRun",
        "detection.objective:DetectionObjective",
    ),
}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise unknown_name("task", name, TASKS)
    return Task(*(resolve_name(f"graphcap.{part}") for part in TASKS[name]))
