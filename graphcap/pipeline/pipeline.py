"""Photos or graphs in, captions out."""

import logging
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from PIL import Image

from graphcap.captioning.ensemble import BATCH_SIZE, Ensemble
from graphcap.captioning.model import Captioner
from graphcap.data.graphs import read_records, records_to_batch
from graphcap.data.joining import Join
from graphcap.formats.records import Context, ImageId, ImageRecord
from graphcap.graph.pruning import prune
from graphcap.graph.scene_graph import SceneGraph
from graphcap.pipeline.builder import GraphBuilder
from graphcap.pipeline.inputs import Input, expand, photo_records
from graphcap.runs.folder import BUNDLED
from graphcap.runs.recipe import Recipe
from graphcap.runtime.errors import GraphcapError, some
from graphcap.runtime.prefetch import HOST, to_device
from graphcap.runtime.progress import track
from graphcap.runtime.settings import Overrides, parse_overrides
from graphcap.vision.finder import PhotoFinder
from graphcap.vision.photos import Photo, load_batches

log = logging.getLogger(__name__)


@dataclass
class Result:
    """`caption` is empty where the graph has no objects. A photo that is broken has an `error`."""

    record: ImageRecord = field(repr=False)
    graph: SceneGraph = field(default_factory=SceneGraph)
    caption: str = ""
    error: str | None = None
    photo: Photo | None = field(default=None, repr=False)
    inputs: Sequence[SceneGraph] = field(default=(), repr=False)
    """The graph that each member of the model read, before pruning."""
    files: Sequence[Path] = field(default=(), repr=False)
    """The graph files that were joined to make it."""

    @property
    def is_photo(self) -> bool:
        return self.photo is not None

    @property
    def image_id(self) -> ImageId:
        return self.record.image_id

    @property
    def name(self) -> str:
        return str(self.record.file_name if self.is_photo else self.image_id)

    def without_graph(self) -> "Result":
        """For keeping many results, since a graph may hold region features."""
        return replace(self, graph=_NO_GRAPH, inputs=())


_NO_GRAPH = SceneGraph()
_Batch = tuple[list[Result], list[SceneGraph]]
"""Results, and for each member of the model a batch with the graphs of the sound ones."""


