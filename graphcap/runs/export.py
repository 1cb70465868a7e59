"""`export`: a run as small as it can be, to publish or to bundle."""

import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from graphcap.decoders.registry import DECODERS
from graphcap.encoders.registry import ENCODERS
from graphcap.graph.transforms import VIEWS
from graphcap.runs import folder as files
from graphcap.runs.base import load_tensors, read_metadata, read_names, save_tensors
from graphcap.runs.card import write_card
from graphcap.runs.plug_ins import MODEL_KEYS, at_copies, copy_of, part_names, plug_ins
from graphcap.runs.recipe import DETECTOR_FOLDER, RELATIONS_FOLDER, Recipe
from graphcap.runs.saved_config import read_whole_config
from graphcap.runs.sources import plug_in_source
from graphcap.runs.tasks import CAPTIONING, FUSION, RELATIONS, find_task
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated
from graphcap.runtime.outputs import EXPORT, output_folder, own_files
from graphcap.runtime.registry import names_code
from graphcap.runtime.settings import Overrides

log = logging.getLogger(__name__)


@isolated()
def export(
    run: str | Path,
    out: str | Path,
    relations: str | Path | None = None,
    *,
    overrides: Overrides = (),
    overwrite: bool = False,
) -> int:
    """Copies a run for the Hugging Face hub, or for any other sharing, and returns its bytes.

    The copy has float16 weights, no checkpoint, a card, and the source of its plug-ins.
    `relations` is a relation run that it will use on photos, and `overrides` are the keys of
    `detector`, `relations` and `concepts` that it will use on them.
    """
    run, out = files.run_folder(run), Path(out)
    relations = relations and files.relation_folder(relations)
    manifest = files.read_manifest(run)
    with output_folder(out, EXPORT, overwrite=overwrite, inputs=[run, relations]) as draft:
        _check_whole(run)
        files.copy_run(run, draft)
        if relations:
            find_task(RELATIONS).run.load(relations, "cpu")
            shutil.rmtree(draft / RELATIONS_FOLDER, ignore_errors=True)
        if relations or overrides:
            recipe = Recipe.recorded(manifest.recipe, run).with_relations(relations)
            recipe = recipe.changed(overrides)
            manifest.recipe = files.carry(recipe, draft)
            files.write_manifest(draft, manifest)
        for path in list(draft.rglob(files.WEIGHTS_FILE)):
            if path.parent.name != DETECTOR_FOLDER:  # Features are named after its exact weights.
                _halve(path)
        name, needed = out.resolve().name, dict[str, Any]()
        for key, value in _copy_plug_ins(run, draft):
            value = at_copies(value, draft, Path(name))
            # Each member of a fusion takes its own part from a list with commas.
            is_new = isinstance(value, str) and value not in needed.setdefault(key, value)
            needed[key] = f"{needed[key]},{value}" if is_new else needed.get(key, value)
        write_card(draft, name, needed)
    return sum(path.stat().st_size for path in own_files(out, EXPORT))


def _copy_plug_ins(run: Path, draft: Path) -> Iterator[tuple[str, Any]]:
    """Copies their source without running it, and yields the settings that loading needs."""
    members = sorted(run.glob(f"{files.MEMBERS_FOLDER}/*/{files.MANIFEST_FILE}"))
    for folder in [file.parent for file in members] or [run]:
        for key, value in plug_ins(read_whole_config(folder)).items():
            for name in filter(names_code, part_names(value)):
                _copy_source(name, run, draft)
            if key in MODEL_KEYS:
                yield key, value


def _copy_source(name: str, run: Path, draft: Path) -> None:
    """A run that was exported before has its own."""
    copy = copy_of(name)
    if not (sources := plug_in_source(f"{run / copy}:" if (run / copy).is_file() else name)):
        log.warning(
            f"The copy lacks the source of {name}, so its users must install that. If it is a "
            "file of yours, export from the folder in which you trained."
        )
    for relative, code in sources.items():
        target = draft / copy.parent / relative
        if target.exists() and target.read_bytes() != code:
            raise GraphcapError(f"Two plug-ins of {run} are called {copy.parent.name}. Rename one.")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(code)


def _check_whole(run: Path) -> None:
    """Loads a run and those inside it, as far as that takes no plug-in and no download."""
    config, manifest = read_whole_config(run), files.read_manifest(run)
    parts = [run / step for step in Recipe.resolve(manifest.recipe or {}).carried]
    if manifest.task == FUSION:
        parts += [files.member_folder(run, place) for place in range(len(config["members"]))]
    elif manifest.task == RELATIONS or (manifest.task == CAPTIONING and _is_plain(config)):
        find_task(manifest.task).run.load(run, "cpu")
    else:
        read_names(run)
    load_tensors(run / files.WEIGHTS_FILE)
    for part in parts:
        _check_whole(part)


def _is_plain(config: dict[str, Any]) -> bool:
    parts = (ENCODERS, "encoder"), (DECODERS, "decoder")
    built_in = all(registry.is_built_in(config[kind]["name"]) for registry, kind in parts)
    return built_in and VIEWS.is_built_in(config["view"]) and not plug_ins(config, MODEL_KEYS)


def _halve(path: Path) -> None:
    aliases = read_metadata(path)
    # Copies, since the loaded tensors map the file, which Windows then cannot replace.
    small = {key: _small_copy(own) for key, own in load_tensors(path).items() if key not in aliases}
    save_tensors(path, small, aliases)


def _small_copy(tensor: Tensor) -> Tensor:
    fits = tensor.is_floating_point() and tensor.half().isfinite().all()
    return tensor.to(torch.float16 if fits else tensor.dtype, copy=True)
