"""`prepare`: annotation files, photos and predicted relations into a store."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from graphcap.data.cleaning import Cleaner
from graphcap.data.store import Manifest, Store, write_manifest
from graphcap.data.writing import ImageWriter
from graphcap.formats.columns import ColumnNames
from graphcap.formats.file_names import escape_path
from graphcap.graph.labels import Labels
from graphcap.preparation.collection import Collection
from graphcap.preparation.config import PrepareConfig
from graphcap.preparation.inputs import Inputs
from graphcap.preparation.steps import inherited_recipe, steps_to_run
from graphcap.presets import load_preset
from graphcap.runs.folder import carry, detector_model
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated
from graphcap.runtime.launch import place_to_join
from graphcap.runtime.outputs import STORE, beside, check_folder, output_folder
from graphcap.runtime.paths import is_path
from graphcap.runtime.progress import track
from graphcap.runtime.results import AttributeDict
from graphcap.runtime.settings import Overrides, parse_overrides

log = logging.getLogger(__name__)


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
    graphs_from_captions: bool
    changes: dict[str, int]
    """How much was merged, clipped or dropped, by reason."""
    broken_photos: list[str]


@isolated()
def prepare(
    out: str | Path,
    graphs: Any = (),
    captions: Any = (),
    splits: Any = (),
    images: str | Path | None = None,
    *,
    columns: ColumnNames = None,
    names: Labels | None = None,
    parse: str | None = None,
    parser: str | Path | None = None,
    relations: str | Path | None = None,
    detector: str | Path | None = None,
    concepts: str | Path | None = None,
    prompts: str | Sequence[str] | None = None,
    preset: str | Path | None = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    device: str | None = None,
) -> PrepareResult:
    """Writes a store, and returns what it holds and all that was merged, clipped or dropped.

    Args:
        out: The store's folder.
        graphs: Files with objects, relations or region features, or an earlier store. Or graphs
            in a list, a dataset or a dict by image: `SceneGraph`s, PyG's `Data`, networkx or text.
        captions: Files, or a dict by image. For graphs in a list, one or several for each.
        splits: Folders of train.txt, val.txt and test.txt, or Karpathy files. For graphs from
            Python, also each one's split, or the ids in each split.
        images: A folder of photos, from which features are extracted.
        columns: Names a table's columns where graphcap cannot tell.
        names: What the labels stand for, where PyG's `Data` has them as indices.
        parse: Make graphs from the captions: one for "each", or one "merged" for each image.
        parser: The run that parses them. By default, the bundled one.
        relations: A relation run, or "bundled", whose predictions become the edges.
        detector: A Hugging Face model or a detector run, whose detections become the objects.
        concepts: A concept run, or "bundled", which adds names, places, attributes and relations.
        prompts: What an open-vocabulary detector looks for.
    """
    changes = ({"boxes": "detected"} if detector else {}) | parse_overrides(overrides)
    flags = {"parse.graphs": parse, "parse.model": parser, "relations.model": relations}
    flags["detector.model"] = detector and detector_model(detector)
    flags["concepts.model"] = None if concepts == "none" else concepts
    changes |= {key: str(value) for key, value in flags.items() if value}
    changes |= {} if prompts is None else {"detector.prompts": prompts}
    config = PrepareConfig.resolve(load_preset(preset, "prepare") if preset else {}, changes)
    if parser and not config.parse.graphs:
        raise GraphcapError("--parser does nothing alone. Add --parse each or --parse merged.")
    inputs, out = (
        Inputs.of(graphs, captions, splits, images, columns=columns, names=names),
        Path(out),
    )
    read = [*inputs.graphs, *inputs.captions, *inputs.splits, images, preset, *config.files]
    if place_to_join().rank:  # It helps with the extraction, and keeps nothing.
        check_folder(out, STORE, overwrite=overwrite, inputs=read)
        (parent := out.resolve().parent).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=parent, prefix=".") as scratch:
            return _write_store(Path(scratch), out, inputs, config, device)
    with output_folder(out, STORE, overwrite=overwrite, inputs=read) as draft:
        summary = _write_store(draft, out, inputs, config, device)
    for journal in ("extraction", "parsing"):
        shutil.rmtree(beside(out, journal), ignore_errors=True)
    return summary


@contextmanager
def as_store(data: Any, captions: Any, splits: Any, names: Labels | None) -> Iterator[Store]:
    """The store at a path or, for as long as the block lasts, one of graphs from Python."""
    if is_path(data):
        if any(value is not None for value in (captions, splits, names)):
            raise GraphcapError(f"{data} has its own captions and splits. Give them to `prepare`.")
        yield Store(data)
        return
    inputs = Inputs.of(data, captions, splits, None, columns=None, names=names)
    with TemporaryDirectory(prefix="graphs-", ignore_cleanup_errors=True) as name:
        summary = _write_store(Path(name), Path(name), inputs, PrepareConfig(), None)
        sizes = ", ".join(f"{row['images']:,} {split}" for split, row in summary.splits.items())
        log.info(f"Graphs: {sizes}. Splits {summary.splits_origin}.")
        for change, count in summary.changes.items():
            log.info(f"{count:,} {change}.")
        yield Store(name)


def _write_store(
    draft: Path, out: Path, inputs: Inputs, config: PrepareConfig, device: str | None
) -> PrepareResult:
    """Models are imported only if they run, since work on annotations alone needs no torch."""
    parsing, fingerprint = None, cache(partial(inputs.fingerprint, config))
    if config.parse.graphs and not place_to_join().rank:
        from graphcap.preparation.parsing import Parsing

        parsing = Parsing(config.parse, device)
    with ExitStack() as stack:
        collection = stack.enter_context(closing(Collection(inputs, config, draft)))
        join, records, total = collection.join, collection.records(), len(collection.splits)
        spool, annotations, broken = join.spool, join.annotations(), []
        recipe, extractor = inherited_recipe(join.stores), join.extractor(config.features_name)
        if steps := steps_to_run(
            config,
            recipe,
            has_photos=inputs.images is not None,
            has_objects=collection.has_objects,
            has_boxes=collection.has_boxes,
            has_features=extractor is not None,
        ):
            from graphcap.preparation.extraction import Extraction
            from graphcap.runtime.distributed import sharing_work

            with sharing_work(device) as chosen:
                extraction = Extraction(
                    beside(out, "extraction"), steps, fingerprint(), str(chosen)
                )
                journal = extraction.run(map(spool.with_arrays, records), total, annotations)
            records, broken = iter(journal), journal.broken_photos
            spool = stack.enter_context(closing(journal.spool))
            recipe = recipe.followed_by(extraction.recipe) if recipe else extraction.recipe
            extractor = extraction.extractor or extractor
            collection.tally.update(journal.tally)
            join.spool.close()
        if parsing:
            journal = parsing.run(
                records, total, beside(out, "parsing"), fingerprint(), annotations
            )
            stack.enter_context(closing(journal.spool))
            cleaner = Cleaner(*config.cuts, collection.tally)
            records, total = parsing.cleaned(journal, cleaner), len(journal)
        arrays = spool.features, spool.maps
        contents = ImageWriter().write(draft, track(records, "Writing", total), arrays)
        spool.leave_arrays_in(draft)

    if parsing:
        annotations[-1].predicates = sorted(contents["predicates"])
    has_photos = any(row["photos"] for row in contents["counts"].values())
    manifest = Manifest(
        **contents,
        files=join.files,
        changes={reason: count for reason, count in sorted(collection.tally.items()) if count},
        annotations=annotations,
        graphs_from_captions=join.graphs_from_captions or parsing is not None,
        extractor=extractor if spool.features.shape else None,
        feature_shape=spool.features.shape,
        map_shape=spool.maps.shape,
        recipe=carry(recipe, draft) if recipe else None,
        written_in=escape_path(out.resolve().parent) if has_photos else None,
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
        graphs_from_captions=manifest.graphs_from_captions,
        changes=manifest.changes,
        splits_origin=splits_origin,
        broken_photos=broken_photos,
    )
