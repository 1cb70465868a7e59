"""Captioning objectives: cross-entropy, and self-critical training on CIDEr-D."""

from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.embedding import NodeInput
from graphcap.captioning.ensemble import Ensemble
from graphcap.captioning.run import CaptioningRun, require_graphs
from graphcap.captioning.self_critical import Reward, self_critical_loss
from graphcap.data.store import Store
from graphcap.decoders.packing import PackedCaptions, pack, shift_right
from graphcap.decoders.sampling import scheduled_inputs
from graphcap.graph.labels import UNLABELLED
from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.captions import score_captions
from graphcap.metrics.cider import DocumentFrequencies
from graphcap.metrics.frequencies import Frequencies, stored_source
from graphcap.ops.cross_entropy import summed_cross_entropy
from graphcap.runs.base import require_features
from graphcap.runs.folder import RunManifest
from graphcap.runs.names import names_in
from graphcap.runs.objective import Objective
from graphcap.runtime.errors import GraphcapError
from graphcap.text.fit import check_limits, check_vocabulary, fitting_limit
from graphcap.text.tokenizer import get_tokenizer
from graphcap.text.vocabulary import END, START, UNKNOWN, Vocabulary, training_words

_FEW_CAPTIONS = 1000
_CHECKED_IMAGES = 2000
_MOZES_THRESHOLD = 0.4
_NEVER = -30.0


def _tokens(config: CaptioningConfig, store: Store, indices: np.ndarray) -> list[list[list[str]]]:
    tokenizer = get_tokenizer(config.text.tokenizer)
    return [[training_words(text, tokenizer) for text in own] for own in store.captions(indices)]


def _settle(config: CaptioningConfig, store: Store, train: np.ndarray, every: np.ndarray) -> None:
    """Fills the settings that depend on the data."""
    if config.view is None:
        config.view = "scene" if store.column("has_relations")[every].all() else "spatial"
    if config.nodes.inputs is None:
        available: dict[NodeInput, bool] = {
            "labels": bool(set(store.names.objects) - {UNLABELLED}),
            "geometry": True,
            "features": bool(store.has_features()[every].all()),
        }
        config.nodes.inputs = [name for name in available if available[name]]
    pruning = config.pruning
    scores = store.gather(["score"], train.tolist())["score"]
    if pruning.min_score is None:  # Trained on gold objects, it has never met a doubtful one.
        pruning.min_score = _MOZES_THRESHOLD if (np.concatenate(scores) == 1).all() else 0.0
    if pruning.max_objects is None:
        pruning.max_objects = int(store.lengths("label")[train].max())
    if pruning.max_relations is None and (most := int(store.lengths("edge_type")[train].max())):
        pruning.max_relations = most


