"""`prepare`: annotation files, photos and predicted relations into a store."""

import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphcap.data.cleaning import Cleaner
from graphcap.data.joining import Join
from graphcap.data.splits import assign_splits
from graphcap.data.spool import Spool
from graphcap.data.store import MANIFEST_FILE, Annotation, Manifest, write_manifest
from graphcap.data.writing import ImageWriter
from graphcap.errors import GraphcapError
from graphcap.formats.records import Context, ImageRecord, photo_record
from graphcap.outputs import beside, check_free_folder, sole_writer, whole_folder
from graphcap.preparation.config import PrepareConfig
from graphcap.preparation.selection import photo_of, select_images
from graphcap.presets import load_preset
from graphcap.progress import track
from graphcap.runs.folder import carry
from graphcap.runs.recipe import Recipe
from graphcap.settings import Overrides, parse_overrides
from graphcap.vision.photos import PhotoFinder

if TYPE_CHECKING:
    from graphcap.preparation.extraction import Extraction

log = logging.getLogger(__name__)

Paths = str | Path | Sequence[str | Path]


def _paths(given: Paths) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | Path) else given)]


def prepare(
    out: str | Path,
    graphs: Paths = (),
    captions: Paths = (),
    splits: Paths = (),
    images: str | Path | None = None,
    relations: str | Path | None = None,
    detector: str | Path | None = None,
    preset: str | Path | None = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    device: str | None = None,
) -> dict[str, Any]:
    """Writes a store, and returns what it holds and all that was merged, clipped or dropped.

    Args:
        out: The store's folder.
        graphs: Files with objects, relations or region features, or an earlier store.
        captions: COCO captions or Karpathy files.
        splits: Folders of train.txt, val.txt and test.txt, or Karpathy files.
        images: A folder of photos, from which features are extracted.
        relations: A relation run, or "bundled", whose predictions become the edges.
        detector: A Hugging Face model or a detector run, whose detections become the objects.
    """
    changes = parse_overrides(overrides)
    changes |= {"relations.model": str(relations)} if relations else {}
    changes = (
        {"boxes": "detected"} | changes | {"detector.model": str(detector)} if detector else changes
    )
    config = PrepareConfig.resolve(load_preset(preset, "prepare") if preset else {}, changes)
    job = _Job(
        config, _paths(graphs), _paths(captions), _paths(splits), (images and Path(images)) or None
    )
    out = Path(out)
    if not (job.graphs or job.captions or images):
        raise GraphcapError("There is nothing to prepare. Give --graphs, --captions or --images.")
    check_free_folder(out, overwrite, MANIFEST_FILE)
    with sole_writer(out):
        with whole_folder(out) as draft:
            summary = job.write(draft, beside(out, "extraction"), device)
        shutil.rmtree(beside(out, "extraction"), ignore_errors=True)
    return summary