class Pipeline:
    """`Pipeline()("photo.jpg").caption`.

    Args:
        model: A captioning run. By default, the bundled model.
        detector: A Hugging Face detection model or a detector run, in place of the model's own.
        relations: A relation run, or "bundled", in place of the model's own.
        encoder: The `file.py:Class` or `module:Class` that the run was trained with, if any.
        overrides: Keys of `search`, `pruning`, `detector` and `relations`.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        detector: str | Path | None = None,
        relations: str | Path | None = None,
        encoder: Any = None,
        overrides: Overrides = (),
        device: str | None = None,
    ) -> None:
        changes = parse_overrides(overrides)
        steps = [key for key in changes if key.startswith(("detector.", "relations."))]
        self._recipe_changes = {key: changes.pop(key) for key in steps}
        for key, value in (("detector.model", detector), ("relations.model", relations)):
            self._recipe_changes |= {key: str(value)} if value else {}
        self.model = Ensemble.load(model or BUNDLED, device, encoder, changes)
        self.recipes = [self._recipe(run) for run in self.model.members]

    def _recipe(self, run: Captioner) -> Recipe:
        """The run's recipe, less what it does not read, and with the user's changes."""
        recipe, changes = run.recipe, dict[str, Any]({"features.union": False})
        if not recipe.detected:
            changes["detector.min_score"] = run.config.pruning.min_score or 0.0
        if run.uses_relations and recipe.relations.model is None:
            changes["relations.model"] = "bundled"
        if run.manifest.extractor is None:
            changes["features.kind"] = "none"
        return recipe.changed(changes | self._recipe_changes)

    @cached_property
    def builders(self) -> list[GraphBuilder]:
        """One for each member of the model. Members trained on the same data share theirs."""
        keys = [
            (run.manifest.data, recipe.model_dump_json(exclude={"relations": {"model"}}))
            for run, recipe in zip(self.model.members, self.recipes, strict=True)
        ]
        recipes = sorted(
            zip(keys, self.recipes, strict=True), key=lambda r: bool(r[1].relations.model)
        )
        device = self.model.device
        built = {key: GraphBuilder(recipe, device) for key, recipe in dict(recipes).items()}
        return [built[key] for key in keys]

    def __call__(self, item: Input) -> Result:
        """The graph and caption of one photo or graph."""
        results = self.caption(item)
        if len(results) != 1:
            raise GraphcapError(f"{item} holds {len(results)} images. Use `Pipeline.caption`.")
        if results[0].error:
            raise GraphcapError(results[0].error)
        return results[0]

    def caption(self, inputs: Input | Iterable[Input]) -> list[Result]:
        """Takes photos, folders of photos, graph files and `SceneGraph`s. Keeps their order."""
        return list(self.stream(inputs))

    def stream(self, inputs: Input | Iterable[Input]) -> Iterator[Result]:
        """As `caption`, but yields results as they come."""
        read: dict[str, Callable[[Any], Iterator[_Batch]]] = {
            "photo": self._from_photos,
            "file": self._from_files,
            "graph": self._from_graphs,
        }
        for kind, group in groupby(expand(inputs), key=lambda item: item[0]):
            yield from self._captioned(read[kind]([item for _, item in group]), kind == "photo")

    def _captioned(self, batches: Iterator[_Batch], predicted: bool) -> Iterator[Result]:
        """While most labels so far are unknown, batches wait: the whole input decides."""
        waiting, empty = deque[_Batch](), defaultdict[str, list[str]](list)
        for results, graphs in batches:
            waiting.append((results, self.model.accept(graphs) if graphs else []))
            if any(run.audit.mostly_unknown(predicted) for run in self.model.members):
                continue
            while waiting:
                for result in self._write(*waiting.popleft()):
                    if not (result.caption or result.error or result.is_photo):
                        empty[self._why_empty(result)].append(result.name)
                    yield result
        for run in self.model.members:
            for note in run.audit.notes(strict=True, predicted=predicted):
                log.warning(note)
        for reason, names in empty.items():
            log.warning(f"No caption for image {some(names)}: {reason}.")

    def _write(self, results: list[Result], inputs: list[SceneGraph]) -> list[Result]:
        captions = iter(self.model.write(inputs) if inputs else ())
        for result in results:
            result.caption = "" if result.error else next(captions)
        return results

    def _why_empty(self, result: Result) -> str:
        if not any(graph.num_nodes for graph in result.inputs):
            return "the graph has no objects"
        threshold = self.model.members[0].config.pruning.min_score
        return f"pruning leaves no object, as every score is under pruning.min_score = {threshold}"

    def detect(self, photos: Input | Iterable[Input]) -> list[Result]:
        """The graphs of photos, without captions."""
        items = list(expand(photos))
        if others := [item for kind, item in items if kind != "photo"]:
            raise GraphcapError(f"{others[0]} is not a photo. Give photos, or folders of them.")
        batches = self._from_photos([item for _, item in items])
        return [result for results, _ in batches for result in results]

    def photo_graphs(self, photos: Sequence[Image.Image]) -> list[SceneGraph]:
        """For each member of the model, these RGB photos as a batch on the device, unpruned."""
        for run, builder in zip(self.model.members, self.builders, strict=True):
            if run.manifest.extractor and builder.extractor_name != run.manifest.extractor:
                raise GraphcapError(
                    f"This run reads features of the kind '{run.manifest.extractor}', which "
                    "graphcap cannot make from these photos. Give it a file of those features."
                )
        built = {builder: builder.build(photos).graph for builder in dict.fromkeys(self.builders)}
        return [built[builder] for builder in self.builders]

    def _hand_out(self, graphs: list[SceneGraph], results: Sequence[Result]) -> None:
        """Gives each result its own graphs, on the CPU."""
        graphs = to_device(graphs, HOST)
        pruned = prune(graphs[0], self.model.members[0].config.pruning)
        members = [graph.unbatch() for graph in graphs]
        shown = members[0] if pruned is graphs[0] else pruned.unbatch()
        for result, graph, *inputs in zip(results, shown, *members, strict=True):
            result.graph, result.inputs = graph, inputs

    def _from_photos(self, items: Sequence[tuple[str, Photo]]) -> Iterator[_Batch]:
        sources = [photo for _, photo in items]
        pending = (Result(r, photo=p) for r, p in zip(photo_records(items), sources, strict=True))
        for loaded in load_batches(track(sources, "Photos", len(items))):
            results, photos = list(islice(pending, len(loaded))), []
            for result, photo in zip(results, loaded, strict=True):
                if isinstance(photo, GraphcapError):
                    result.error = str(photo)
                    log.error(result.error)
                else:
                    result.record.width, result.record.height = photo.size
                    photos.append(photo)
            graphs = self.photo_graphs(photos) if photos else []
            if sound := [result for result in results if not result.error]:
                self._hand_out(graphs, sound)
            for result in sound:
                if not result.graph.num_nodes:
                    log.warning(f"{result.name}: nothing was detected, so there is no caption.")
            yield results, graphs

    def _from_files(self, paths: Sequence[Path]) -> Iterator[_Batch]:
        context = Context(photo_size=PhotoFinder().size)
        records = read_records(paths, context, self._check_features)
        while part := list(islice(records, BATCH_SIZE)):
            batch, members = records_to_batch(part), enumerate(self.model.members)
            graphs = [
                self._with_relations(batch, part, place) if run.uses_relations else batch
                for place, run in members
            ]
            for record in part:
                record.objects = record.relations = record.features = record.feature_map = None
            self._hand_out(graphs, results := [Result(record, files=paths) for record in part])
            yield results, graphs

    def _with_relations(
        self, batch: SceneGraph, records: Sequence[ImageRecord], member: int
    ) -> SceneGraph:
        """Predicts them for the images that have none annotated."""
        if not (lacking := [n for n, record in enumerate(records) if record.relations is None]):
            return batch
        relations = self.builders[member].relations
        if relations is None or relations.uses_pixels:
            raise GraphcapError(
                f"This model reads relations, and image {records[lacking[0]].image_id} has none "
                "annotated. Give a graph file with relations, or the photo."
            )
        if len(lacking) == len(records):
            return relations.relate(to_device(batch, relations.device))
        graphs = batch.unbatch()
        bare = to_device(SceneGraph.collate([graphs[n] for n in lacking]), relations.device)
        related = to_device(relations.relate(bare), HOST).unbatch()
        for place, graph in zip(lacking, related, strict=True):
            graphs[place] = graph
        return SceneGraph.collate(graphs)

    def _check_features(self, join: Join) -> None:
        for run in self.model.members:
            if wanted := run.manifest.extractor:
                held = join.extractor(wanted if run.recipe.features.kind == "none" else "bottom-up")
                if held != wanted:
                    raise GraphcapError(
                        f"This run reads features of the kind '{wanted}', and these files hold "
                        f"{f'the kind {held!r}' if held else 'none'}. Give it the photos, or a "
                        "store prepared as its training data was."
                    )

    def _from_graphs(self, graphs: Sequence[SceneGraph]) -> Iterator[_Batch]:
        members = len(self.model.members)
        for start in range(0, len(graphs), BATCH_SIZE):
            part = graphs[start : start + BATCH_SIZE]
            results = [
                Result(ImageRecord("graph", place), graph, inputs=[graph] * members)
                for place, graph in enumerate(part, start)
            ]
            yield results, [SceneGraph.collate(part)] * members
