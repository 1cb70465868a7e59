"""Photos or graphs in, captions out."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from PIL import Image

from graphcap.builder import GraphBuilder
from graphcap.data.graphs import graph_to_record, read_graphs
from graphcap.data.joining import Join
from graphcap.data.store import is_store
from graphcap.errors import GraphcapError
from graphcap.formats.coco import coco_graphs
from graphcap.formats.records import Context, ImageId, ImageRecord, photo_record
from graphcap.graph.pruning import prune
from graphcap.graph.scene_graph import SceneGraph
from graphcap.outputs import write_json
from graphcap.progress import track
from graphcap.runs.captioning import CaptioningRun, uses_relations
from graphcap.runs.ensemble import BATCH_SIZE, Ensemble
from graphcap.runs.folder import BUNDLED
from graphcap.runs.recipe import Recipe
from graphcap.settings import Overrides, override, parse_overrides
from graphcap.vision.photos import Photo, PhotoFinder, is_photo, load_photos, photos_in

log = logging.getLogger(__name__)

Input = str | Path | Image.Image | SceneGraph
_PHOTOS_PER_GPU_BATCH = 16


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
        encoder: str | None = None,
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

    def _recipe(self, run: CaptioningRun) -> Recipe:
        recipe = run.recipe
        if not recipe.detected:
            recipe.detector.min_score = run.config.pruning.min_score or 0.0
        if uses_relations(run.config) and recipe.relations.model is None:
            recipe.relations.model = "bundled"
        if run.manifest.extractor is None:
            recipe.features.kind = "none"
        recipe.features.union = False
        return Recipe.resolve(override(recipe.model_dump(), self._recipe_changes))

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
        device = self.model.members[0].device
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
        for kind, group in groupby(_expand(inputs), key=lambda item: item[0]):
            items = [item for _, item in group]
            read: dict[str, Callable[[Any], Iterator[Result]]] = {
                "photo": self._from_photos,
                "file": self._from_files,
                "graph": self._from_graphs,
            }
            pending = read[kind](items)
            while batch := list(islice(pending, BATCH_SIZE)):
                yield from self._finish(batch, predicted=kind == "photo")
            for note in self.model.report_names(predicted=kind == "photo"):
                log.warning(note)

    def detect(self, photos: Input | Iterable[Input]) -> list[Result]:
        """The graphs of photos, without captions."""
        items = list(_expand(photos))
        if others := [item for kind, item in items if kind != "photo"]:
            raise GraphcapError(f"{others[0]} is not a photo. Give photos, or folders of them.")
        return list(self._from_photos([item for _, item in items]))

    def _finish(self, batch: list[Result], predicted: bool) -> list[Result]:
        sound = [result for result in batch if not result.error]
        captions = self.model.caption_each([result.inputs for result in sound])
        for run in self.model.members:
            run.audit.check(predicted)
        for result, caption in zip(sound, captions, strict=True):
            result.caption = caption
        return batch

    def photo_graphs(self, photos: Sequence[Image.Image]) -> list[list[SceneGraph]]:
        """For each member of the model, the graphs of these RGB photos, before pruning."""
        for run, builder in zip(self.model.members, self.builders, strict=True):
            if run.manifest.extractor and builder.extractor_name != run.manifest.extractor:
                raise GraphcapError(
                    f"This run reads features of the kind '{run.manifest.extractor}', which "
                    "graphcap cannot make from these photos. Give it a file of those features."
                )
        built = {builder: builder.build(photos) for builder in dict.fromkeys(self.builders)}
        return [[graph.cpu() for graph, _ in built[builder]] for builder in self.builders]

    def _from_photos(self, items: Sequence[tuple[str, Any]]) -> Iterator[Result]:
        # A CPU gains nothing from batches, and alone a photo's graph cannot depend on the others.
        size = 1 if self.model.members[0].device.type == "cpu" else _PHOTOS_PER_GPU_BATCH
        results = (
            Result(record, photo=p)
            for record, (_, p) in zip(_photo_records(items), items, strict=True)
        )
        remaining = track((photo for _, photo in items), "Photos", len(items))
        while loaded := load_photos(list(islice(remaining, size))):
            photos = [photo for photo in loaded if isinstance(photo, Image.Image)]
            members = zip(*self.photo_graphs(photos), strict=True) if photos else iter(())
            for photo in loaded:
                result = next(results)
                if isinstance(photo, GraphcapError):
                    result.error = str(photo)
                    log.error(result.error)
                    yield result
                    continue
                result.inputs = next(members)
                result.record.width, result.record.height = photo.size
                result.graph = prune(result.inputs[0], self.model.members[0].config.pruning)
                if not result.graph.num_nodes:
                    log.warning(f"{result.name}: nothing was detected, so there is no caption.")
                yield result

    def _from_files(self, paths: Sequence[Path]) -> Iterator[Result]:
        context = Context(photo_size=PhotoFinder().size)
        for record, graph in read_graphs(paths, context, self._check_features):
            graphs = []
            for place, run in enumerate(self.model.members):
                lacks = record.relations is None and uses_relations(run.config)
                graphs.append(self._with_relations(graph, place, record) if lacks else graph)
            record.objects = record.relations = record.features = record.feature_map = None
            yield Result(
                record, prune(graphs[0], self.model.members[0].config.pruning), inputs=graphs
            )

    def _with_relations(self, graph: SceneGraph, place: int, record: ImageRecord) -> SceneGraph:
        relations = self.builders[place].relations
        if relations is None or relations.uses_pixels:
            raise GraphcapError(
                f"This model reads relations, and image {record.image_id} has none annotated. "
                "Give a graph file with relations, or the photo."
            )
        return relations.relate_each([graph])[0].cpu()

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

    def _from_graphs(self, graphs: Sequence[SceneGraph]) -> Iterator[Result]:
        for place, graph in enumerate(graphs):
            yield Result(
                ImageRecord("graph", place), graph, inputs=[graph] * len(self.model.members)
            )


def _expand(inputs: Input | Iterable[Input]) -> Iterator[tuple[str, Any]]:
    """Each input as ("photo", (name, photo)), ("file", path) or ("graph", graph)."""
    for place, item in enumerate([inputs] if isinstance(inputs, Input) else inputs):
        if isinstance(item, SceneGraph):
            yield from (("graph", g) for g in (item.to_data_list() if "ptr" in item else [item]))
        elif isinstance(item, Image.Image):
            yield "photo", (f"photo {place}", item)
        elif is_photo(path := Path(item)):
            yield "photo", (path.name, path)
        elif path.is_dir() and not is_store(path) and not next(path.glob("*.npz"), None):
            yield from (("photo", (p.relative_to(path).as_posix(), p)) for p in photos_in(path))
        else:
            yield "file", path


def _photo_records(items: Sequence[tuple[str, Any]]) -> list[ImageRecord]:
    """A photo whose id is taken is known by its whole path."""
    records, taken = [], set()
    for name, photo in items:
        record = photo_record(name)
        if record.image_id in taken:
            record = ImageRecord(record.source, str(photo), file_name=str(photo))
        taken.add(record.image_id)
        records.append(record)
    return records


def write_captions(path: str | Path, results: Iterable[Result]) -> None:
    """COCO's results format. Photos that could not be read are left out."""
    records = [
        {"image_id": result.image_id, "caption": result.caption}
        | ({"file_name": result.record.file_name} if result.is_photo else {})
        for result in results
        if not result.error
    ]
    write_json(Path(path), records, indent=1)


def write_graphs(path: str | Path, results: Iterable[Result]) -> None:
    """COCO-style graphs, with scores."""
    records = (graph_to_record(r.graph, r.record) for r in results if not r.error)
    write_json(Path(path), coco_graphs(records))
