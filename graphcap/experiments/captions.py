"""Scores a captioner on a split of a store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.ensemble import BATCH_SIZE, Ensemble
from graphcap.captioning.model import Captioner
from graphcap.captioning.rewards import pruned_graphs
from graphcap.data.store import Store
from graphcap.detection.run import with_photos
from graphcap.experiments.analysis import Outputs, stored_entry
from graphcap.graph.pruning import Pruning, prune
from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.captions import CaptionScores, score_captions
from graphcap.metrics.cider import Frequencies
from graphcap.metrics.frequencies import captioned, stored_source
from graphcap.metrics.grounding import SURE, Grounding, distinct_share, grounding
from graphcap.metrics.per_image import image_rows
from graphcap.metrics.registry import Metrics, find_metrics
from graphcap.metrics.significance import paired_ratio_interval
from graphcap.pipeline import Pipeline
from graphcap.runtime.distributed import batches, map_shared
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.prefetch import HOST, to_device
from graphcap.runtime.progress import track
from graphcap.text.tokenizer import DEFAULT_TOKENIZER, get_tokenizer
from graphcap.vision.photos import load_batches


def _stored_graphs(
    store: Store, indices: np.ndarray, pruning: Pruning
) -> Callable[[Sequence[int]], list[SceneGraph]]:
    return lambda places: pruned_graphs(store, indices[list(places)], pruning)


@dataclass
class CaptionTest:
    """The captioned images of a split. The first store gives the references, and each member of a
    fused model reads the first store that suits it. `frequencies` picks the images of CIDEr-D's
    document frequencies. Captions are scored with the tokenizer of the model that wrote them, and
    against the graphs that its first member read.
    """

    stores: Sequence[Store]
    split: str
    frequencies: str = "auto"

    def __post_init__(self) -> None:
        self.store, self.notes = self.stores[0], dict[str, None]()
        self.all_indices = self.indices = captioned(self.store, self.split)
        if not len(self.indices):
            raise GraphcapError(
                f"{self.store.root} has no captioned image in its {self.split} split. Choose "
                "another --split, or prepare it with --captions."
            )
        self.tokenizer = DEFAULT_TOKENIZER
        self._graphs = _stored_graphs(self.store, self.indices, Pruning())
        self.from_captions = any(store.manifest.graphs_from_captions for store in self.stores)
        self._tables: dict[tuple[str, bytes], Frequencies] = {}
        self._frequency_source()  # A wrong choice is refused before any image is captioned.

    def _frequency_source(self) -> tuple[str, np.ndarray]:
        return stored_source(self.store, self.split, self.indices, self.frequencies)

    def _document_frequencies(self) -> Frequencies:
        origin, indices = self._frequency_source()
        if (key := (self.tokenizer.name, indices.tobytes())) not in self._tables:
            self._tables[key] = Frequencies.of(origin, self.store.captions(indices), self.tokenizer)
        return self._tables[key]

    def inputs_of(self, run: Captioner) -> tuple[Store, np.ndarray]:
        refusals = []
        for store in self.stores:
            try:
                indices = store.same_images(self.store, self.indices)
                self.notes.update(dict.fromkeys(run.check_store(store, indices)))
                return store, indices
            except GraphcapError as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def leave_out_small_graphs(self, model: Ensemble, min_objects: int) -> None:
        """Mozes et al. leave out graphs that pruning leaves with under two objects."""
        run = model.members[0]
        store, indices = self.inputs_of(run)
        graphs = (run.accept(run.read(store, part)) for part in batches(indices, BATCH_SIZE))
        sizes = np.concatenate([graph.ptr.diff().numpy() for graph in graphs])
        self.indices = self.indices[sizes >= min_objects]
        if not len(self.indices):
            raise GraphcapError(f"No graph has {min_objects} objects. Lower --min-objects.")

    def caption(self, model: Ensemble) -> list[str]:
        stores, indices = zip(*map(self.inputs_of, model.members), strict=True)
        self.read_as(model.members[0].config, stores[0], indices[0])
        return model.caption_stored(stores, indices)

    def read_as(self, config: CaptioningConfig, store: Store, indices: np.ndarray) -> None:
        """Takes on the tokenizer and the graphs of the model whose captions are scored next."""
        self.tokenizer = get_tokenizer(config.text.tokenizer)
        self._graphs = _stored_graphs(store, indices, config.pruning)

    def keep_photos(self) -> None:
        self.indices, self.from_captions = with_photos(self.store, self.indices), False

    def photo_batches(self, pipeline: Pipeline, share: np.ndarray) -> Iterator[list[SceneGraph]]:
        """For some of these images at a time, what each member builds from their photos."""
        run, self._built = pipeline.model.members[0], list[SceneGraph]()
        self.tokenizer = run.vocabulary.tokenizer
        self._graphs = lambda places: prune(
            SceneGraph.collate([self._built[place] for place in places]), run.config.pruning
        ).unbatch()
        paths = track((self.store.photo(index) for index in share), "Photos", len(share))
        for loaded in load_batches(paths):
            photos = []
            for photo in loaded:
                if isinstance(photo, GraphcapError):
                    raise photo
                photos.append(photo)
            graphs = pipeline.photo_graphs(photos)
            self._built += to_device(graphs[0].replace(features=None), HOST).unbatch()
            yield graphs

    def caption_photos(self, pipeline: Pipeline) -> list[str]:
        def work(share: np.ndarray) -> list[str]:
            return pipeline.model.caption_all(self.photo_batches(pipeline, share))

        captions = map_shared(work, self.indices)
        self._built = map_shared(lambda _: self._built, self.indices)
        return captions

    def score(self, captions: Sequence[str], metrics: Metrics) -> CaptionScores:
        references, frequencies = self.store.captions(self.indices), self._document_frequencies()
        metrics = find_metrics(metrics)
        needs_graphs = any(metric.needs_graphs for metric in metrics)
        graphs = self._graphs(range(len(captions))) if needs_graphs else None
        scores = score_captions(
            captions, references, metrics, frequencies, tokenizer=self.tokenizer, graphs=graphs
        )
        if self.tokenizer.name == "latin" and not all(map(str.isascii, chain(*references))):
            scores.notes.append(
                "This run has text.tokenizer = latin, so the references lost their accents too. "
                "For pycocoevalcap's figures, give its captions to `graphcap score`."
            )
        return scores

    def try_metrics(self, metrics: Metrics) -> CaptionScores:
        """Scores a few references as captions, to show a metric's keys or faults without a run."""
        references = self.store.captions(self.indices[:8])
        graphs = self._graphs(range(len(references)))
        captions, frequencies = [own[0] for own in references], self._document_frequencies()
        return score_captions(captions, references, metrics, frequencies, graphs=graphs)

    def grounding(self, captions: Sequence[str]) -> Grounding:
        """The share of distinct captions and, against the store's labels, CHAIR and recall."""
        names, fields = self.store.names.objects, ["label", "score", "edge_type", "attribute_type"]
        predicates, attributes = self.store.names.predicates, self.store.names.attributes
        lists = self.store.gather(fields, self.indices.tolist())
        descriptions = [
            [*map(predicates.__getitem__, edges), *map(attributes.__getitem__, qualities)]
            for edges, qualities in zip(lists["edge_type"], lists["attribute_type"], strict=True)
        ]
        objects = [
            [names[label] for label in labels[score >= SURE]]
            for labels, score in zip(lists["label"], lists["score"], strict=True)
        ]
        scores, invented = grounding(
            captions, objects, names, descriptions=descriptions, tokenizer=self.tokenizer
        )
        return Grounding(scores | {"distinct": distinct_share(captions)}, invented)

    def outputs(
        self,
        captions: Sequence[str],
        sentences: Mapping[str, Sequence[float]],
        invented: Sequence[list[str]],
    ) -> Outputs:
        pairs = zip(self.indices, captions, strict=True)
        entries = [stored_entry(self.store, index, caption=caption) for index, caption in pairs]
        references = self.store.captions(self.indices)
        columns = {"references": references, **sentences, "invented_objects": invented}
        rows = image_rows(entries, columns, from_captions=self.from_captions)
        return Outputs(self.store, self.indices, rows, self._graphs)


