"""What a new captioner takes from its training data, and what it then needs of any data."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.embedding import NodeInput
from graphcap.concepts.run import ConceptRun
from graphcap.data.store import Store
from graphcap.data.word_counts import count_words
from graphcap.decoders.registry import DECODERS
from graphcap.graph.labels import UNLABELLED, Labels, distinct
from graphcap.runs.base import require, require_features
from graphcap.runs.folder import RunManifest
from graphcap.runs.names import names_in
from graphcap.runs.recipe import Recipe
from graphcap.runtime.errors import GraphcapError
from graphcap.text.fit import fitting_limit
from graphcap.text.forms import NUMBER_WORDS, predicate_forms
from graphcap.text.pieces import PieceVocabulary
from graphcap.text.tokenizer import get_tokenizer
from graphcap.text.vocabulary import END, Vocabulary

log = logging.getLogger(__name__)

_FEW_CAPTIONS = 1000
_MOZES_THRESHOLD = 0.4
_DETECTOR_CLASSES = 200


class Start(NamedTuple):
    """`counts` is [words], how often each occurs, and `examples` the images to learn from."""

    manifest: RunManifest
    names: Labels
    words: tuple[str, ...]
    counts: Tensor
    examples: np.ndarray


def teachable(store: Store, indices: np.ndarray) -> np.ndarray:
    """Those with captions. An empty graph gets an empty caption, so it has nothing to teach."""
    known_empty = (store.lengths("label") == 0) & store.column("has_objects")
    return indices[((store.lengths("captions") > 0) & ~known_empty)[indices]]


def settle(config: CaptioningConfig, store: Store, indices: np.ndarray) -> Start:
    """Fills in the config's open settings from these images."""
    if not len(examples := teachable(store, indices)):
        raise GraphcapError(f"These images of {store.root} have no captions to learn from.")
    _settle_inputs(config, store, examples)
    _settle_pruning(config, store, examples)
    names = names_in(store, examples, config.nodes.min_count)
    manifest = RunManifest(
        task=config.task, data=store.manifest.digest, recipe=store.manifest.recipe
    )
    if config.mix:
        concepts = config.mix.concept_run
        recipe = Recipe.recorded(manifest.recipe, store.root).with_concepts(concepts)
        manifest.recipe, names = recipe.model_dump(), _with_concepts(names, concepts)
    _settle_copying(config, names)
    reads_features = "features" in (config.nodes.inputs or ())
    check_graphs(config, store, examples, config.requires_relations(len(names.predicates) > 1))
    if reads_features:
        require_features(store, examples, config.allow_missing)
        manifest.extractor = store.manifest.extractor
        (manifest.feature_width,) = store.features.shape or ()

    # Of all these images, so that runs on other graphs of them can be fused.
    counts = count_words(store, indices, get_tokenizer(config.text.tokenizer))
    captions = sum(counts.lengths)
    for section in (config.text, config.search):
        if "max_words" not in section.model_fields_set:
            section.max_words = fitting_limit(counts, section.max_words)
    min_count = config.text.min_count if captions >= _FEW_CAPTIONS else 1
    kind = PieceVocabulary if config.text.pieces else Vocabulary
    vocabulary = kind.build(counts.words, min_count, config.text.commonest)
    prior = torch.from_numpy(1 + vocabulary.count(counts.words))
    prior[END] += captions
    return Start(manifest, names, vocabulary.words, prior, examples)


def _with_concepts(names: Labels, concepts: Path) -> Labels:
    """With a concept run's labels, in the forms that people write too."""
    known = ConceptRun.load(concepts, "cpu", weights=False).names
    verbs = distinct(form for name in known.predicates[1:] for form in predicate_forms(name)[:3])
    return Labels.union([names, known, Labels((), verbs, tuple(NUMBER_WORDS.values()))])


def _settle_copying(config: CaptioningConfig, names: Labels) -> None:
    text, reads_text = config.text, config.nodes.labels == "text"
    can_copy = reads_text and "labels" in (config.nodes.inputs or ()) and text.pieces is not False
    if text.copying is None:
        is_open = config.boxes != "all" or len(names.objects) > _DETECTOR_CLASSES
        text.copying = can_copy and is_open and DECODERS.is_built_in(config.decoder.name)
    elif text.copying and not can_copy:
        raise GraphcapError(
            "text.copying needs nodes.labels=text, text.pieces=true and labels among nodes.inputs."
        )
    if text.pieces is None:
        text.pieces = text.copying


def _settle_inputs(config: CaptioningConfig, store: Store, examples: np.ndarray) -> None:
    """The model reads what most images have, so that a few without change nothing for the rest."""
    captioned, open_settings = store.lengths("captions") > 0, {}
    if config.boxes is None:
        boxed = store.values("box", examples).reshape(-1, 4).any(1)
        config.boxes = "all" if boxed.all() else "some" if boxed.any() else "none"
    has_boxes = store.has_boxes()[examples].mean() > 0.5
    if config.view is None:
        open_settings["relations"] = has = store.column("has_relations")
        with_boxes = "scene" if has[examples].mean() > 0.5 else "spatial"
        config.view = with_boxes if has_boxes else "edge-as-node"
    if config.nodes.inputs is None:
        open_settings["region features"] = has = store.has_features()
        available: dict[NodeInput, bool] = {
            "labels": bool(set(store.names.objects) - {UNLABELLED}),
            "attributes": config.nodes.attributes
            and store.lengths("attribute_type")[examples].any(),
            "geometry": config.boxes != "none",
            "features": has[examples].mean() > 0.5,
        }
        config.nodes.inputs = [name for name in available if available[name]]
    for what, has in open_settings.items():
        if has[examples].mean() > 0.5:
            config.allow_missing |= not has[captioned].all()
        elif has[examples].any():
            key = "view" if what == "relations" else "nodes.inputs"
            log.warning(
                f"Only {has[examples].sum():,} of {len(examples):,} training images have {what}, "
                f"so the model does not read them. To use them, set {key} and allow_missing=true."
            )


def _settle_pruning(config: CaptioningConfig, store: Store, examples: np.ndarray) -> None:
    pruning = config.pruning
    if pruning.min_score is None:  # Trained on gold objects, it has never met a doubtful one.
        pruning.min_score = (
            _MOZES_THRESHOLD if (store.values("score", examples) == 1).all() else 0.0
        )
    if pruning.max_objects is None:
        pruning.max_objects = max(int(store.lengths("label")[examples].max()), 1)
    if pruning.max_relations is None and (most := int(store.lengths("edge_type")[examples].max())):
        pruning.max_relations = most


def check_graphs(
    config: CaptioningConfig, store: Store, indices: np.ndarray, uses_relations: bool
) -> list[str]:
    """Refuses images that lack what the model reads, or with `allow_missing` gives notes on them.

    An image that was never annotated is not an empty one.
    """
    again = f"graphcap prepare --graphs {store.root}"
    needs = {"objects": f"`{again} --images PHOTOS --out NEW`, or another --graphs file"}
    if uses_relations:
        needs["relations"] = (
            f"`{again} --relations bundled --out NEW` (or a relation run of your own), leave those "
            "images out with `prepare --set keep=relations`, or train with `--set view=spatial`"
        )
    return [
        note
        for what, cure in needs.items()
        for note in require(
            what,
            store,
            store.column(f"has_{what}")[indices],
            cure,
            config.allow_missing and what != "objects",
        )
    ]
