"""A store's images as a concept model meets them in training."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphcap.concepts.imagination import Regression
from graphcap.concepts.model import Sight, label_texts
from graphcap.concepts.run import ConceptRun
from graphcap.concepts.targets import Said, Targets
from graphcap.concepts.vectors import label_vectors, photo_vectors
from graphcap.data.dataset import read_batch
from graphcap.graph.geometry import area
from graphcap.graph.scene_graph import SceneGraph
from graphcap.parsing.accounts import Accounts
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.prefetch import to_device

FEW_PHOTOS = 100
"""With fewer, nothing is imagined."""
_FITTED_PHOTOS, _FITTED_BOXES = 10_000, 20_000
_MISSED_TINY, _MISSED_LARGE, _MISLABELLED = 0.35, 0.04, 0.1
"""About how often a detector errs on a box."""
_CONFUSION_SHARPNESS = 10.0
_STRICTNESS = 0.5, 1.4
"""The thresholds vary, so that a captioner of these graphs suits any that a user sets."""


class Example(NamedTuple):
    sight: Sight
    said: Said


class Examples:
    """Of these images. Those without a photo get simulated vectors, which are new each time."""

    def __init__(self, run: ConceptRun, accounts: Accounts, indices: np.ndarray) -> None:
        self.run, self.store, indices = run, accounts.store, np.unique(indices)
        self.targets = Targets(accounts, indices, run.names)
        self.photos = indices[self.store.has_photos()[indices]]
        self.vectors = photo_vectors(self.store, self.photos, run.config.model, run.device)
        if len(self.photos) < min(FEW_PHOTOS, len(indices)):
            raise GraphcapError(
                f"Only {len(self.photos):,} of these {len(indices):,} images of {self.store.root} "
                f"have a photo. Give at least {FEW_PHOTOS}, from which to simulate the others."
            )

    @torch.autocast("cpu", enabled=False)
    def real(self, indices: np.ndarray) -> Example:
        """With zeros for the vectors of an image without a photo."""
        said, graph = self.targets[indices], read_batch(self.store, indices, features=False)
        kind, place, _ = said.nodes.T
        blank = torch.zeros(1, self.run.manifest.feature_width, dtype=torch.half)
        own = [self.vectors.get(index, blank) for index in indices.tolist()]
        lengths, vectors = torch.tensor(list(map(len, own))), torch.cat(own).float()
        first, imagined = lengths.cumsum(0) - lengths, torch.tensor([v is blank for v in own])
        rows = first[said.image] + (1 + place) * ~imagined[said.image]
        boxes = torch.cat([graph.box, torch.zeros(1, 4)])
        box = boxes[(graph.ptr[said.image] + place).where(place >= 0, -1)]
        sight = Sight(vectors[first], imagined.float(), said.image, kind, box, vectors[rows])
        return Example(sight, said)

    @torch.autocast("cpu", enabled=False)
    def drawn(self, indices: np.ndarray) -> Example:
        """As a detector would find the objects: it misses some boxes, and mislabels others."""
        sight, said = self.real(indices)
        if sight.imagined.any():
            sight = self._imagined(sight, said)
        size = area(sight.box)
        missed = torch.rand(len(size)) < _MISSED_LARGE + _MISSED_TINY * (-size / 0.01).exp()
        false, replaced = self._mistaken(sight)
        missed |= replaced
        sight = sight._replace(
            box=sight.box * ~missed[:, None],
            region=sight.photo[sight.image].where(missed[:, None], sight.region),
        )
        nodes = torch.stack([false.kind, *[torch.zeros_like(false.kind)] * 2], dim=1)
        sight = Sight(*sight[:2], *map(torch.cat, zip(sight[2:], false[2:], strict=True)))
        said = said._replace(image=sight.image, nodes=torch.cat([said.nodes, nodes]))
        return Example(sight, said)

    def _mistaken(self, sight: Sight) -> tuple[Sight, Tensor]:
        """Boxes under a wrong class, and [nodes]: whether a node is found under that alone.

        A detector that takes one dog for a horse tends to take the other for one too.
        """
        keys = sight.image * len(self.run.names.objects)
        groups, group = (keys + sight.kind).unique(return_inverse=True)
        classes, likeness = self._confusions
        choice = likeness[groups % len(self.run.names.objects)].multinomial(1)[:, 0]
        kind, fate = classes[choice][group], torch.rand(len(groups))[group]
        is_false = (fate < _MISLABELLED) & (area(sight.box) > 0) & ~torch.isin(keys + kind, groups)
        return sight._replace(kind=kind).select(is_false), is_false & (fate < _MISLABELLED / 2)

    @cached_property
    def _confusions(self) -> tuple[Tensor, Tensor]:
        """The classes, and [objects, classes]: how readily each is taken for a label's kind."""
        model = self.run.model
        texts = F.normalize(model.texts[: len(model.kind)].cpu())
        classes = model.is_class.cpu().nonzero()[:, 0] if model.is_class.any() else torch.arange(1)
        return classes, (_CONFUSION_SHARPNESS * texts @ texts[classes].T).clamp(max=5).exp()

    def predicted(self, indices: np.ndarray) -> SceneGraph:
        """The graphs that the run would make of these images' photos."""
        sight = self.drawn(indices).sight
        (boxes,) = area(sight.box).nonzero().T
        sight = sight.select(boxes[sight.image[boxes].argsort(stable=True)])
        ptr = torch.searchsorted(sight.image, torch.arange(len(indices) + 1))
        objects = SceneGraph.batched({"label": sight.kind, "box": sight.box}, self.run.names, ptr)
        inputs = to_device((objects, sight.photo, sight.region, sight.imagined), self.run.device)
        strictness = float(torch.empty(()).uniform_(*_STRICTNESS))
        return self.run.describe_vectors(*inputs, "likely", strictness)

    def _imagined(self, sight: Sight, said: Said) -> Sight:
        of_photos, of_boxes, shares = self._regressions
        features, is_imagined = self._features(sight, said), sight.imagined > 0
        photo = of_photos.draw(features[0]).where(is_imagined[:, None], sight.photo)
        region = photo[sight.image].where(is_imagined[sight.image, None], sight.region)
        (boxes,) = (area(sight.box) * is_imagined[sight.image]).nonzero().T
        if of_boxes:
            terms, own = _terms(sight.box[boxes]), of_boxes.draw(features[1].index_select(0, boxes))
            shared = (terms[:, :2] @ shares) * (region[boxes] - of_photos.centre)
            region[boxes] = of_photos.centre + shared + terms[:, 2:] * own
        return sight._replace(photo=photo, region=region)

    @cached_property
    def _regressions(self) -> tuple[Regression, Regression | None, Tensor]:
        """Of a photo's vector, and of what a box's has besides its share of that. And the share."""
        texts = label_vectors(label_texts(self.run.names), self.run.config.model.encoder)
        sight, said = self.real(self.photos[:: 1 + len(self.photos) // _FITTED_PHOTOS])
        features, texts = self._features(sight, said), texts - texts.mean(0)
        of_photos = Regression(features[0], sight.photo, texts)
        (boxes,) = area(sight.box).nonzero().T
        if len(boxes := boxes[:: 1 + len(boxes) // _FITTED_BOXES]) < FEW_PHOTOS:
            return of_photos, None, torch.zeros(2, 1)
        terms = _terms(sight.box[boxes])
        region, photo = (v - of_photos.centre for v in (sight.region, sight.photo[sight.image]))
        region, photo = region[boxes], photo[boxes]
        slopes = (region * photo).sum(1, keepdim=True) / photo.square().sum(1, keepdim=True)
        shares = torch.linalg.lstsq(terms[:, :2], slopes.nan_to_num()).solution
        own = (region - (terms[:, :2] @ shares) * photo) / terms[:, 2:]
        return of_photos, Regression(features[1].index_select(0, boxes), own, texts), shares

    def _features(self, sight: Sight, said: Said) -> tuple[Tensor, Tensor]:
        """[images, labels] and [nodes, labels], sparse: how much of each label there is."""
        objects, attributes, predicates = self.run.model.sizes
        node = torch.cat([said.names[:, 0], said.attributes[:, 0]])
        label = torch.cat([said.names[:, 1], objects + said.attributes[:, 1]])
        count = torch.cat([said.names[:, 2], said.attributes[:, 2]])
        share = (count / said.captions[said.image[node]]).sqrt()
        everyone, labels = torch.arange(len(sight.kind)), objects + attributes + predicates
        cells = torch.stack([torch.cat([node, everyone]), torch.cat([label, sight.kind])])
        values, shape = torch.cat([share, torch.ones(len(everyone))]), (len(everyone), labels)
        of_nodes = torch.sparse_coo_tensor(cells, values, shape, check_invariants=False)

        subject, _, predicate, count = said.pairs[said.pairs[:, 2] > 0].T
        image = said.image[torch.cat([node, subject, everyone])]
        label = torch.cat([label, objects + attributes + predicate, sight.kind])
        named = (said.nodes[:, 2] / said.captions[said.image]).sqrt()
        shares = share, (count / said.captions[said.image[subject]]).sqrt() / 2
        share = torch.cat([*shares, (named + area(sight.box).sqrt()) / 2])
        of_images = torch.zeros(len(said.captions), labels)
        of_images.view(-1).scatter_reduce_(0, image * labels + label, share, "amax")
        return of_images.to_sparse(), of_nodes


def _terms(box: Tensor) -> Tensor:
    """[boxes, 3]: two on which a box's share of its photo's vector depends, and the rest's size."""
    size = area(box)
    return torch.stack([torch.ones_like(size), size.sqrt(), (1.02 - size).sqrt()], dim=1)