class CaptionObjective(Objective[CaptioningRun]):
    metric = "cider_d"

    def __init__(self, run: CaptioningRun, store: Store) -> None:
        run.keep_commonest_words()
        super().__init__(run, store)
        run.check_store(store, np.concatenate([self.examples, self.held_out]))
        self.loss = run.config.loss
        if self.rewarded:
            # Sampling never draws these, so nothing else would stop them taking search's mass.
            run.model.decoder.output.bias.data[START : UNKNOWN + 1] = _NEVER
        if self.loss.baseline == "leave-one-out" and self.loss.samples < 2:
            raise GraphcapError("The leave-one-out baseline needs loss.samples of 2 or more.")

    @property
    def rewarded(self) -> bool:
        return self.loss.name == "self-critical"

    @staticmethod
    def usable(store: Store, split: str) -> np.ndarray:
        indices = store.split(split)
        wanted = store.lengths("captions")[indices] > 0
        if split == "train":  # An empty graph gets an empty caption, so there is nothing to learn.
            known_empty = (store.lengths("label") == 0) & store.column("has_objects")
            wanted &= ~known_empty[indices]
        return indices[wanted]

    @staticmethod
    def needs(store: Store) -> str:
        return (
            f"both objects and captions. Add them with `graphcap prepare --graphs {store.root} "
            "--captions FILE --out NEW`, or train a relation model: `--preset motifnet-layout`"
        )

    @classmethod
    def new_run(cls, config: CaptioningConfig, store: Store) -> CaptioningRun:
        train = cls.training_images(store)
        every = np.concatenate([train, cls.usable(store, "val")])
        require_graphs(config, store, every)
        _settle(config, store, train, every)
        manifest = RunManifest(task=CaptioningRun.task, recipe=store.manifest.recipe)
        if "features" in (config.nodes.inputs or ()):
            require_features(store, every)
            manifest.extractor = store.manifest.extractor
            (manifest.feature_width,) = store.features.shape or ()
        # Of the whole split, so that runs on other graphs of these images can be fused.
        captions = list(chain.from_iterable(_tokens(config, store, store.split("train"))))
        for section in (config.text, config.search):
            if "max_words" not in section.model_fields_set:
                section.max_words = fitting_limit(captions, section.max_words)
        min_count = config.text.min_count if len(captions) >= _FEW_CAPTIONS else 1
        vocabulary = Vocabulary.build(captions, min_count)
        names = names_in(store, train, config.nodes.min_count)
        run = CaptioningRun(config, manifest, names, vocabulary.words, store.root)
        # Left to learn the words' frequencies, an LSTM spends its first epoch saturated.
        words = vocabulary.encode(chain.from_iterable(captions)) + [END] * len(captions)
        counts = 1 + np.bincount(words, minlength=len(vocabulary))
        run.model.decoder.output.bias.data = torch.from_numpy(np.log(counts / counts.sum())).float()
        return run

    def check_start(self, init: bool) -> None:
        config, sample = (
            self.run.config,
            self.examples[:: 1 + len(self.examples) // _CHECKED_IMAGES],
        )
        captions = list(chain.from_iterable(_tokens(config, self.store, sample)))
        cure = "Lower text.min_count" + (
            ", or raise text.commonest." if config.text.commonest else "."
        )
        if init:
            cure = "--init keeps its run's vocabulary. Train without it to learn these words."
        check_vocabulary(self.run.vocabulary, captions, cure=cure)
        limits = {
            "text.max_words": config.text.max_words,
            "search.max_words": config.search.max_words,
        }
        check_limits(captions, limits)

    def load(self, indices: np.ndarray) -> tuple[SceneGraph, Any]:
        graph = self.run.accept(self.run.read(self.store, indices))
        references = _tokens(self.run.config, self.store, indices)
        if self.rewarded:
            return graph, Reward(references, self._reward_frequencies)
        return graph, self._pack(references)

    def forward(self, batch: tuple[SceneGraph, Any], progress: float) -> tuple[Tensor, float]:
        graph, references = batch
        memories, decoder = self.model.encode(graph), self.model.decoder
        if self.rewarded:
            return self_critical_loss(self.run, memories, references)
        words, captions = references
        if probability := self.loss.scheduled_sampling * progress:
            with torch.no_grad():
                mixed = scheduled_inputs(decoder.start(memories), shift_right(words), probability)
            torch.clear_autocast_cache()  # Weights cast while sampling would carry no gradient.
            captions = captions._replace(inputs=captions.tokens_of(mixed.flatten(0, 1)))
        hidden, smoothing = decoder(memories, captions), self.loss.label_smoothing
        loss = summed_cross_entropy(hidden, decoder.output, captions.targets, smoothing)
        return loss, len(hidden)

    def _pack(self, references: list[list[list[str]]]) -> tuple[Tensor, PackedCaptions]:
        """The [images, captions, steps] words, and the same without padding."""
        limit, encode = self.run.config.text.max_words, self.run.vocabulary.encode
        width = max(map(len, references))
        words = np.full((len(references), width, limit + 1), END)
        lengths = np.zeros((len(references), width), dtype=np.int64)
        for image, captions in enumerate(references):
            for place, caption in enumerate(captions):
                words[image, place, : min(len(caption), limit)] = encode(caption[:limit])
                # A caption that was cut has not ended.
                lengths[image, place] = len(caption) + 1 if len(caption) <= limit else limit
        table, length = torch.from_numpy(words[..., : lengths.max()]), torch.from_numpy(lengths)
        graph = torch.arange(lengths.size, device=table.device) // width
        return table, pack(table.flatten(0, 1), length.flatten(), graph)

    @cached_property
    def _reward_frequencies(self) -> DocumentFrequencies:
        return Reward.frequencies_of(_tokens(self.run.config, self.store, self.examples))

    @cached_property
    def _val_frequencies(self) -> Frequencies:
        origin, indices = stored_source(self.store, "val", self.held_out)
        return Frequencies.of(origin, self.store.captions(indices), self.run.vocabulary.tokenizer)

    def validate(self) -> dict[str, float]:
        model = Ensemble.of(self.run, precision=self.run.config.train.precision)
        captions = model.caption_stored([self.store], [self.held_out], audit=False)
        references, tokenizer = self.store.captions(self.held_out), self.run.vocabulary.tokenizer
        return score_captions(
            captions, references, "bleu,cider", self._val_frequencies, tokenizer=tokenizer
        ).scores
