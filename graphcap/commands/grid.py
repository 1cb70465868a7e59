"""`grid`: a figure of some images, with the captions of several systems."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from graphcap.captioning.ensemble import Ensemble, encoder_for
from graphcap.commands.titles import Names, chosen_titles
from graphcap.data.dataset import read_batch
from graphcap.data.moved_photos import present_photos
from graphcap.data.references import result_identity
from graphcap.data.store import Store
from graphcap.formats.columns import Columns
from graphcap.formats.records import SPLITS, ImageId
from graphcap.formats.results import read_results
from graphcap.formats.source import Source
from graphcap.metrics.frequencies import captioned
from graphcap.report.canvas import PAGE_WIDTH, picture_format
from graphcap.report.grid import Example, draw_grid
from graphcap.runs.folder import read_json, read_manifest, run_folder
from graphcap.runs.sources import plug_in_files
from graphcap.runtime.errors import GraphcapError, some, unknown_name
from graphcap.runtime.isolation import isolated
from graphcap.runtime.outputs import STUDY, check_file, output_file
from graphcap.runtime.settings import Overrides, split_list


class _System(NamedTuple):
    """Its `captions` by the store's indices. A run has none yet."""

    name: str
    source: Path
    captions: dict[int, str] | None = None


class _StudyRow(Struct):
    name: str
    title: str | None = None
    cells: list[str] = []


class _StudyResult(Struct):
    split: str
    systems: list[_StudyRow]


class _Cell(Struct):
    captions: list[str]


@isolated()
def grid(
    data: str | Path,
    systems: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    image: ImageId | Sequence[ImageId] = (),
    count: int = 4,
    split: str | None = None,
    seed: int = 0,
    names: Names = (),
    only: str | Sequence[str] = (),
    references: int = 1,
    width: float = PAGE_WIDTH,
    encoder: Any = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    device: str | None = None,
) -> list[ImageId]:
    """Draws images of a store with each system's caption, and returns their ids.

    Args:
        systems: Runs, results files and ablations. An ablation gives all its systems' first seeds.
        image: Ids or file names. By default, `count` images are drawn at random, by `seed`.
        split: To draw them from. By default, the last of train, val and test that all systems have.
        names: What to call the systems.
        only: The systems to keep, in this order.
        references: How many to print for each image.
        width: In inches.
    """
    output, store = Path(output), Store(data)
    sources = [Path(one) for one in ([systems] if isinstance(systems, str | Path) else systems)]
    kind, inputs = picture_format(output), [*sources, *plug_in_files(encoder)]
    check_file(output, overwrite=overwrite, inputs=inputs)
    found = _distinct([system for source in sources for system in _systems_of(source, store)])
    titles = chosen_titles(names, list(found))
    if only := split_list(only) if isinstance(only, str) else only:
        for name in set(only) - set(found):
            raise unknown_name("system", name, found)
        found = {name: found[name] for name in only}
    wanted = [image] if isinstance(image, ImageId) else image
    if wanted:
        indices = _named_images(store, wanted, found)
    else:
        indices = _random_images(store, found, split=split, count=count, seed=seed)

    def write(run: Path) -> list[str]:
        model = Ensemble.load(run, device, encoder_for(run_folder(run), encoder), overrides)
        for member in model.members:
            member.check_store(store, indices)
        members = len(model.members)
        captions = model.caption_stored([store] * members, [indices] * members)
        model.report_names()
        return captions

    columns = {
        titles.get(name, name): [one.captions[n] for n in indices]
        if one.captions
        else write(one.source)
        for name, one in found.items()
    }
    photos = present_photos([store.photos[index] for index in indices], store.root)
    graphs = read_batch(store, indices, features=False).unbatch()
    examples = [
        Example(graph, photo, list(zip(columns, captions, strict=True)), own[:references])
        for graph, photo, own, *captions in zip(
            graphs, photos, store.captions(indices), *columns.values(), strict=True
        )
    ]
    with output_file(output, overwrite=overwrite, inputs=[*inputs, *photos]) as draft:
        draw_grid(examples, width=width).savefig(draft, format=kind)
    return [store.identities[index][1] for index in indices]


