"""Captioning objectives: cross-entropy, and self-critical training on CIDEr-D."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from graphcap.data.store import Store
from graphcap.decoders.interface import Memory
from graphcap.decoders.loss import weighted_cross_entropy
from graphcap.decoders.packing import PackedCaptions, pack, shift_right
from graphcap.decoders.search import sample, scheduled_inputs
from graphcap.errors import GraphcapError
from graphcap.graph.labels import UNLABELLED
from graphcap.metrics.captions import FEW_IMAGES, Frequencies, score_captions
from graphcap.metrics.cider import DocumentFrequencies, cider_d
from graphcap.metrics.ngrams import Comparison
from graphcap.models.embedding import NodeInput
from graphcap.runs.base import require_features
from graphcap.runs.captioning import CaptioningRun, require_graphs
from graphcap.runs.config import CaptioningConfig
from graphcap.runs.ensemble import Ensemble
from graphcap.runs.folder import RunManifest
from graphcap.runs.names import names_in
from graphcap.text.tokenizer import tokenize
from graphcap.text.vocabulary import END, START, UNKNOWN, Vocabulary
from graphcap.training.objective import Objective

_FEW_CAPTIONS = 1000
_MOZES_THRESHOLD = 0.4
_NEVER = -30.0


def _tokens(store: Store, indices: np.ndarray) -> list[list[list[str]]]:
    return [[tokenize(text) for text in image] for image in store.captions(indices)]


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
        if self.loss.name == "self-critical":
            # Sampling never draws these, and a gradient that is not the sampler's own diverges.
            run.model.decoder.output.bias.data[START : UNKNOWN + 1] = _NEVER
        if self.loss.baseline == "leave-one-out" and self.loss.samples < 2:
            raise GraphcapError("The leave-one-out baseline needs loss.samples of 2 or more.")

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
        captions = [words for image in _tokens(store, store.split("train")) for words in image]
        min_count = config.text.min_count if len(captions) >= _FEW_CAPTIONS else 1
        vocabulary = Vocabulary.build(captions, min_count)
        names = names_in(store, train, config.nodes.min_count)
        run = CaptioningRun(config, manifest, names, vocabulary.words, store.root)
        # Left to learn the words' frequencies, an LSTM spends its first epoch saturated.
        words = vocabulary.encode(chain.from_iterable(captions)) + [END] * len(captions)
        counts = 1 + np.bincount(words, minlength=len(vocabulary))
        run.model.decoder.output.bias.data = torch.from_numpy(np.log(counts / counts.sum())).float()
        return run

    def forward(self, indices: np.ndarray, progress: float) -> tuple[Tensor, float]:
        memories = self.model.encode(self.run.accept(self.run.read(self.store, indices)))
        references = _tokens(self.store, indices)
        if self.loss.name == "self-critical":
            captions, weights = self._rewarded_samples(memories, references)
            shape = {"temperature": self.loss.temperature}
        else:
            captions = self._references(memories, references, progress)
            weights = torch.ones(len(captions.targets), device=self.run.device)
            shape = {"smoothing": self.loss.label_smoothing}
        torch.clear_autocast_cache()  # Weights cast while sampling would carry no gradient.
        decoder = self.model.decoder
        hidden = decoder(memories, captions)
        loss = weighted_cross_entropy(hidden, decoder.output, captions.targets, weights, **shape)
        return loss, len(weights)

    def _references(
        self, memories: Sequence[Memory], references: list[list[list[str]]], progress: float
    ) -> PackedCaptions:
        limit, encode = self.run.config.text.max_words, self.run.vocabulary.encode
        width = max(map(len, references))
        words = np.full((len(references), width, limit + 1), END)
        lengths = np.zeros((len(references), width), dtype=np.int64)
        for image, captions in enumerate(references):
            for place, caption in enumerate(captions):
                words[image, place, : min(len(caption), limit)] = encode(caption[:limit])
                # A caption that was cut has not ended.
                lengths[image, place] = len(caption) + 1 if len(caption) <= limit else limit
        table, length = (torch.from_numpy(x).to(self.run.device) for x in (words, lengths))
        table, inputs = table[..., : lengths.max()].flatten(0, 1), None
        if probability := self.loss.scheduled_sampling * progress:
            with torch.no_grad():
                true = shift_right(table).unflatten(0, (-1, width))
                stepper = self.model.decoder.start(memories)
                inputs = scheduled_inputs(stepper, true, probability).flatten(0, 1)
        real = length.flatten().nonzero().flatten()
        inputs = None if inputs is None else inputs[real]
        return pack(table[real], length.flatten()[real], real // width, inputs)

    @cached_property
    def _reward_frequencies(self) -> DocumentFrequencies:
        return DocumentFrequencies.of(self._ended(_tokens(self.store, self.examples)))

    def _ended(self, references: list[list[list[str]]]) -> list[list[list[str]]]:
        """The end token counts as a word in the reward, or captions learn to stop at "with a"."""
        return [[[*words, self.run.words[END]] for words in image] for image in references]

    def _rewarded_samples(
        self, memories: Sequence[Memory], references: list[list[list[str]]]
    ) -> tuple[PackedCaptions, Tensor]:
        """Rennie et al. 2017: each sample's tokens weigh as its reward less a baseline."""
        graphs, samples, device = len(references), self.loss.samples, self.run.device
        greedy = self.loss.baseline == "greedy"
        self.model.decoder.eval()  # Without dropout, so that the gradient is the sampler's own.
        with torch.no_grad():
            stepper = self.model.decoder.start(memories)
            limit, temperature = self.run.config.search.max_words, self.loss.temperature
            words = sample(stepper, graphs, samples, limit, device, greedy, temperature)
        lengths = ((words != END).sum(-1) + 1).clamp(max=words.size(-1))
        rows = zip(words.flatten(0, 1).tolist(), lengths.flatten().tolist(), strict=True)
        sentences = [[self.run.words[word] for word in row[:length]] for row, length in rows]
        image = np.arange(graphs).repeat(samples + greedy)
        comparison = Comparison(sentences, self._ended(references), image)
        reward = cider_d(comparison, self._reward_frequencies).reshape(graphs, -1)
        if greedy:
            advantage = reward[:, :-1] - reward[:, -1:]
        else:
            advantage = reward - (reward.sum(1, keepdims=True) - reward) / (samples - 1)
        graph = torch.arange(graphs, device=device).repeat_interleave(samples)
        captions = pack(words[:, :samples].flatten(0, 1), lengths[:, :samples].flatten(), graph)
        weights = torch.tensor(advantage.ravel(), dtype=torch.float, device=device)
        return captions, weights[captions.order[captions.row]]

    @cached_property
    def _val_frequencies(self) -> Frequencies:
        few = len(self.held_out) < FEW_IMAGES
        indices = np.concatenate([self.examples, self.held_out]) if few else self.held_out
        return Frequencies.of("the validation images", self.store.captions(indices))

    def validate(self) -> dict[str, float]:
        captions = Ensemble.of(self.run).caption_stored([self.store], [self.held_out], audit=False)
        references = self.store.captions(self.held_out)
        return score_captions(captions, references, "bleu,cider", self._val_frequencies).scores
