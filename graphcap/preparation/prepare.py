"""`prepare`: annotation files, photos and predicted relations into a store."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from graphcap.data.store import Manifest, write_manifest
from graphcap.data.writing import ImageWriter
from graphcap.preparation.collection import Collection, Inputs
from graphcap.preparation.config import PrepareConfig
from graphcap.preparation.steps import combined_recipe, inherited_recipe, steps_to_run
from graphcap.presets import load_preset
from graphcap.runs.folder import carry
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.launch import launched_rank
from graphcap.runtime.outputs import STORE, beside, check_folder, output_folder
from graphcap.runtime.progress import track
from graphcap.runtime.settings import Overrides, parse_overrides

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
    changes = ({"boxes": "detected"} if detector else {}) | parse_overrides(overrides)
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
    workshop = beside(out, "extraction")
    if launched_rank():  # It helps with the extraction, and keeps nothing.
        check_folder(out, STORE, overwrite=overwrite, inputs=read)
        workshop.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=workshop.parent, prefix=".") as scratch:
            return _write_store(Path(scratch), workshop, inputs, config, device)
    with output_folder(out, STORE, overwrite=overwrite, inputs=read) as draft:
        summary = _write_store(draft, workshop, inputs, config, device)
    shutil.rmtree(workshop, ignore_errors=True)
    return summary


def _write_store(
    draft: Path, workshop: Path, inputs: Inputs, config: PrepareConfig, device: str | None
) -> dict[str, Any]:
    with closing(Collection(inputs, config, draft)) as collection:
        join, records, total = collection.join, collection.records(), len(collection.splits)
        spool, annotations, broken = join.spool, join.annotations(), []
        recipe, extractor = inherited_recipe(join.stores), join.extractor(config.features_name)
        has_photos, has_features = inputs.images is not None, extractor is not None
        if steps := steps_to_run(config, recipe, has_photos, collection.has_objects, has_features):
            # Imported here, since work on annotations alone needs no torch.
            from graphcap.preparation.extraction import Extraction

            extraction = Extraction(workshop, steps, inputs.fingerprint(config), device)
            journal = extraction.run(map(spool.with_arrays, records), total, annotations)
            records, spool, broken = iter(journal), journal.spool, journal.broken_photos
            recipe = combined_recipe(recipe, extraction.recipe)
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
        extractor=extractor if spool.features.shape else None,
        feature_shape=spool.features.shape,
        map_shape=spool.maps.shape,
        recipe=carry(recipe, draft) if recipe else None,
    )
    write_manifest(draft, manifest)
    return _summary(manifest) | {"splits_origin": collection.splits_origin, "broken_photos": broken}


def _summary(manifest: Manifest) -> dict[str, Any]:
    counts, kinds = manifest.counts, ("objects", "predicates", "attributes")
    return {key: sum(row[key] for row in counts.values()) for key in counts["train"]} | {
        "splits": counts,
        "files": [{"name": name, "format": kind} for name, kind in manifest.files],
        "labels": {kind: len(getattr(manifest, kind)) for kind in kinds},
        "features": manifest.extractor,
        "changes": manifest.changes,
    }