def _systems_of(source: Path, store: Store) -> Iterator[_System]:
    if (source / STUDY.marker).is_file():
        yield from _ablation_systems(source, store)
    elif source.is_file() or source.suffix in (".json", ".jsonl", ".csv", ".tsv"):
        yield _System(source.stem, source, _saved_captions(source, store))
    else:
        run_folder(source)
        yield _System(source.absolute().name, source)


def _saved_captions(file: Path, store: Store) -> dict[int, str]:
    results, has_ids = read_results(Source.of(file), Columns(None))
    if not has_ids:
        raise GraphcapError(f"{file}: the captions name no images. Give each its image's id.")
    indices = store.catalog.match([result_identity(result, str(file)) for result in results])
    pairs = zip(indices, results, strict=True)
    if not (captions := {index: one.caption for index, one in pairs if index is not None}):
        raise GraphcapError(f"{store.root} has none of the images of {file}. Give their store.")
    return captions


def _ablation_systems(study: Path, store: Store) -> Iterator[_System]:
    """With the captions of every split that the study was scored on, and their latest names."""
    systems: dict[str, tuple[str, dict[int, str]]] = {}
    files = [study / name for name in STUDY.files if name.endswith(".json")]
    for file in sorted(filter(Path.exists, files), key=lambda file: file.stat().st_mtime):
        result = read_json(file, _StudyResult)
        for row in (row for row in result.systems if row.cells):
            cell = study / row.cells[0]
            if read_manifest(cell / "run").data != store.manifest.digest:
                raise GraphcapError(f"{study} was not made on {store.root}. Give its own store.")
            texts = read_json(cell / f"{result.split}.json", _Cell).captions
            own = dict(zip(captioned(store, result.split).tolist(), texts, strict=True))
            systems[row.name] = row.title or row.name, systems.get(row.name, ("", {}))[1] | own
    if not systems:
        raise GraphcapError(
            f"{study} lists no finished cells. Run its `graphcap ablate` command again, which "
            "trains only what is missing."
        )
    return (_System(title, study, captions) for title, captions in systems.values())


def _distinct(systems: Sequence[_System]) -> dict[str, _System]:
    """By name. Namesakes are told apart by their paths."""
    names = [system.name for system in systems]
    if not names:
        raise GraphcapError("Give at least one run, results file or ablation.")

    def name_of(one: _System) -> str:
        if names.count(one.name) == 1:
            return one.name
        return (
            one.source / one.name if one.captions and one.source.is_dir() else one.source
        ).as_posix()

    return {name_of(system): system for system in systems}


def _named_images(store: Store, ids: Sequence[ImageId], systems: dict[str, _System]) -> np.ndarray:
    found = store.catalog.resolve(ids, "--image")
    if unknown := [image for image in ids if image not in found]:
        raise GraphcapError(f"{store.root} has no image {some(unknown)}. Give an id or file name.")
    for name, system in systems.items():
        if system.captions and (lacking := [i for i in ids if found[i] not in system.captions]):
            raise GraphcapError(f"{name} has no caption of image {some(lacking)}. Choose another.")
    return np.array([found[image] for image in ids])


def _random_images(
    store: Store, systems: dict[str, _System], *, split: str | None, count: int, seed: int
) -> np.ndarray:
    """Those with a photo and objects first."""
    if count < 1:
        raise GraphcapError("Give --count 1 or more.")
    for name in [split] if split else reversed(SPLITS):
        indices = store.split(name)
        for system in systems.values():
            indices = np.intersect1d(indices, list(system.captions)) if system.captions else indices
        if len(indices):
            drawn, sizes = np.random.default_rng(seed).permutation(indices), store.lengths("label")
            return np.array(
                sorted(drawn, key=lambda n: (not sizes[n], not store.photos[n]))[:count]
            )
    where = f"The {split} split of {store.root}" if split else store.root
    raise GraphcapError(f"{where} has no image that all these systems have a caption of.")