class _Job:
    def __init__(
        self,
        config: PrepareConfig,
        graphs: list[Path],
        captions: list[Path],
        splits: list[Path],
        images: Path | None,
    ) -> None:
        self.config, self.images = config, images
        self.graphs, self.captions, self.splits = graphs, captions, splits

    def write(self, draft: Path, workshop: Path, device: str | None) -> dict[str, Any]:
        config, finder = self.config, PhotoFinder(self.images)
        context = Context(photo_size=finder.size)
        tally = context.tally
        cleaner = Cleaner(config.objects, config.predicates, config.attributes, tally)
        join = Join(draft, cleaner, context)
        with closing(join.spool):
            self._read(join, finder)
            images = select_images(join, config.keep, finder, bool(self.captions), tally)
            inputs = self.captions + self.graphs
            splits, origin = assign_splits(images, self.splits, inputs, config.splits, tally)
            tally["images dropped: in no split"] += len(images) - len(splits)
            if cleaner.needs_counts:
                cleaner.keep_commonest(join.raw_records(k for k in splits if splits[k] == "train"))

            def merged() -> Iterator[ImageRecord]:
                for key in filter(splits.__contains__, images):
                    record = join.merged(key, photo_of(key, images[key], finder))
                    record.split = splits[key]
                    yield record

            has_objects = any(part.has_objects for parts in images.values() for part in parts)
            recipe, extractor = self._inherited(join), join.extractor(config.features_name)
            annotations, records, spool, broken = join.annotations(), merged(), join.spool, []
            if new := self._recipe(has_objects, join.spool.features.shape is not None):
                extraction = self._extraction(new, workshop, device, annotations)
                records = extraction.run(map(join.spool.with_arrays, records), len(splits))
                recipe, extractor = self._combined(recipe, extractor, extraction)
                spool, broken = extraction.spool, extraction.broken
                tally.update(extraction.tally)
            contents = ImageWriter().write(draft, track(records, "Writing", len(splits)))
            spool.close()
        _keep_arrays(spool, draft)

        manifest = Manifest(
            **contents,
            files=join.files,
            changes={reason: count for reason, count in sorted(tally.items()) if count},
            annotations=annotations,
            extractor=extractor if spool.features.shape else None,
            feature_shape=spool.features.shape,
            map_shape=spool.maps.shape,
            recipe=carry(recipe, draft) if recipe else None,
        )
        write_manifest(draft, manifest)
        totals = {
            key: sum(row[key] for row in manifest.counts.values())
            for key in manifest.counts["train"]
        }
        return totals | {
            "splits": manifest.counts,
            "splits_origin": origin,
            "files": [{"name": name, "format": kind} for name, kind in join.files],
            "labels": {
                kind: len(contents[kind]) for kind in ("objects", "predicates", "attributes")
            },
            "features": manifest.extractor,
            "changes": manifest.changes,
            "broken_photos": broken,
        }

    def _read(self, join: Join, finder: PhotoFinder) -> None:
        join.read(self.graphs, "graphs")
        join.read(self.captions, "captions")
        if self.images and not (self.graphs or self.captions):
            for path in finder.paths:
                name = path.relative_to(self.images.resolve()).as_posix()
                join.add(photo_record(name), self.images)

    @staticmethod
    def _inherited(join: Join) -> Recipe | None:
        """The recipe of a store among the inputs."""
        for store in join.stores:
            if store.manifest.recipe:
                return Recipe.resolve(store.manifest.recipe).within(store.root)
        return None

    def _recipe(self, has_objects: bool, has_features: bool) -> Recipe | None:
        """What the models have to do, if anything."""
        config = self.config
        features = config.features.model_copy()
        if not self.images or (has_features and not features.model_fields_set):
            features.kind = "none"
        detected = config.boxes == "detected" or (bool(self.images) and not has_objects)
        if not self.images and (
            detected or (config.features.model_fields_set and config.features.kind != "none")
        ):
            raise GraphcapError("Detections and features come from photos. Add --images FOLDER.")
        if not (detected or features.kind != "none" or config.relations.model):
            return None
        return Recipe(
            detected=detected and features.kind != "grid",
            detector=config.detector,
            features=features,
            relations=config.relations,
        )

    def _extraction(
        self, recipe: Recipe, workshop: Path, device: str | None, annotations: list[Annotation]
    ) -> "Extraction":
        # Imported here, since work on annotations alone needs no torch.
        from graphcap.builder import GraphBuilder
        from graphcap.devices import pick_device
        from graphcap.preparation.extraction import Extraction, fingerprint_of

        builder = GraphBuilder(recipe, pick_device(device))
        models = [Path(recipe.detector.model)]
        if builder.relations and builder.relations.folder:
            models.append(builder.relations.folder)
            annotations.append(
                Annotation("predicted", None, list(builder.relations.names.predicates[1:]))
            )
        cuts = (self.config.objects, self.config.predicates, self.config.attributes)
        lists = [Path(name) for cut in cuts for name in (cut.aliases, cut.list) if name]
        inputs = [*self.graphs, *self.captions, *self.splits, *filter(None, [self.images])]
        fingerprint = fingerprint_of(self.config.model_dump_json(), inputs + models + lists)
        return Extraction(workshop, fingerprint, builder, len(annotations) - 1)

    @staticmethod
    def _combined(
        earlier: Recipe | None, extractor: str | None, extraction: "Extraction"
    ) -> tuple[Recipe, str | None]:
        """The steps that have just run, over those of an input store that still hold."""
        builder = extraction.builder
        recipe = builder.recipe.model_copy(deep=True)
        if recipe.features.kind != "none":
            extractor = builder.extractor_name
        if builder.relations:
            for note in builder.relations.audit.report(predicted=recipe.detected):
                log.warning(note)
            recipe.relations.model = str(builder.relations.folder)
        if earlier and not extraction.detects:
            if earlier.detected or recipe.features.kind == "none":
                recipe.detected, recipe.detector = earlier.detected, earlier.detector
            recipe.features = (
                earlier.features if recipe.features.kind == "none" else recipe.features
            )
            recipe.relations = recipe.relations if builder.relations else earlier.relations
        return recipe, extractor


def _keep_arrays(spool: Spool, draft: Path) -> None:
    """Leaves the spool's features and maps in the store, and nothing else of it."""
    (draft / spool.path.name).unlink()
    for rows in (spool.features, spool.maps):
        target = draft / rows.path.name
        if rows.shape is None or rows.path != target:
            target.unlink(missing_ok=True)
        if rows.shape is not None and rows.path != target:
            try:  # A link leaves the extraction whole until the store is.
                os.link(rows.path, target)
            except OSError:
                shutil.copyfile(rows.path, target)
