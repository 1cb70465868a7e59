"""How likely a caption is to say each thing, from frozen vectors of a photo and its boxes."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.utils import scatter

from graphcap.concepts.config import ConceptModelConfig
from graphcap.graph.geometry import BOX_FEATURES, PAIR_FEATURES, area, box_features, pair_features
from graphcap.graph.indexing import rank_in_group
from graphcap.graph.labels import Labels
from graphcap.ops.products import Linear, rounded_product

_SHRINKAGE = 10.0
"""Of the photos' covariance, in mean variances."""
_CUES, _NEVER = 5, -1e4


class Sight(NamedTuple):
    """A batch's photos and nodes.

    Attributes:
        photo: [images, width].
        imagined: [images], whether its vectors are simulated.
        image: [nodes].
        kind: [nodes], among the object labels.
        box: [nodes, 4]. A node with zeros is not seen, and only asked about.
        region: [nodes, width].
    """

    photo: Tensor
    imagined: Tensor
    image: Tensor
    kind: Tensor
    box: Tensor
    region: Tensor

    def select(self, nodes: Tensor) -> "Sight":
        return Sight(self.photo, self.imagined, *(field[nodes] for field in self[2:]))


class Head(nn.Module):
    """logit_k = E_k h + b_k + Σ_v g_v(h) s_k (T_k v), over vectors v and frozen texts T.

    So a label is recognised by its meaning from the start, and by its examples as they come.
    """

    def __init__(self, channels: int, labels: int, vectors: int) -> None:
        super().__init__()
        self.output, self.gates = Linear(channels, labels), Linear(channels, vectors)
        self.scale = nn.Parameter(torch.ones(labels))
        for weight in (self.output.weight, self.gates.weight):
            nn.init.zeros_(weight)
        nn.init.constant_(self.gates.bias, 0.5)

    def forward(self, h: Tensor, *matches: Tensor) -> Tensor:
        """[rows, channels], and T v as [rows, labels] for each v."""
        gates = self.gates(h).float()
        zero_shot = sum(gates[:, n, None] * match for n, match in enumerate(matches))
        return self.output(h) + zero_shot * self.scale


def _network(inputs: int, channels: int, dropout: float) -> nn.Module:
    layers = nn.LayerNorm(inputs), Linear(inputs, 2 * channels), nn.GELU(), nn.Dropout(dropout)
    return nn.Sequential(*layers, Linear(2 * channels, channels))


