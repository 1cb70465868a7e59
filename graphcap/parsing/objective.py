"""The objective of a parser."""

import logging
from collections import Counter
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from graphcap.data.store import Store
from graphcap.parsing.alignment import align_all
from graphcap.parsing.composition import Composer
from graphcap.parsing.config import ParsingConfig
from graphcap.parsing.evaluation import NEEDS, read_pairs, score_parser, with_one_sentence
from graphcap.parsing.parser import Parser
from graphcap.parsing.tagging import COPY, IS, Tagging
from graphcap.parsing.words import MAX_WORDS, split_sentences
from graphcap.runs.folder import RunManifest
from graphcap.runs.names import names_in
from graphcap.runs.objective import Objective
from graphcap.runtime.modes import random_from_torch
from graphcap.runtime.prefetch import HOST

log = logging.getLogger(__name__)

# A new run needs them for its classes, and then its objective does.
_aligned: WeakKeyDictionary[Store, dict[int, Tagging]] = WeakKeyDictionary()


def _training_taggings(store: Store) -> dict[int, Tagging]:
    if store not in _aligned:
        texts, graphs = read_pairs(store, indices := with_one_sentence(store, "train"))
        sentences = [[word for own in split_sentences(text) for word in own] for text in texts]
        if long := sum(len(words) > MAX_WORDS for words in sentences):
            log.warning(
                f"{long:,} training captions are learned from their first {MAX_WORDS} words only. "
                "Give each of their sentences a row and a graph of its own."
            )
        taggings = align_all([words[:MAX_WORDS] for words in sentences], graphs)
        _aligned[store] = dict(zip(indices.tolist(), taggings, strict=True))
    return _aligned[store]


class ParsingObjective(Objective[Parser]):
    metric = "tuple_f1"
    named_fields = ()  # Labels are copied from the text, so none is unknown.
    usable = staticmethod(with_one_sentence)

    def __init__(self, run: Parser, store: Store) -> None:
        super().__init__(run, store)
        self.taggings = _training_taggings(store)
        self.composer = Composer(list(self.taggings.values()))

    @staticmethod
    def needs(store: Store) -> str:
        return NEEDS

    @classmethod
    def new_run(cls, config: ParsingConfig, store: Store, device: torch.device = HOST) -> Parser:
        taggings = _training_taggings(store).values()
        counts = Counter(f"edit {word.edit}" for one in taggings for word in one.words)
        counts.update(f"template {link.template}" for one in taggings for link in one.links)
        common = sorted(name for name, count in counts.items() if count >= config.min_count)
        classes = list(dict.fromkeys([f"edit {COPY}", f"template {IS}", *common]))
        names = names_in(store, cls.training_images(store))
        return Parser(config, RunManifest(task=Parser.task), names, classes)

    def load(self, indices: np.ndarray) -> np.ndarray:
        return indices

    def forward(self, batch: np.ndarray, progress: float) -> tuple[Tensor, float]:
        random, taggings = random_from_torch(), []
        for index in batch.tolist():
            tagging = self.taggings[index]
            if random.random() < self.run.config.compose:
                for _ in range(random.randint(1, 3)):
                    tagging = self.composer.extend(tagging, random)
            taggings.append(tagging)
        return self.model(taggings), len(taggings)

    def validate(self) -> dict[str, float]:
        return score_parser(self.run, self.store, self.held_out)
