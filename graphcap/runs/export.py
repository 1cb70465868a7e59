"""`export`: a run as small as it can be, to publish or to bundle."""

import shutil
from pathlib import Path

from graphcap.outputs import check_free_folder, sole_writer, whole_folder
from graphcap.runs import folder as files
from graphcap.runs.base import load_tensors, save_tensors
from graphcap.runs.recipe import DETECTOR_FOLDER, RELATIONS_FOLDER, Recipe
from graphcap.runs.relations import RelationRun


def export(
    run: str | Path, out: str | Path, relations: str | Path | None = None, overwrite: bool = False
) -> int:
    """Copies a run with float16 weights and without its checkpoint, and returns its bytes.

    `relations` is a relation run that the copy will use on photos.
    """
    run, out = Path(run), Path(out)
    manifest = files.read_manifest(run)
    check_free_folder(out, overwrite, files.MANIFEST_FILE)
    with sole_writer(out), whole_folder(out) as draft:
        files.copy_run(run, draft)
        if relations:
            RelationRun.load(relations, "cpu")
            shutil.rmtree(draft / RELATIONS_FOLDER, ignore_errors=True)
            recipe = Recipe.resolve(manifest.recipe or {}, {"relations.model": str(relations)})
            manifest.recipe = files.carry(recipe, draft)
            files.write_manifest(draft, manifest)
        for path in list(draft.rglob(files.WEIGHTS_FILE)):
            if path.parent.name != DETECTOR_FOLDER:  # Features are named after its exact weights.
                _halve(path)
    return sum(path.stat().st_size for path in out.rglob("*") if path.is_file())


def _halve(path: Path) -> None:
    weights = load_tensors(path)
    for name, tensor in weights.items():
        if tensor.is_floating_point() and tensor.half().isfinite().all():
            weights[name] = tensor.half()
    save_tensors(path, weights)
