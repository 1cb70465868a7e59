"""MotifNet (Zellers et al. 2018), https://arxiv.org/abs/1711.06640."""

import torch
from torch import Tensor, nn

from graphcap.graph.geometry import BOX_FEATURES, area, box_features, centre
from graphcap.graph.indexing import Padding, rank_in_group
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.ops.products import Linear
from graphcap.relations.config import RelationModelConfig
from graphcap.relations.frequency import FrequencyTable
from graphcap.relations.highway import AlternatingLSTM, Steps
from graphcap.relations.interface import Objects, RelationModel
from graphcap.relations.label_decoder import LabelDecoder, label_nms
from graphcap.relations.union import LayoutUnion, PixelUnion

_POSITION = 128


class MotifNet(RelationModel):
    """Two stacks of LSTMs over the objects, then a product for each pair.

    C = LSTM([f_i, W₁ l_i, position_i])                 object context
    ô_i = argmax W_o LSTM(c_i, ô_{i-1})                 label decoder
    D = LSTM([c_i, W₂ ô_i])                             edge context
    logits_ij = W_r (W_h d_i ∘ W_t d_j ∘ f_ij) + w_ôi,ôj  union feature and frequency bias
    """

    def __init__(self, config: RelationModelConfig, names: Labels, features: int) -> None:
        super().__init__(config, names)
        objects, hidden, dropout = len(names.objects), config.hidden, config.recurrent_dropout
        self.given_labels = nn.Embedding(objects, config.label_embedding)
        self.chosen_labels = nn.Embedding(objects, config.label_embedding)
        self.position = nn.Sequential(Linear(BOX_FEATURES, _POSITION), nn.ReLU(), nn.Dropout(0.1))
        inputs = (features if config.pixels else 0) + config.label_embedding + _POSITION
        self.object_context = AlternatingLSTM(inputs, hidden, config.object_layers, dropout)
        self.decoder = LabelDecoder(objects, hidden, dropout) if config.label_decoder else None
        self.edge_context = AlternatingLSTM(
            hidden + config.label_embedding, hidden, config.edge_layers, dropout
        )
        self.ends = Linear(hidden, 2 * config.pair_width)
        nn.init.ones_(self.ends.bias)  # So that at first the product passes the union feature on.
        self.union = PixelUnion(config, features) if config.pixels else LayoutUnion(config, objects)
        self.dropout = nn.Dropout(config.dropout)
        self.classifier = Linear(config.pair_width, len(names.predicates))
        self.frequencies = FrequencyTable(config, names) if config.frequency_bias else None

    def encode(self, graph: SceneGraph, refine: bool = False) -> Objects:
        place = graph.ptr[graph.batch] + rank_in_group(graph.batch, self._priority(graph))
        order, steps = place.argsort(), Steps(graph.batch, graph.ptr)

        inputs = [self._label_input(graph), self.position(box_features(graph.box))]
        inputs += [graph.features] if self.config.pixels else []
        x = self.dropout(torch.cat(inputs, 1)).index_select(0, order)
        context = self.object_context(x, steps)

        label, label_logits = graph.label, None
        if self.decoder is not None and self.training:
            label_logits = self.decoder(context, steps, label[order])[place]
        elif self.decoder is not None and refine:
            probabilities = self.decoder(context, steps)[place].float().softmax(1)
            label = label_nms(probabilities, graph.box, Padding(graph.batch, graph.ptr))
            score = graph.score * probabilities.gather(1, label[:, None])[:, 0]
            graph = graph.replace(label=label, score=score)

        labelled = torch.cat([context, self.dropout(self.chosen_labels(label[order]))], dim=1)
        ends = self.ends(self.dropout(self.edge_context(labelled, steps)))
        as_subject, as_object = (half.index_select(0, place) for half in ends.chunk(2, dim=1))
        return Objects(graph, as_subject, as_object, label_logits)

    def classify(self, objects: Objects, maps: Tensor | None, pairs: Tensor) -> Tensor:
        joint = self.union(objects.graph, pairs, maps)
        subject, target = objects.ends(pairs)
        logits = self.classifier(self.dropout(subject.mul_(target).mul_(joint)))
        if self.frequencies is None:
            return logits
        return logits + self.frequencies(objects.graph.label, pairs)

    def _priority(self, graph: SceneGraph) -> Tensor:
        """Objects are read by falling priority, so the published "leftright" runs right to left."""
        if self.config.order == "leftright":
            return centre(graph.box)[:, 0]
        return graph.score if self.config.order == "confidence" else area(graph.box)

    def _label_input(self, graph: SceneGraph) -> Tensor:
        """The detector's class probabilities times the table. The unknown label takes the rest."""
        label, score = graph.label, graph.score
        if self.training and self.config.label_noise:
            noisy = torch.rand_like(score) < self.config.label_noise
            swapped = noisy & (torch.rand_like(score) < 0.5)
            label = torch.where(
                swapped, label[torch.randperm(len(label), device=label.device)], label
            )
            score = torch.where(noisy, torch.rand_like(score), score)
        return torch.lerp(self.given_labels.weight[0], self.given_labels(label), score[:, None])
