"""`evaluate`: the scores of any run on a split of a store."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from graphcap.experiments.evaluation import Data, open_stores
from graphcap.experiments.overlap import with_overlap
from graphcap.experiments.relations import MODES
from graphcap.experiments.results import EvaluationResult
from graphcap.metrics.captions import DEFAULT_METRICS
from graphcap.metrics.per_image import write_rows
from graphcap.metrics.registry import Metrics, find_metrics
from graphcap.report.analysis import evaluation_page
from graphcap.runs.folder import detector_model, read_manifest, run_folder
from graphcap.runs.plug_ins import plug_ins
from graphcap.runs.sources import plug_in_files
from graphcap.runs.tasks import CAPTIONING, FUSION, RELATIONS, find_part
from graphcap.runtime.distributed import is_first, sharing_work
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated
from graphcap.runtime.outputs import output_file, write_json
from graphcap.runtime.settings import Overrides, parse_overrides


@isolated()
def evaluate(
    run: str | Path,
    data: Data,
    split: str = "test",
    metrics: Metrics = DEFAULT_METRICS,
    *,
    frequencies: str = "auto",
    from_photos: bool = False,
    min_objects: int = 0,
    output: str | Path | None = None,
    per_image: str | Path | None = None,
    report: str | Path | None = None,
    modes: str | Sequence[str] = MODES,
    unique_triplets: bool = False,
    detector: str | None = None,
    encoder: Any = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    device: str | None = None,
) -> EvaluationResult:
    """Caption metrics, relation recall or a detector's precision, on the papers' scale.

    Args:
        run: A run's folder or hub id, or "bundled".
        data: A store. A fused run whose members read different graphs takes one for each.
        metrics: Names as `--metrics` takes them, or functions.
        from_photos: Caption the split's photos through the whole chain, beside their stored graphs.
        min_objects: Leave out smaller graphs, as Mozes et al. do with 2.
        output: Where to write the captions, in COCO's results format.
        per_image: Where to write each image's caption, references, scores and invented objects,
            or a relation run's recall of it, as JSON or, by its suffix, CSV.
        report: Where to write a page of those, with each image's graph.
        overwrite: Replace those files if they exist.
        modes: For a relation run, some of "predcls", "sgcls" and "sgdet".
        unique_triplets: Count a repeated gold triplet once. The standard protocol counts each.
        frequencies: The images that give CIDEr-D's document frequencies: "scored", the whole
            "split" or "train". "auto" is the first of these that has 100 images.
    """
    with sharing_work(device) as chosen, ExitStack() as stack:
        folder, stores = run_folder(run), open_stores(data)
        task, metrics = read_manifest(folder).task, find_metrics(metrics)
        overrides, detector = parse_overrides(overrides), detector and detector_model(detector)
        files = {"--output": output, "--per-image": per_image, "--report": report}
        paths = {flag: Path(file) for flag, file in files.items() if file}
        unfit = [flag for flag in paths if (task, flag) != (RELATIONS, "--per-image")]
        if unfit and task not in (CAPTIONING, FUSION):
            raise GraphcapError(
                f"{folder} is a {task} run, which writes no captions. Drop {' and '.join(unfit)}."
            )
        if len({path.resolve() for path in paths.values()}) < len(paths):
            raise GraphcapError(f"Give {' and '.join(paths)} different files.")
        code = plug_in_files(encoder, [m.name for m in metrics], *plug_ins(overrides).values())
        inputs = [detector, *code, *(stores[0].photos if from_photos else ())]
        drafts = {
            flag: stack.enter_context(output_file(path, overwrite=overwrite, inputs=inputs))
            for flag, path in paths.items()
            if is_first()
        }
        measurement = find_part(task, "evaluate")(
            folder,
            stores,
            split=split,
            metrics=metrics,
            frequencies=frequencies,
            from_photos=from_photos,
            min_objects=min_objects,
            modes=modes,
            unique_triplets=unique_triplets,
            detector=detector,
            encoder=encoder,
            overrides=overrides,
            device=chosen,
        )
        outputs = measurement.values.pop("outputs", None)
        rows = measurement.values.pop("rows", None) if outputs is None else outputs.rows
        result = EvaluationResult(with_overlap(stores[0], measurement), split=split)
        if "--output" in drafts:
            write_json(drafts["--output"], outputs.results(), indent=1)
        if "--per-image" in drafts:
            write_rows(drafts["--per-image"], rows)
        if "--report" in drafts:
            drafts["--report"].write_bytes(evaluation_page(outputs, result, outputs.model))
    return result
