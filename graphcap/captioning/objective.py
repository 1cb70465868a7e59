"""A captioner's objective: cross-entropy, or self-critical training."""

import logging
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphcap.captioning.adapting import adapted
from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.ensemble import Ensemble
from graphcap.captioning.mix import Mix
from graphcap.captioning.model import Captioner
from graphcap.captioning.rewards import Reward, input_graphs
from graphcap.captioning.self_critical import self_critical_loss
from graphcap.captioning.settling import teachable
from graphcap.data.dataset import SceneGraphDataset
from graphcap.data.store import Store
from graphcap.data.word_counts import count_words
from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.captions import FROM_CAPTIONS, score_captions
from graphcap.metrics.cider import Frequencies
from graphcap.metrics.frequencies import captioned, stored_source
from graphcap.metrics.registry import find_metric
from graphcap.runs.objective import Objective
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.prefetch import HOST
from graphcap.text.fit import check_limits, check_vocabulary

log = logging.getLogger(__name__)

_NEVER = -30.0


class CaptionObjective(Objective[Captioner]):
    def __init__(self, run: Captioner, store: Store) -> None:
        super().__init__(run, store)
        self.notes = run.check_store(store, np.concatenate([self.examples, self.held_out]))
        if store.manifest.graphs_from_captions:
            self.notes.append(FROM_CAPTIONS)
        self.rewarded, loss = run.config.loss.name == "self-critical", run.config.loss
        maximised = find_metric(loss.reward if self.rewarded else "cider")
        self.val_metric = find_metric(run.config.train.metric or maximised)
        self.metric = self.val_metric.key
        self.mix = run.config.mix and Mix(run, store, self.examples)
        if self.rewarded:
            self.rewards = self._rewards()
        elif loss.reward != "cider":
            self.notes.append("loss.reward has no effect without --preset self-critical.")
        if self.rewarded and (bias := run.decoder.output_bias) is not None:
            with torch.no_grad():  # Sampling never draws these, so they would take search's mass.
                bias[list(run.vocabulary.special.forbidden)] = _NEVER

    def _rewards(self) -> dict[Any, Reward]:
        """By name. They share one count of the training captions' n-grams."""
        config, rewards = self.run.config, dict[Any, Reward]()
        names = [lesson.reward for lesson in self.mix.plan] if self.mix else [config.loss.reward]
        corpus: Any = self.store.captions(self.examples)
        for name in filter(None, dict.fromkeys(names)):
            tokenizer, limit = self.run.vocabulary.tokenizer, config.search.max_words
            rewards[name] = Reward(name, corpus, tokenizer=tokenizer, max_words=limit)
            corpus = rewards[name].frequencies or corpus
        return rewards

    @staticmethod
    def usable(store: Store, split: str) -> np.ndarray:
        return teachable(store, store.split(split)) if split == "train" else captioned(store, split)

    @staticmethod
    def needs(store: Store) -> str:
        return (
            f"both objects and captions. Add them with `graphcap prepare --graphs {store.root} "
            "--captions FILE --out NEW`, or train a relation model: `--preset motifnet-layout`"
        )

    @classmethod
    def new_run(
        cls, config: CaptioningConfig, store: Store, device: torch.device = HOST
    ) -> Captioner:
        values = config.model_dump(exclude_unset=True)
        return Captioner.for_dataset(SceneGraphDataset(store, "train"), preset=values)

    @classmethod
    def adapt(cls, run: Captioner, store: Store) -> Captioner:
        mix, carries_one = run.config.mix, run.recipe.concepts.model is not None
        if mix and ("concepts" in mix.model_fields_set or not carries_one):
            run.manifest.recipe = run.recipe.with_concepts(mix.concept_run).model_dump()
        model = adapted(run, store, cls.training_images(store))
        for kind in ("objects", "predicates", "attributes"):
            if added := len(getattr(model.names, kind)) - len(getattr(run.names, kind)):
                log.info(f"The data adds {added:,} {kind} to those of the --init run.")
        return model

    def check_start(self, init: bool) -> None:
        if self.rewarded and not init:
            raise GraphcapError(
                "Self-critical training improves a trained captioner. Add --init RUN."
            )
        config = self.run.config
        log.info(f"Training a captioner with {self.run.extra_repr()}.")
        for note in self.notes:
            log.warning(note)
        counts = count_words(self.store, self.store.split("train"), self.run.vocabulary.tokenizer)
        cure = f"Lower text.min_count{', or raise text.commonest' * bool(config.text.commonest)}."
        if init:
            cure = "--init keeps its run's vocabulary. Train without it to learn these words."
        if self.run.decoder.vocabulary is None:
            check_vocabulary(self.run.vocabulary, counts, cure=cure)
        limits = {f"{key}.max_words": getattr(config, key).max_words for key in ("text", "search")}
        check_limits(counts, limits)

    def load(self, indices: np.ndarray) -> SceneGraph | np.ndarray:
        if self.mix:  # Its graphs are drawn at random.
            return indices
        graph = self.run.read(self.store, indices)
        graph.captions = self.store.captions(indices)
        return graph

    def forward(self, batch: Any, progress: float) -> tuple[Tensor, float]:
        reward = self.run.config.loss.reward
        if self.mix:
            lesson, batch = self.mix.draw(batch, progress)
            reward = lesson.reward
        if self.rewarded and reward:
            return self_critical_loss(self.run, batch, self.rewards[reward])
        return self.run(batch, progress=progress, return_count=True)

    @cached_property
    def _val_frequencies(self) -> Frequencies:
        origin, indices = stored_source(self.store, "val", self.held_out)
        return Frequencies.of(origin, self.store.captions(indices), self.run.vocabulary.tokenizer)

    def validate(self) -> dict[str, float]:
        model = Ensemble.of(self.run, precision=self.run.config.train.precision)
        with self.run.as_in_training():
            captions = model.caption_stored([self.store], [self.held_out], audit=False)
        references, tokenizer = self.store.captions(self.held_out), self.run.vocabulary.tokenizer
        metric, graphs = self.val_metric, None
        if metric.needs_graphs:
            graphs = input_graphs(self.run, self.store, self.held_out)
        score = partial(score_captions, captions, references, tokenizer=tokenizer, graphs=graphs)
        scores = score("bleu,cider", self._val_frequencies).scores
        if self.metric not in scores or not metric.is_built_in:
            # Apart from those two, whose keys a plug-in may use too.
            own = score([metric], self._val_frequencies)
            if own.scores:
                scores |= own.scores | {self.metric: own.scores[metric.main_key(own.scores)]}
        return scores
