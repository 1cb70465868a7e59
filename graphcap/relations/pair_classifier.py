"""Yao et al.'s semantic relation classifier (section 3.2, figure 3)."""

import torch
from torch import Tensor, nn

from graphcap.graph.geometry import PAIR_FEATURES, pair_features
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.ops.products import Linear
from graphcap.relations.config import RelationModelConfig
from graphcap.relations.interface import Objects, RelationModel, union_boxes
from graphcap.vision.pooling import region_features


class PairClassifier(RelationModel):
    """softmax(W [embed(v_i), embed(v_j), embed(v_ij)]), where v_ij is the union box's feature.

    Without pixels, labels stand for v_i and v_j and the pair's geometry for v_ij. A hidden layer
    then joins them, since no input of a linear classifier would see both labels.
    """

    def __init__(self, config: RelationModelConfig, names: Labels, features: int) -> None:
        super().__init__(config, names)
        width, node = config.pair_width, features if config.pixels else config.label_embedding
        self.labels = None if config.pixels else nn.Embedding(len(names.objects), node)
        self.subject, self.object, self.union = (
            nn.Sequential(Linear(inputs, width), nn.ReLU(), nn.Dropout(config.dropout))
            for inputs in (node, node, features if config.pixels else PAIR_FEATURES)
        )
        self.classifier = nn.Sequential(Linear(3 * width, len(names.predicates)))
        if not config.pixels:
            hidden = Linear(3 * width, 3 * width), nn.ReLU(), nn.Dropout(config.dropout)
            self.classifier = nn.Sequential(*hidden, *self.classifier)

    def encode(self, graph: SceneGraph, refine: bool = False) -> Objects:
        nodes = graph.features if self.labels is None else self.labels(graph.label)
        return Objects(graph, self.subject(nodes), self.object(nodes))

    def classify(self, objects: Objects, maps: Tensor | None, pairs: Tensor) -> Tensor:
        if maps is None:
            joint = pair_features(*objects.graph.box[pairs])
        else:
            joint = region_features(maps, *union_boxes(objects.graph, pairs))
        return self.classifier(torch.cat([*objects.ends(pairs), self.union(joint)], dim=1))
