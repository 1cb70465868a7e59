"""Photos or graphs in, captions out."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from PIL import Image

from graphcap.captioning.ensemble import BATCH_SIZE, Ensemble
from graphcap.captioning.explanation import explain
from graphcap.captioning.model import Captioner
from graphcap.data.graphs import read_records, records_to_batch
from graphcap.data.joining import Join
from graphcap.formats.columns import ColumnNames, Columns
from graphcap.formats.records import Context, ImageId, ImageRecord
from graphcap.graph.scene_graph import SceneGraph
from graphcap.pipeline.builder import GraphBuilder
from graphcap.pipeline.inputs import Input, expand, photo_records
from graphcap.pipeline.request import Request
from graphcap.pipeline.result import Batches, GraphsOf, Result
from graphcap.runs.folder import BUNDLED, detector_model
from graphcap.runs.recipe import Recipe
from graphcap.runtime.errors import GraphcapError, some
from graphcap.runtime.isolation import isolated, isolated_steps
from graphcap.runtime.prefetch import HOST, to_device
from graphcap.runtime.progress import track
from graphcap.runtime.settings import Overrides, parse_overrides
from graphcap.vision.config import SURE
from graphcap.vision.finder import PhotoFinder
from graphcap.vision.photos import Photo, load_batches

log = logging.getLogger(__name__)

_STEPS = "detector.", "relations.", "concepts."


class _Batch(NamedTuple):
    """`graphs` has a batch for each member of the model, of the results without an error."""

    results: list[Result]
    graphs: list[SceneGraph]


class PipelineOptions(TypedDict, total=False):
    """The arguments of `Pipeline`, for the commands that make one."""

    model: str | Path | None
    detector: str | Path | None
    relations: str | Path | None
    encoder: Any
    overrides: Overrides
    device: str | None
    concepts: str | Path | None
    prompts: str | Sequence[str] | None


class Pipeline:
    """`Pipeline()("photo.jpg").caption`.

    Args:
        model: A captioning run's folder or hub id, or "bundled", which is the default.
        detector: A Hugging Face detection model or a detector run, in place of the model's own.
        relations: A relation run, or "bundled", in place of the model's own.
        encoder: The `file.py:Class` or `module:Class` that the run was trained with, if any.
        overrides: Keys of `search`, `pruning`, `detector`, `relations` and `concepts`.
        concepts: A concept run, "bundled" or "none", in place of the model's own.
        prompts: What an open-vocabulary detector looks for, in place of the model's labels.
    """

    @isolated()
    def __init__(
        self,
        model: str | Path | None = None,
        detector: str | Path | None = None,
        relations: str | Path | None = None,
        encoder: Any = None,
        overrides: Overrides = (),
        device: str | None = None,
        *,
        concepts: str | Path | None = None,
        prompts: str | Sequence[str] | None = None,
    ) -> None:
        changes = parse_overrides(overrides)
        changes |= {} if prompts is None else {"detector.prompts": prompts}
        steps = {key: changes.pop(key) for key in [*changes] if key.startswith(_STEPS)}
        self.model = Ensemble.load(model or BUNDLED, device, encoder, changes)
        detector = detector and detector_model(detector)
        self.recipes = [
            _photo_recipe(run, concepts)
            .with_detector(detector)
            .changed(steps)
            .with_relations(relations)
            for run in self.model.members
        ]

    def __call__(self, item: Input, **options: Any) -> Result:
        """The graph and caption of one photo or graph. It takes the options of `stream`."""
        results = self.caption(item, **options)
        if len(results) != 1:
            raise GraphcapError(f"{item} holds {len(results)} images. Use `Pipeline.caption`.")
        if results[0].error:
            raise GraphcapError(results[0].error)
        return results[0]

    def caption(self, inputs: Input | Iterable[Input], **options: Any) -> list[Result]:
        """As `stream`, but gives a list."""
        return list(self.stream(inputs, **options))

    def stream(
        self,
        inputs: Input | Iterable[Input],
        *,
        n_best: int | None = None,
        samples: int | None = None,
        temperature: float = 1.0,
        seed: int = 0,
        given: str | Sequence[str] = (),
        columns: ColumnNames = None,
    ) -> Iterator[Result]:
        """Yields a result for each image, in the order of the inputs.

        Args:
            inputs: Photos, folders of photos, graph files, and graphs: `SceneGraph`s, PyG's
                `Data`, networkx or text. A dict gives graphs their ids.
            n_best: How many `candidates` to search for. The beam widens to that.
            samples: How many captions to draw at random from the model.
            temperature: Under 1, samples keep closer to the likeliest words.
            seed: With the same inputs, it gives the same samples.
            given: Captions to score for each image.
            columns: Names a table's columns where graphcap cannot tell.
        """
        request = Request(
            self.model,
            n_best=n_best,
            samples=samples,
            temperature=temperature,
            seed=seed,
            given=given,
        )
        for kind, group in groupby(expand(inputs), key=itemgetter(0)):
            items = map(itemgetter(1), group)
            if kind == "photo":
                batches = isolated_steps(self._from_photos(list(items)))
            elif kind == "file":
                batches = isolated_steps(self._from_files(list(items), columns))
            else:
                batches = self._from_graphs(items)
            yield from self._captioned(self._accepted(batches, predicted=kind == "photo"), request)

    def detect(self, photos: Input | Iterable[Input]) -> list[Result]:
        """The graphs of photos, without captions."""
        return list(self.stream_graphs(photos))

    def stream_graphs(self, photos: Input | Iterable[Input]) -> Iterator[Result]:
        """As `detect`, but yields results as they come."""
        items = list(expand(photos))
        if others := [item for kind, item in items if kind != "photo"]:
            raise GraphcapError(f"{others[0]} is not a photo. Give photos, or folders of them.")
        for batch in isolated_steps(self._from_photos([item for _, item in items])):
            for result in batch.results:
                if not (result.error or result.graph.num_nodes):
                    log.warning(f"{result.name}: nothing was detected.")
                yield result

    @isolated()
    def explain(self, result: Result) -> dict[str, Any]:
        """The caption's `words`, the `nodes` that the decoder read, and its attention `weights`."""
        beam = max(self.model.search.beam_size, len(result.candidates))
        search = self.model.search.model_copy(update={"beam_size": beam})
        return explain(replace(self.model, search=search), result.inputs)

    @cached_property
    def builders(self) -> list[GraphBuilder]:
        """One for each member. Members trained on the same data share one, and so its networks."""
        keys, shared = [], dict[object, tuple[Recipe, Captioner]]()
        for run, recipe in zip(self.model.members, self.recipes, strict=True):
            keys.append(key := (run.manifest.data, recipe.without_relations()))
            if key not in shared or recipe.relations.model:  # Relations, if any of them reads them.
                shared[key] = recipe, run
        built = {
            key: GraphBuilder(recipe, run.device, run.names.objects)
            for key, (recipe, run) in shared.items()
        }
        return [built[key] for key in keys]

    @isolated()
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

    def _accepted(self, batches: Iterator[_Batch], *, predicted: bool) -> Iterator[_Batch]:
        """The batches pruned and with the model's labels.

        While most labels so far are unknown they wait, since the whole input decides on a refusal.
        """
        audits, waiting = [run.audit for run in self.model.members], deque[_Batch]()
        for audit in audits:
            audit.notes()  # Forgets a stream that was left unfinished.
        unread = Counter[str]()
        for results, graphs in batches:
            if not predicted:
                unread.update(self._unread(graphs[0]))
            with isolated():
                waiting.append(_Batch(results, self.model.accept(graphs) if graphs else []))
            while waiting and not any(audit.mostly_unknown(predicted) for audit in audits):
                yield waiting.popleft()
        for audit in audits:
            for note in audit.notes(strict=True, predicted=predicted):
                log.warning(note)
        for kind, count in (+unread).items():
            log.warning(
                f"This model reads no {kind}, so the captions ignore the {count:,} that the "
                "graphs have. Give a --model that reads them."
            )

    def _unread(self, graph: SceneGraph) -> dict[str, int]:
        """How many of a batch's relations and attributes no member reads."""
        members = self.model.members
        reads_relations = any(run.uses_relations for run in members)
        reads_attributes = any(run.config.reads_attributes for run in members)
        return {
            "relations": 0 if reads_relations else len(graph.edge_type),
            "attributes": 0 if reads_attributes else len(graph.attribute_type),
        }

    def _captioned(self, batches: Iterator[_Batch], request: Request) -> Iterator[Result]:
        uncaptioned = defaultdict[str, list[str]](list)
        for results, graphs in batches:
            if sound := [result for result in results if not result.error]:
                request.answer(graphs, sound)
            for result in sound:
                if not result.caption:
                    uncaptioned[self._why_no_caption(result)].append(result.name)
            yield from results
        for reason, names in uncaptioned.items():
            log.warning(f"No caption for image {some(names)}: {reason}.")

    def _why_no_caption(self, result: Result) -> str:
        if result.is_photo:
            return "nothing was detected"
        if not any(graph.num_nodes for graph in result.inputs):
            return "the graph has no objects"
        threshold = self.model.members[0].config.pruning.min_score
        return f"pruning leaves no object, as every score is under pruning.min_score = {threshold}"

    def _batch(self, results: list[Result], graphs: list[SceneGraph]) -> _Batch:
        """Gives each result without an error its own graphs, on the CPU."""
        source, pruning = Batches(to_device(graphs, HOST)), self.model.members[0].config.pruning
        for place, result in enumerate(result for result in results if not result.error):
            result.inputs, result.pruning = GraphsOf(source, place), pruning
        return _Batch(results, graphs)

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
            yield self._batch(results, self.photo_graphs(photos) if photos else [])

    def _from_graphs(self, items: Iterator[tuple[ImageId, SceneGraph]]) -> Iterator[_Batch]:
        members = len(self.model.members)
        # PyG batches only graphs that have the same fields.
        for _, alike in groupby(items, key=lambda item: item[1].extras().keys()):
            while part := list(islice(alike, BATCH_SIZE)):
                results = [Result(ImageRecord("graph", i), inputs=[g] * members) for i, g in part]
                with isolated():
                    batch = SceneGraph.collate([graph for _, graph in part])
                yield _Batch(results, [batch] * members)

    def _from_files(self, paths: Sequence[Path], columns: ColumnNames) -> Iterator[_Batch]:
        context = Context(photo_size=PhotoFinder().size, columns=Columns(columns))
        records = read_records(paths, context, self._check_features)
        while part := list(islice(records, BATCH_SIZE)):
            batch = records_to_batch(part)
            graphs = [
                self._with_relations(batch, part, place) if run.uses_relations else batch
                for place, run in enumerate(self.model.members)
            ]
            for record in part:  # A result keeps its record, and the graph has all this.
                record.objects = record.relations = record.features = record.feature_map = None
            yield self._batch([Result(record, files=paths) for record in part], graphs)

    def _with_relations(
        self, batch: SceneGraph, records: Sequence[ImageRecord], member: int
    ) -> SceneGraph:
        """Predicts them for the images that have boxes, and no relations annotated."""
        lacking = [n for n, record in enumerate(records) if record.relations is None]
        boxed = (records[n] for n in lacking if any(any(o.box) for o in records[n].objects or ()))
        if (example := next(boxed, None)) is None:
            return batch
        relations = self.builders[member].relations
        if relations is None and not self.model.members[member].needs_relations:
            return batch
        if relations is None or relations.uses_pixels:
            raise GraphcapError(
                f"This model reads relations, and image {example.image_id} has none "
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


def _photo_recipe(run: Captioner, concepts: str | Path | None) -> Recipe:
    """The run's recipe, with steps for what its store had annotated, and none that it ignores."""
    recipe, changes = run.recipe.with_concepts(concepts), dict[str, Any]({"features.union": False})
    if not (recipe.detected or recipe.detector.min_score):
        has_concepts = recipe.concepts.model or run.recipe.concepts.model
        changes["detector.min_score"] = SURE if has_concepts else run.config.pruning.min_score or 0
    if run.needs_relations and not (recipe.relations.model or recipe.concepts.model):
        changes["relations.model"] = "bundled"
    if run.manifest.extractor is None:
        changes["features.kind"] = "none"
    return recipe.changed(changes)
