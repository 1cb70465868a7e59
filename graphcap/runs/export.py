"""`export`: a run as small as it can be, to publish or to bundle."""

import shutil
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from graphcap.decoders.registry import DECODERS
from graphcap.encoders.registry import ENCODERS
from graphcap.graph.transforms import VIEWS
from graphcap.runs import folder as files
from graphcap.runs.base import load_tensors, read_metadata, read_names, save_tensors
from graphcap.runs.plug_ins import MODEL_KEYS, plug_ins
from graphcap.runs.recipe import DETECTOR_FOLDER, RELATIONS_FOLDER, Recipe
from graphcap.runs.saved_config import read_whole_config
from graphcap.runs.tasks import CAPTIONING, FUSION, RELATIONS, find_task
from graphcap.runtime.isolation import isolated
from graphcap.runtime.outputs import RUN, output_folder, own_files


@isolated()
def export(
    run: str | Path,
    out: str | Path,
    relations: str | Path | None = None,
    *,
    overwrite: bool = False,
) -> int:
    """Copies a run with float16 weights and without its checkpoint, and returns its bytes.

    `relations` is a relation run that the copy will use on photos. Either may be "bundled".
    """
    run, out = files.run_folder(run), Path(out)
    relations = relations and files.relation_folder(relations)
    manifest = files.read_manifest(run)
    with output_folder(out, RUN, overwrite=overwrite, inputs=[run, relations]) as draft:
        _check_whole(run)
        files.copy_run(run, draft)
        if relations:
            find_task(RELATIONS).run.load(relations, "cpu")
            shutil.rmtree(draft / RELATIONS_FOLDER, ignore_errors=True)
            recipe = Recipe.recorded(manifest.recipe, run).with_relations(relations)
            manifest.recipe = files.carry(recipe, draft)
            files.write_manifest(draft, manifest)
        for path in list(draft.rglob(files.WEIGHTS_FILE)):
            if path.parent.name != DETECTOR_FOLDER:  # Features are named after its exact weights.
                _halve(path)
    return sum(path.stat().st_size for path in own_files(out, RUN))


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
