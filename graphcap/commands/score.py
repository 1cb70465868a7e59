"""`score`: the metrics of captions that are written already."""

from contextlib import nullcontext
from itertools import compress
from pathlib import Path
from typing import Any

from graphcap.data.references import Matches, match_results
from graphcap.experiments.results import ScoreResult
from graphcap.formats.columns import ColumnNames
from graphcap.formats.results import image_entry
from graphcap.formats.source import FileOrValue
from graphcap.metrics.captions import DEFAULT_METRICS, score_captions, with_graph_origin
from graphcap.metrics.cider import Frequencies
from graphcap.metrics.frequencies import choose_source
from graphcap.metrics.grounding import SURE, grounding
from graphcap.metrics.per_image import image_rows, write_rows
from graphcap.metrics.registry import Metric, Metrics, find_metrics
from graphcap.runtime.isolation import isolated
from graphcap.runtime.outputs import output_file
from graphcap.runtime.paths import is_path
from graphcap.runtime.registry import split_options


@isolated()
def score(
    results: FileOrValue,
    references: FileOrValue,
    metrics: Metrics = DEFAULT_METRICS,
    *,
    frequencies: str = "auto",
    graphs: Any = None,
    columns: ColumnNames = None,
    per_image: str | Path | None = None,
    overwrite: bool = False,
) -> ScoreResult:
    """Scores captions against their references, on the images that the results have.

    Args:
        results: A file, a dict of captions by image, or a list.
        references: A file, a dict of each image's captions, or a list in the order of `results`.
        metrics: Names as `--metrics` takes them, or functions.
        frequencies: The images that give CIDEr-D's document frequencies: "scored", as in
            pycocoevalcap, or all of the "references". "auto" is "scored" from 100 images on.
        graphs: What the captions were written from, for faithfulness and invented objects: a
            store, files, or graphs as `prepare` takes them, by image or in the order of `results`.
        columns: Names a table's columns where graphcap cannot tell.
        per_image: Where to write each image's caption, references and scores, as JSON or, by its
            suffix, CSV.
        overwrite: Replace `per_image` if it exists.
    """
    metrics = find_metrics(metrics)
    given: list[Any] = [
        results,
        references,
        *(graphs if isinstance(graphs, list | tuple) else [graphs]),
    ]
    code = [split_options(metric.name)[0].rpartition(":")[0] for metric in metrics]
    inputs = [*filter(is_path, given), *code]
    with (
        output_file(Path(per_image), overwrite=overwrite, inputs=inputs)
        if per_image
        else nullcontext()
    ) as draft:
        matches = match_results(results, references, columns=columns)
        result, by_image = _score(matches, metrics, frequencies, graphs)
        if draft:
            entries = (
                image_entry(r.image_id, file_name=r.file_name, coco_id=r.coco_id, caption=r.caption)
                for r in matches.results
            )
            rows = image_rows(entries, by_image, from_captions=result["graphs_from_captions"])
            write_rows(draft, rows)
    return ScoreResult(result)


def _score(
    matches: Matches, metrics: list[Metric], frequencies: str, given_graphs: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The result, and the columns of a table by image."""
    results, references, every, _ = matches
    captions, table = [result.caption for result in results], None
    source = choose_source(frequencies, {"scored": references, "references": every})
    if source == "references" and any("cider" in metric.rows for metric in metrics):
        table = Frequencies.of("the references", every)
    graphs, labels, from_captions = None, list[str](), False
    if given_graphs is not None:
        from graphcap.data.result_graphs import graphs_of_results  # It imports torch.

        graphs, labels, from_captions = graphs_of_results(matches, given_graphs)
    scores = score_captions(captions, references, metrics, table, graphs=graphs)
    columns: dict[str, Any] = {"references": references, **scores.sentences}
    if graphs is not None:
        objects = [compress(graph.object_names(), graph.score >= SURE) for graph in graphs]
        descriptions = [
            [name for _, name, _ in graph.relations()] + [name for _, name in graph.attributes()]
            for graph in graphs
        ]
        grounded, columns["invented_objects"] = grounding(
            captions, objects, labels, descriptions=descriptions
        )
        scores.scores |= grounded
    if len(captions) < len(every):
        scores.notes.append(f"Scored {len(captions):,} of the references' {len(every):,} images.")
    return with_graph_origin(scores.as_dict(), from_captions=from_captions), columns
