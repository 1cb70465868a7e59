"""`prepare`: annotation files, photos and predicted relations into a store."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from graphcap.data.store import Manifest, write_manifest
from graphcap.data.writing import ImageWriter
from graphcap.preparation.collection import Collection, Inputs
from graphcap.preparation.config import PrepareConfig
from graphcap.preparation.steps import inherited_recipe, steps_to_run
from graphcap.presets import load_preset
from graphcap.runs.folder import carry, detector_model
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated
from graphcap.runtime.launch import place_to_join
from graphcap.runtime.outputs import STORE, beside, check_folder, output_folder
from graphcap.runtime.progress import track
from graphcap.runtime.results import AttributeDict
from graphcap.runtime.settings import Overrides, parse_overrides

Paths = str | Path | Sequence[str | Path]


class PrepareResult(AttributeDict):
    """What a store holds. The first six count over all splits."""

    images: int
    objects: int
    relations: int
    attributes: int
    captions: int
    photos: int
    splits: dict[str, dict[str, int]]
    """Those counts for each split."""
    splits_origin: str
    files: list[dict[str, str]]
    """Each input's `name`, and the `format` that it was read as."""
    labels: dict[str, int]
    """How many names of objects, predicates and attributes there are."""
    features: str | None
    """The name of what made the region features."""
    changes: dict[str, int]
    """How much was merged, clipped or dropped, by reason."""
    broken_photos: list[str]


def _paths(given: Paths) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | Path) else given)]


@isolated()
def prepare(
    out: str | Path,
    graphs: Paths = (),
    captions: Paths = (),
    splits: Paths = (),
    images: str | Path | None = None,
    *,
    relations: str | Path | None = None,
    detector: str | Path | None = None,
    preset: str | Path | None = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    device: str | None = None,
) -> PrepareResult:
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
    changes = ({"boxes": "detected"} if detector else {}) | parse_overrides(overrides)
    detector = detector and detector_model(detector)
    for key, model in (("detector.model", detector), ("relations.model", relations)):
        changes |= {key: str(model)} if model else {}
    config = PrepareConfig.resolve(load_preset(preset, "prepare") if preset else {}, changes)
    inputs = Inputs(
        _paths(graphs), _paths(captions), _paths(splits), Path(images) if images else None
    )
    if not (inputs.graphs or inputs.captions or images):
        raise GraphcapError("There is nothing to prepare. Give --graphs, --captions or --images.")
    out = Path(out)
    cuts = (config.objects, config.predicates, config.attributes)
    read = [*inputs.graphs, *inputs.captions, *inputs.splits, images, preset]
    read += [config.detector.model, config.relations.model, config.features.backbone]
    read += [file for cut in cuts for file in (cut.aliases, cut.list)]
    journals = beside(out, "extraction")
    if place_to_join().rank:  # It helps with the extraction, and keeps nothing.
        check_folder(out, STORE, overwrite=overwrite, inputs=read)
        journals.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=journals.parent, prefix=".") as scratch:
            return _write_store(Path(scratch), journals, inputs, config, device)
    with output_folder(out, STORE, overwrite=overwrite, inputs=read) as draft:
        summary = _write_store(draft, journals, inputs, config, device)
    shutil.rmtree(journals, ignore_errors=True)
    return summary


def _write_store(
    draft: Path, journals: Path, inputs: Inputs, config: PrepareConfig, device: str | None
) -> PrepareResult:
    with closing(Collection(inputs, config, draft)) as collection:
        join, records, total = collection.join, collection.records(), len(collection.splits)
        spool, annotations, broken = join.spool, join.annotations(), []
        recipe, extractor = inherited_recipe(join.stores), join.extractor(config.features_name)
        has_photos, has_features = inputs.images is not None, extractor is not None
        if steps := steps_to_run(config, recipe, has_photos, collection.has_objects, has_features):
            # Imported here, since work on annotations alone needs no torch.
            from graphcap.preparation.extraction import Extraction
            from graphcap.runtime.distributed import sharing_work

            with sharing_work(device) as chosen:
                extraction = Extraction(journals, steps, inputs.fingerprint(config), str(chosen))
                journal = extraction.run(map(spool.with_arrays, records), total, annotations)
            records, spool, broken = iter(journal), journal.spool, journal.broken_photos
            recipe = recipe.followed_by(extraction.recipe) if recipe else extraction.recipe
            extractor = extraction.extractor or extractor
            collection.tally.update(journal.tally)
            join.spool.close()
        with closing(spool):
            arrays = spool.features, spool.maps
            contents = ImageWriter().write(draft, track(records, "Writing", total), arrays)
        spool.leave_arrays_in(draft)

    manifest = Manifest(
        **contents,
        files=join.files,
        changes={reason: count for reason, count in sorted(collection.tally.items()) if count},
        annotations=annotations,
        graphs_from_captions=join.graphs_from_captions,
        extractor=extractor if spool.features.shape else None,
        feature_shape=spool.features.shape,
        map_shape=spool.maps.shape,
        recipe=carry(recipe, draft) if recipe else None,
    )
    write_manifest(draft, manifest)
    return _summary(manifest, collection.splits_origin, broken)


def _summary(manifest: Manifest, splits_origin: str, broken_photos: list[str]) -> PrepareResult:
    counts, kinds = manifest.counts, ("objects", "predicates", "attributes")
    return PrepareResult(
        {key: sum(row[key] for row in counts.values()) for key in counts["train"]},
        splits=counts,
        files=[{"name": name, "format": kind} for name, kind in manifest.files],
        labels={kind: len(getattr(manifest, kind)) for kind in kinds},
        features=manifest.extractor,
        changes=manifest.changes,
        splits_origin=splits_origin,
        broken_photos=broken_photos,
    )
