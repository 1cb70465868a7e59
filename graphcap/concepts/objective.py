"""The objective of a concept model: the likelihood of what each caption says."""

import logging
from collections import Counter

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphcap.concepts.config import ConceptConfig
from graphcap.concepts.examples import FEW_PHOTOS, Example, Examples
from graphcap.concepts.model import ConceptModel, label_texts
from graphcap.concepts.run import ConceptRun
from graphcap.concepts.targets import commonest_labels
from graphcap.concepts.vectors import label_vectors
from graphcap.data.store import Store
from graphcap.graph.geometry import area
from graphcap.parsing.accounts import Accounts
from graphcap.runs.folder import RunManifest
from graphcap.runs.objective import Objective
from graphcap.runtime.distributed import batches
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.prefetch import HOST, to_device

log = logging.getLogger(__name__)


def losses(model: ConceptModel, example: Example) -> dict[str, Tensor]:
    """Each head's negative log-likelihood of a caption, summed over the images."""
    sight, said = example
    scene, captions = model.look(sight), said.captions[said.image]
    states, share = scene.states(sight), said.nodes[:, 2] / captions
    kinds, has_box = scene.kinds(), area(sight.box) > 0
    wanted = torch.zeros_like(kinds)
    wanted.view(-1).scatter_reduce_(0, sight.image * kinds.size(1) + sight.kind, share, "amax")

    is_named = (share > 0) & (sight.kind > 0)
    names, attributes = scene.descriptions(sight.select(is_named), states[is_named])
    row = is_named.cumsum(0) - 1
    node, name, count = said.names[model.kind[said.names[:, 1]] == sight.kind[said.names[:, 0]]].T
    naming = -(names.log_softmax(1)[row[node], name] * count / captions[node]).sum()
    node, attribute, count = said.attributes[is_named[said.attributes[:, 0]]].T
    qualities = torch.zeros_like(attributes)
    qualities[row[node], attribute] = count / said.nodes[node, 2]

    pairs, predicate, count = said.pairs[:, :2].T, *said.pairs[:, 2:].T
    relating = F.cross_entropy(scene.predicates(sight, states, pairs), predicate, reduction="none")
    binary = F.binary_cross_entropy_with_logits
    return {
        "kinds": binary(kinds[:, 1:], wanted[:, 1:], reduction="sum"),
        "boxes": binary(scene.said(states[has_box]), share[has_box], reduction="sum"),
        "names": naming,
        "attributes": binary(attributes, qualities, share[is_named, None], reduction="sum"),
        "relations": (relating * count / captions[pairs[0]]).sum(),
    }


@torch.no_grad()
def log_likelihoods(examples: Examples) -> dict[str, float]:
    """Of a caption of a real photo with its gold boxes, in all and for each head."""
    totals, run = Counter[str](), examples.run
    for part in batches(examples.photos, 256):
        own = losses(run.model, to_device(examples.real(part), run.device))
        totals.update({key: loss.item() for key, loss in own.items()})
    scores = {f"log_likelihood_{key}": -totals[key] / len(examples.photos) for key in totals}
    return {"log_likelihood": sum(scores.values())} | scores


class ConceptObjective(Objective[ConceptRun]):
    metric = "log_likelihood"

    def __init__(self, run: ConceptRun, store: Store) -> None:
        super().__init__(run, store)
        config, images = run.config, self._learned_from(run.config, store)
        self.training_set = self.examples_of(run, store, images)
        photos = self.training_set.photos
        repeats = (config.photo_repeats - 1) * (len(photos) < len(images))
        self.examples = np.concatenate([images, *[photos] * repeats])
        if len(self.held_out):
            self.validation_set = self.examples_of(run, store, self.held_out)

    @staticmethod
    def examples_of(run: ConceptRun, store: Store, indices: np.ndarray) -> Examples:
        return Examples(
            run, Accounts(store, indices, run.config.labels.parser, run.device), indices
        )

    @staticmethod
    def usable(store: Store, split: str) -> np.ndarray:
        indices = store.split(split)
        return indices[(store.has_photos() & (store.lengths("captions") > 0))[indices]]

    @staticmethod
    def needs(store: Store) -> str:
        return (
            f"both a photo and captions. Add them with `graphcap prepare --graphs {store.root} "
            "--images PHOTOS --captions FILE --set features.kind=none --out NEW`"
        )

    @classmethod
    def _learned_from(cls, config: ConceptConfig, store: Store) -> np.ndarray:
        photos, indices = cls.training_images(store), store.split("train")
        if not config.imagine or len(photos) < FEW_PHOTOS:
            return photos
        has_input = store.column("has_objects") | store.has_photos()
        return indices[(has_input & (store.lengths("captions") > 0))[indices]]

    @classmethod
    def new_run(
        cls, config: ConceptConfig, store: Store, device: torch.device = HOST
    ) -> ConceptRun:
        images = cls._learned_from(config, store)
        accounts = Accounts(store, images, config.labels.parser, device)
        names, kinds, classes = commonest_labels(accounts, images, config.labels)
        if len(names.objects) == 1:
            raise GraphcapError(
                f"The captions of {store.root} name no object {config.labels.min_count} times. "
                "They must be in the parser's language. Or lower labels.min_count."
            )
        texts = label_vectors(label_texts(names), config.model.encoder)
        manifest = RunManifest(task=ConceptRun.task, feature_width=texts.size(1))
        run = ConceptRun(config, manifest, names)
        run.model.kind = torch.tensor(list(map(names.objects.index, kinds)))
        run.model.is_class = torch.tensor([name in classes for name in names.objects])
        return run

    @classmethod
    def adapt(cls, run: ConceptRun, store: Store) -> ConceptRun:
        log.info("--init keeps its run's labels. Train without it to learn those of this data.")
        return run

    @torch.no_grad()
    def check_start(self, init: bool) -> None:
        """A new model takes the photos' statistics, and begins with each label's frequency."""
        photos, model = self.training_set.photos, self.run.model
        log.info(f"{len(photos):,} of {len(set(self.examples)):,} training images have a photo.")
        if init:
            return
        vectors = torch.stack([own[0] for own in self.training_set.vectors.values()]).float()
        texts = label_vectors(label_texts(self.run.names), self.run.config.model.encoder)
        model.calibrate(*to_device((vectors, texts), self.run.device))
        said = self.training_set.targets[self.examples]
        for head, table, total in (
            (model.kinds, said.nodes[:, [0, 2]], said.captions.sum()),
            (model.names, said.names, said.captions.sum()),
            (model.attributes, said.attributes, said.nodes[:, 2].sum()),
            (model.predicates, said.pairs, said.pairs[:, -1].sum()),
        ):
            counts = table[:, -2].bincount(table[:, -1], len(head.scale))
            head.output.bias.copy_(((counts + 0.1) / (total + 1)).log() - 0.5)

    def load(self, indices: np.ndarray) -> np.ndarray:
        return indices

    def forward(self, batch: np.ndarray, progress: float) -> tuple[Tensor, float]:
        example = to_device(self.training_set.drawn(batch), self.run.device)
        return torch.stack([*losses(self.model, example).values()]).sum() / len(batch), len(batch)

    def validate(self) -> dict[str, float]:
        return log_likelihoods(self.validation_set)
