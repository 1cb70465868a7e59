"""Training on several kinds of graph, one kind at each step."""

from random import Random

import numpy as np
import torch

from graphcap.captioning.config import Lesson
from graphcap.captioning.lessons import FROM_PHOTOS, Lessons
from graphcap.captioning.model import Captioner
from graphcap.concepts.run import ConceptRun
from graphcap.data.store import Store
from graphcap.graph.fields import ATTRIBUTE_FIELDS
from graphcap.graph.scene_graph import SceneGraph


class Mix:
    """The lessons of a captioner's `mix`, with the concept model of its recipe."""

    def __init__(self, model: Captioner, store: Store, indices: np.ndarray) -> None:
        assert model.config.mix is not None
        concepts = model.recipe.concepts.model or model.config.mix.concepts
        self.model, self.plan = model, list(model.config.mix.lessons.values())
        self.lessons = Lessons(store, indices, ConceptRun.load(concepts, model.device))
        if any(lesson.share and lesson.graphs in FROM_PHOTOS for lesson in self.plan):
            self.lessons.examples  # noqa: B018  It refuses too few photos before any step.

    def draw(self, indices: np.ndarray, progress: float) -> tuple[Lesson, SceneGraph]:
        """All processes take the same lesson, so that none waits for a slower one."""
        draw = Random(f"{self.model.config.train.seed} {progress}")
        (lesson,) = draw.choices(self.plan, [lesson.share for lesson in self.plan])
        graph = getattr(self.lessons, lesson.graphs)(indices)
        if lesson.damage:
            graph = _damaged(graph, lesson.damage)
        if lesson.chaining or lesson.renaming:
            captions, graph = graph.captions, self.model.accept(graph.replace(captions=None))
            graph, captions = self.model.augmented(graph, captions, lesson)
            graph.captions = captions
        return lesson, graph


def _damaged(graph: SceneGraph, share: float) -> SceneGraph:
    fate, others = torch.rand(graph.num_edges), graph.edge_type[torch.randperm(graph.num_edges)]
    graph = graph.replace(edge_type=others.where(fate < share, graph.edge_type))
    graph = graph.edge_subgraph(fate >= share * 2 / 3)
    kept = torch.rand(len(graph.attribute_node)) >= share
    return graph.replace(**{key: graph[key][kept] for key in ATTRIBUTE_FIELDS})