def evaluate_captioner(
    pipeline: Pipeline, test: CaptionTest, metrics: Metrics, *, from_photos: bool, min_objects: int
) -> dict[str, Any]:
    """The scores and notes, with the model's `outputs`."""
    model = pipeline.model
    if min_objects:
        test.leave_out_small_graphs(model, min_objects)
    if from_photos:
        test.keep_photos()
    captions = test.caption_photos(pipeline) if from_photos else test.caption(model)
    notes = model.report_names(predicted=from_photos or _is_predicted(test.store))
    scores = test.score(captions, metrics)
    grounded, invented = test.grounding(captions)
    scores.scores |= grounded
    scores.notes += [*test.notes, *notes]
    if empty := captions.count(""):
        scores.notes.append(f"Images without objects, scored with an empty caption: {empty:,}.")
    if left_out := len(test.all_indices) - len(test.indices):
        reason = "no photo" if from_photos else f"under {min_objects} objects"
        scores.notes.append(f"{left_out:,} images with {reason} were left out.")
    outputs = test.outputs(captions, scores.sentences, invented)._replace(model=model)
    result = scores.as_dict() | {"left_out": left_out, "outputs": outputs}
    return result | (_beside_stored_graphs(model, test, scores) if from_photos else {})


def _is_predicted(store: Store) -> bool:
    return bool(store.manifest.recipe and store.manifest.recipe["detected"])


def _beside_stored_graphs(
    model: Ensemble, test: CaptionTest, ours: CaptionScores
) -> dict[str, Any]:
    """What the same images score from the store's own graphs, if the model can read those."""
    try:
        stored = test.score(test.caption(model), "cider")
        model.report_names()
    except GraphcapError as refusal:
        ours.notes.append(f"No comparison with the stored graphs: {refusal}")
        return {}
    if "cider_d" not in ours.scores or not stored.scores.get("cider_d"):
        return {}
    if any(store.manifest.graphs_from_captions for store in test.stores):
        ours.notes.append("The stored graphs come from the reference captions.")
    low, high = paired_ratio_interval(ours.per_image["cider_d"], stored.per_image["cider_d"])
    return {
        "stored_graphs": {
            "cider_d": stored.scores["cider_d"],
            "share_from_photos": 100 * ours.scores["cider_d"] / stored.scores["cider_d"],
            "share_low": 100 * low,
            "share_high": 100 * high,
        }
    }