class ConceptModel(nn.Module):
    """Buffers:
    texts: [labels, width], of objects, then attributes, then predicates.
    kind: [objects], each label's. A kind is its own.
    is_class: [objects], whether boxes had that kind in training.
    """

    mean: Tensor
    spread: Tensor
    texts: Tensor
    kind: Tensor
    is_class: Tensor

    def __init__(self, config: ConceptModelConfig, names: Labels, width: int) -> None:
        super().__init__()
        channels, dropout = config.channels, config.dropout
        self.sizes = objects, attributes, predicates = label_counts(names)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("texts", torch.zeros(sum(self.sizes), width))
        self.register_buffer("kind", torch.arange(objects))
        self.register_buffer("is_class", torch.zeros(objects, dtype=torch.bool))
        self.dropout, self.embedding = nn.Dropout(dropout), nn.Embedding(objects, channels)
        self.photo, self.region = Linear(width + 1, channels), Linear(width, channels)
        self.cues = Linear(BOX_FEATURES + _CUES, channels)
        self.member = Linear(channels, channels)
        self.scene = _network(2 * channels, channels, dropout)
        self.node = _network(2 * channels, channels, dropout)
        self.kinds, self.said = Head(channels, objects, 1), Linear(channels, 1)
        self.names, self.attributes = Head(channels, objects, 2), Head(channels, attributes, 2)
        self.ends, self.layout = Linear(channels, 2 * channels), Linear(PAIR_FEATURES, channels)
        self.predicates = Head(channels, predicates, 1)

    @torch.no_grad()
    def calibrate(self, photos: Tensor, texts: Tensor) -> None:
        """Turns each text into its discriminant, Σ⁻¹ t, whose scores on photos have variance 1."""
        self.mean, self.spread = photos.mean(0), photos.var(0, correction=0).mean().sqrt() + 1e-3
        x = self._centred(photos)
        covariance = x.T @ x / len(x) + _SHRINKAGE * torch.eye(x.size(1), device=x.device)
        texts = torch.linalg.solve(covariance, (texts - texts.mean(0)).T).T
        variances = ((x @ texts.T).square().sum(0) + texts.square().sum(1)) / (len(x) + 1)
        self.texts = (texts / variances.sqrt().clamp(min=1e-6)[:, None]).contiguous()

    def _centred(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.spread

    def look(self, sight: Sight) -> "Scene":
        """The context of each image, from its photo and the nodes that have a box."""
        photo, boxes = self._centred(sight.photo), sight.select(area(sight.box) > 0)
        matches = rounded_product(photo, self.texts.T).float()
        whole = self.photo(torch.cat([self.dropout(photo), sight.imagined[:, None]], dim=1))
        members = self.member(self._embed(boxes, matches)).relu()
        pooled = scatter(members.float(), boxes.image, dim_size=len(photo), reduce="max")
        return Scene(self, whole + self.scene(torch.cat([whole, pooled], dim=1)), matches)

    def _embed(self, sight: Sight, matches: Tensor) -> Tensor:
        size, region = area(sight.box), self._centred(sight.region)
        group = (sight.image * len(self.kind) + sight.kind).unique(return_inverse=True)[1]
        has_box = (size > 0).float()
        cues = [
            rank_in_group(group, size).log1p(),
            scatter(has_box, group)[group].log1p(),
            rank_in_group(sight.image, size).log1p(),
            (region * self.texts[sight.kind]).sum(1) / 2,
            matches[sight.image, sight.kind] / 2,
        ]
        seen = self.cues(torch.cat([box_features(sight.box), torch.stack(cues, dim=1)], dim=1))
        seen = seen + self.region(self.dropout(region))
        return self.embedding(sight.kind) + seen * has_box[:, None]


def label_counts(names: Labels) -> list[int]:
    return [len(names.objects), len(names.attributes), len(names.predicates)]


def label_texts(names: Labels) -> tuple[str, ...]:
    return names.objects + names.attributes + names.predicates


class Scene(NamedTuple):
    """The questions that a model answers of a batch, each as logits.

    Attributes:
        context: [images, channels].
        matches: [images, labels], each photo's score for each text.
    """

    model: ConceptModel
    context: Tensor
    matches: Tensor

    def kinds(self) -> Tensor:
        """[images, objects]: that a caption names something of each kind."""
        return self.model.kinds(self.context, self.matches[:, : self.model.sizes[0]])

    def states(self, sight: Sight) -> Tensor:
        """[nodes, channels]. Give all boxes, since each is ranked among the others."""
        x = self.model._embed(sight, self.matches)
        return x + self.model.node(torch.cat([x, self.context[sight.image]], dim=1))

    def said(self, states: Tensor) -> Tensor:
        """[nodes]: that a caption names this box."""
        return self.model.said(states)[:, 0].float()

    def descriptions(self, sight: Sight, states: Tensor) -> tuple[Tensor, Tensor]:
        """If it does: [nodes, objects] for the one name, and [nodes, attributes] for each."""
        model, sizes = self.model, self.model.sizes[:2]
        own = rounded_product(model._centred(sight.region), model.texts[: sum(sizes)].T)
        whole = self.matches[sight.image, : sum(sizes)]
        of_names, of_attributes = zip(own.split(sizes, 1), whole.split(sizes, 1), strict=True)
        names = model.names(states, *of_names).masked_fill(
            model.kind != sight.kind[:, None], _NEVER
        )
        return names, model.attributes(states, *of_attributes)

    def predicates(self, sight: Sight, states: Tensor, pairs: Tensor) -> Tensor:
        """[pairs, predicates], if a caption names both of [2, pairs]. The first is no relation."""
        model, (subject, target) = self.model, pairs
        as_subject, as_target = model.ends(states).chunk(2, dim=1)
        has_boxes = (area(sight.box) > 0)[pairs].all(0)[:, None]
        layout = model.layout(pair_features(*sight.box[pairs]) * has_boxes)
        x = F.gelu(as_subject[subject] + as_target[target] + layout)
        return model.predicates(x, self.matches[sight.image[subject], -model.sizes[2] :])
