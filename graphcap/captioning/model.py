"""`Captioner`: branches that feed a decoder."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from graphcap.captioning.branch import Branch
from graphcap.captioning.chaining import chained
from graphcap.captioning.config import CaptioningConfig, Lesson, LossConfig
from graphcap.captioning.generation import Candidate, Search
from graphcap.captioning.renaming import renamed
from graphcap.captioning.settling import check_graphs, settle
from graphcap.captioning.sources import SourceReader
from graphcap.data.dataset import SceneGraphDataset, read_batch
from graphcap.data.store import Store
from graphcap.decoders.copying import QUERY_WIDTH, CopyingDecoder, CopyMemory
from graphcap.decoders.interface import Captions, Memory, Stepper
from graphcap.decoders.packing import PackedDecoder
from graphcap.decoders.registry import DECODERS
from graphcap.decoders.sampling import scheduled_inputs
from graphcap.graph.labels import Labels
from graphcap.graph.pruning import prune
from graphcap.graph.scene_graph import SceneGraph
from graphcap.graph.unseen import with_unseen
from graphcap.presets import Preset, overlay, preset_values
from graphcap.runs.base import Run
from graphcap.runs.folder import RunManifest
from graphcap.runs.names import NameAudit
from graphcap.runs.trained_on import TrainedOn, read_trained_on, record_images, write_trained_on
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import RUN, output_folder
from graphcap.runtime.prefetch import to_device
from graphcap.runtime.settings import Overrides, override, parse_overrides
from graphcap.text.pieces import PieceVocabulary
from graphcap.text.tokenizer import get_tokenizer
from graphcap.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_USUAL_BOX = (0.2, 0.2, 0.8, 0.85)
_FEW_ROWS = 1 << 14


class Captioner(nn.Module, Run[CaptioningConfig, Any]):
    """A module from batches of scene graphs to captions.

    Example:
        >>> model = Captioner.for_dataset(dataset, encoder="gat")
        >>> for batch in DataLoader(dataset, 32, shuffle=True):
        ...     model(batch).backward()
        >>> model.generate(batch)
        >>> model.save("runs/mine")

    A batch may have any label names and be on any device: it is read by name, on the model's.
    """

    task, config_type = "captioning", CaptioningConfig

    def __init__(
        self,
        config: CaptioningConfig,
        manifest: RunManifest,
        names: Labels,
        words: Sequence[str] = (),
        folder: Path | None = None,
    ) -> None:
        nn.Module.__init__(self)
        Run.__init__(self, config, manifest, names, words, folder)
        self.trained_on: TrainedOn | None = None
        self._has_seen_labels = False

    def build(self) -> None:
        config, features = self.config, self.manifest.feature_width
        self.branches: Any = nn.ModuleList(
            Branch(config, view, self.names, features) for view in config.views
        )
        self.concatenates = len(self.branches) > 1 and config.fusion == "before-attention"
        if self.concatenates and "edge-as-node" in config.views:
            raise GraphcapError(_OTHER_ROWS)
        channels: Any = config.nodes.channels
        if self.concatenates:
            channels *= len(self.branches)
        elif DECODERS.is_built_in(config.decoder.name):
            channels = [channels] * len(self.branches)
        self._build_decoder(channels)

    def _build_decoder(self, channels: int | list[int]) -> None:
        config = self.config
        tokens, text, inputs = len(self.words), config.text, config.nodes.inputs or ()
        decoder = config.decoder.build(channels, tokens + QUERY_WIDTH * bool(text.copying))
        own = (PieceVocabulary if text.pieces else Vocabulary)(self.words)
        self.vocabulary = decoder.vocabulary or own
        self.vocabulary.tokenizer = get_tokenizer(text.tokenizer)
        if isinstance(decoder, PackedDecoder):
            decoder.sampled_words = config.loss.sampled_words
        self.decoder, self.read_sources = decoder, None
        if text.copying:
            if decoder.vocabulary:
                raise GraphcapError(f"{config.decoder.name} has its own tokens: drop text.copying.")
            self.decoder = CopyingDecoder(decoder, config.nodes.channels, tokens)
            self.read_sources = SourceReader(own, attributes="attributes" in inputs)

    @property
    def model(self) -> Self:
        """As a run, it is its own model."""
        return self

    @classmethod
    def for_dataset(
        cls,
        dataset: SceneGraphDataset,
        *,
        encoder: Any = None,
        decoder: Any = None,
        preset: Preset | None = None,
        overrides: Overrides = (),
    ) -> Self:
        """A new model with the words and labels of these images, that reads what they have.

        Args:
            dataset: The training images.
            encoder: As `--encoder` takes it, or a class or a module.
            decoder: Likewise.
            preset: A name from `graphcap presets`, a TOML file or a dict.
            overrides: Config keys, as a dict or as `--set` takes them.
        """
        parts = {"encoder.name": encoder, "decoder.name": decoder}
        changes = parse_overrides(overrides) | {k: v for k, v in parts.items() if v is not None}
        values = overlay(
            preset_values("default" if preset is None else preset), override({}, changes)
        )
        if (task := values.get("task", cls.task)) != cls.task:
            raise GraphcapError(f"{preset} is a {task} preset. Give one of a single captioner.")
        config, store = CaptioningConfig.resolve(values), dataset.store
        start = settle(config, store, dataset.rows)
        model = cls(config, start.manifest, start.names, start.words, store.root)
        model.decoder.set_prior(start.counts)
        model.trained_on = record_images(store, start.examples)
        return model

    def extra_repr(self) -> str:
        config = self.config
        parts = [f"view {' and '.join(config.views)}", *config.transforms]
        parts += [f"node inputs {' + '.join(config.nodes.inputs or ())}"]
        parts += [f"encoder {config.encoder.name}", f"decoder {config.decoder.name}"]
        return f"{', '.join(parts)}, {len(self.vocabulary):,} tokens"

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Writes a run like any other, which `Captioner.load` and every command read."""
        with output_folder(Path(folder), RUN, overwrite=overwrite) as draft:
            self.describe_in(draft)
            self.save_weights(draft)
            if record := self.trained_on or (self.folder and read_trained_on(self.folder)):
                write_trained_on(draft, record)

    def forward(
        self, batch: SceneGraph, *, progress: float = 0.0, return_count: bool = False
    ) -> Any:
        """The mean cross-entropy per token of `batch.captions`, plus the encoder's own loss.

        Args:
            batch: Graphs that each have `captions`, a list of strings.
            progress: Through the training, in 0..1, for `loss.scheduled_sampling`.
            return_count: Also return the number of tokens, to weigh batches against each other.
        """
        graph = self.accept(batch)
        if not self._has_seen_labels:
            self._has_seen_labels = True
            self._warn_of_unknown_labels(batch)
        loss, count = self.mean_over_parts(partial(self._cross_entropy, progress=progress), graph)
        return (loss, count) if return_count else loss

    def _warn_of_unknown_labels(self, batch: SceneGraph) -> None:
        audit = NameAudit("The captioner", self.names, self.audit.fields)
        audit.add(batch.unified())
        for note in audit.notes() if audit.mostly_unknown() else ():
            log.warning(note)

    def _cross_entropy(self, graph: SceneGraph, progress: float) -> tuple[Tensor, int]:
        texts = references_of(graph)
        if self.training:
            graph, texts = self.augmented(graph, texts, self.config.loss)
        sizes = graph.ptr.diff().tolist()
        # An empty graph gets an empty caption, so there is nothing to learn from it.
        tokens = [
            list(map(self.vocabulary.tokens, own)) if size else []
            for own, size in zip(texts, sizes, strict=True)
        ]
        limit = self.config.text.max_words * self.vocabulary.tokens_per_word
        count = sum(len(own) + 1 if len(own) <= limit else limit for row in tokens for own in row)
        if not count:
            return torch.zeros((), device=self.device, requires_grad=torch.is_grad_enabled()), 0
        memory, own_loss = self.encode(graph)
        special, smoothing = self.vocabulary.special, self.config.loss.label_smoothing
        captions = Captions.of(tokens, special, max_length=limit, device=self.device)
        captions = self._mixed(captions, memory, len(tokens), progress)
        return own_loss + self.decoder(memory, captions, smoothing) / count, count

    def augmented(
        self, graph: SceneGraph, texts: list[list[str]], rates: LossConfig | Lesson
    ) -> tuple[SceneGraph, list[list[str]]]:
        """An accepted batch and its captions, chained and renamed."""
        if rates.chaining:
            graph, texts = chained(graph, texts, rates.chaining)
        if rates.renaming and self.config.text.copying:
            graph, texts = renamed(graph, texts, rates.renaming)
        return graph, texts

    def mean_over_parts(
        self, loss_of: Callable[[SceneGraph], tuple[Tensor, int]], graph: SceneGraph
    ) -> tuple[Tensor, int]:
        """A mean loss and its count, from those of the batch's `even_parts`."""
        parts = list(map(loss_of, graph.split(self.even_parts(graph))))
        total = sum(count for _, count in parts)
        return sum(loss * (count / max(total, 1)) for loss, count in parts), total  # type: ignore[return-value]

    def even_parts(self, graph: SceneGraph) -> list[int]:
        """How to split a batch so that decoders do not pad many small graphs to a huge one."""
        rows = graph.ptr.diff()
        if any(branch.names.original for branch in self.branches):  # Relations become rows.
            rows = rows.index_add(0, graph.batch[graph.edge_index[0]], graph.edge_count.sign())
        parts, widest, total = [0], 0, 0
        for size in rows.tolist():
            widest, total = max(widest, size), total + size
            if parts[-1] and (parts[-1] + 1) * widest > max(
                _FEW_ROWS, min(4 * total, total + 2 * _FEW_ROWS)
            ):
                parts, widest, total = [*parts, 0], size, size
            parts[-1] += 1
        return parts

    def _mixed(self, captions: Captions, memory: Any, graphs: int, progress: float) -> Captions:
        """Scheduled sampling."""
        if not (probability := self.config.loss.scheduled_sampling * progress):
            return captions
        with torch.no_grad():
            inputs = captions.inputs.unflatten(0, (graphs, -1))
            inputs = scheduled_inputs(self.decoder.start(memory), inputs, probability)
        torch.clear_autocast_cache()  # Weights cast while sampling would carry no gradient.
        return captions._replace(inputs=inputs.flatten(0, 1))

    def generate(self, batch: SceneGraph, **search: Any) -> list[str]:
        """Each graph's caption. `search` changes keys of `search.*`, such as `beam_size=1`."""
        return self._search(search).caption([batch])

    def n_best(self, batch: SceneGraph, n: int, **search: Any) -> list[list[Candidate]]:
        """Each graph's `n` best captions with their log-probabilities, best first."""
        return self._search(search).n_best([batch], n)

    def sample(
        self, batch: SceneGraph, n: int = 1, *, temperature: float = 1.0, **search: Any
    ) -> list[list[Candidate]]:
        """For each graph, `n` captions drawn at random, with their log-probabilities."""
        return self._search(search).sample([batch], n, temperature=temperature)

    def log_prob(self, batch: SceneGraph, captions: str | Sequence[str]) -> list[float]:
        """log p(caption | graph) for a caption of each graph. An unknown word counts as one."""
        return self._search({}).log_prob([batch], captions)

    def _search(self, changes: dict[str, Any]) -> Search:
        config = self.config.search
        return Search([self], [1.0], config.resolve(config.model_dump(), changes), warns=True)

    def accept(self, graph: SceneGraph, audit: NameAudit | None = None) -> SceneGraph:
        """A graph or batch from any source, pruned and with this model's labels."""
        graph = graph if "ptr" in graph else SceneGraph.collate([graph])
        graph = prune(graph, self.config.pruning)
        if audit is not None:
            audit.add(graph)
        if self.config.boxes == "none":
            graph = graph.replace(box=torch.zeros_like(graph.box))
        elif self._fills_boxes:
            # Zeros are like no box in training, and would give a caption unrelated to the labels.
            has_box = graph.box.any(1, keepdim=True)
            graph = graph.replace(box=graph.box.where(has_box, graph.box.new_tensor(_USUAL_BOX)))
        return self._relabelled(graph)

    def _relabelled(self, graph: SceneGraph) -> SceneGraph:
        if self.config.nodes.labels == "text":
            return with_unseen(graph, self.names)
        return graph.relabel(self.names)

    @property
    def _fills_boxes(self) -> bool:
        return self.config.reads_boxes and self.config.boxes != "some"

    def encode(self, batch: SceneGraph) -> tuple[Any, Tensor]:
        """What the decoder reads of a batch, and the encoders' own loss."""
        graph, dtype = self._relabelled(batch).replace(captions=None), self.dtype
        graph = to_device(graph, self.device)
        floats = {k: v.to(dtype) for k, v in graph.fields().items() if v.is_floating_point()}
        graph, memories = graph.replace(None, None, **floats), []
        loss = torch.zeros((), device=self.device, dtype=dtype)
        outputs = [branch(graph) for branch in self.branches]
        for seen, (rows, owner, own_loss), _ in outputs:
            loss = loss if own_loss is None else loss + own_loss.squeeze()
            of_nodes = Memory(rows, seen.batch, seen.ptr)
            memories.append(of_nodes if owner is None else Memory.of(rows, owner, len(graph)))
        memory: Any = self._fused(memories)
        if self.read_sources is not None:
            seen, encoded, x = outputs[0]
            sources = self.read_sources(seen, encoded.rows if encoded.batch is None else x)
            memory = CopyMemory(memory, sources, len(graph))
        return memory, loss

    def _fused(self, memories: list[Memory]) -> Memory | list[Memory]:
        first, *others = memories
        if self.concatenates:
            if not first.ptr.equal(others[0].ptr):
                raise GraphcapError(_OTHER_ROWS)
            return first._replace(x=torch.cat([memory.x for memory in memories], dim=1))
        if not others:
            return first
        if DECODERS.is_built_in(self.config.decoder.name):  # They attend to each on its own.
            return memories
        x, batch, _ = map(torch.cat, zip(*memories, strict=True))
        return Memory.of(x, batch, len(first.ptr) - 1)

    @contextmanager
    def as_in_training(self) -> Iterator[None]:
        """Without the `reversed` control, which must not choose the weights either."""
        control = self.config.control
        for branch in self.branches:
            branch.control = None if control == "reversed" else control
        try:
            yield
        finally:
            for branch in self.branches:
                branch.control = control

    def start(self, batch: SceneGraph) -> Stepper:
        return self.decoder.start(self.encode(batch)[0])

    @property
    def dtype(self) -> torch.dtype:
        return next(self.parameters()).dtype

    @property
    def uses_relations(self) -> bool:
        return self.config.uses_relations(len(self.names.predicates) > 1)

    @property
    def needs_relations(self) -> bool:
        return self.config.requires_relations(len(self.names.predicates) > 1)

    @cached_property
    def audit(self) -> NameAudit:
        config = self.config
        fields = ["label"] if "labels" in (config.nodes.inputs or ()) else []
        fields += ["edge_type"] if self.uses_relations else []
        if config.nodes.text_model or (config.text.copying and self.branches[0].names.original):
            fields = []
        elif config.text.copying:
            fields.remove("label")
        return NameAudit(
            "The captioner",
            self.names,
            fields,
            reads_boxes=self._fills_boxes,
            reads_text=config.nodes.labels == "text",
            most_objects=config.pruning.max_objects if config.boxes == "none" else None,
        )

    def check_store(self, store: Store, indices: np.ndarray) -> list[str]:
        """Refuses images that lack what it reads, or with `allow_missing` gives notes on them."""
        notes = check_graphs(self.config, store, indices, self.needs_relations)
        return notes + self.check_features(store, indices, self.config.allow_missing)

    def read(self, store: Store, indices: np.ndarray) -> SceneGraph:
        return read_batch(store, indices, features=self.manifest.extractor is not None)


_OTHER_ROWS = (
    "Fusion before attention needs the same rows from both branches, and these views or this "
    "encoder change them. Use --set fusion=after-attention."
)


def references_of(batch: SceneGraph) -> list[list[str]]:
    if "captions" not in batch:
        raise GraphcapError(
            "These graphs have no `captions` to learn from. A SceneGraphDataset's have them; "
            'give your own with `graph.captions = ["..."]`.'
        )
    return [[own] if isinstance(own, str) else own for own in batch.captions]
