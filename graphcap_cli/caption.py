from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from graphcap.runtime.errors import GraphcapError
from graphcap_cli import options, printing
from graphcap_cli.candidates import print_candidates
from graphcap_cli.startup import start_torch

if TYPE_CHECKING:
    from graphcap.pipeline import Result


@options.with_pipeline
def caption(
    inputs: Annotated[
        list[Path] | None, Argument(help="Photos, folders of photos, or graph files.")
    ] = None,
    graph: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help='A graph such as "(woman, feed, giraffe)". Repeatable.'),
    ] = None,
    output: Annotated[Path | None, Option(help="Write COCO's results format here.")] = None,
    report: Annotated[
        Path | None, Option(help="Write an HTML page with the attention here.")
    ] = None,
    n_best: Annotated[
        int | None,
        Option(help="List this many best captions, as the search ranks them."),
    ] = None,
    samples: Annotated[int | None, Option(help="Also draw this many captions at random.")] = None,
    temperature: Annotated[float, Option(help="Of the samples. Under 1, they vary less.")] = 1.0,
    seed: Annotated[int, Option(help="Of the samples.")] = 0,
    given: Annotated[
        list[str] | None,
        Option(metavar="CAPTION", help="Give this caption's log-probability. Repeatable."),
    ] = None,
    columns: options.Columns = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **pipeline: Any,
) -> None:
    """Caption photos or scene graphs."""
    if not (inputs or graph):
        raise GraphcapError("There is nothing to caption. Give photos, graph files or --graph.")
    start_torch()
    from graphcap.commands.caption import caption
    from graphcap.graph.scene_graph import SceneGraph

    written = [SceneGraph.from_text(text).update({"image_id": text}) for text in graph or ()]

    def print_result(result: "Result") -> None:
        if not (output or as_json or result.error):
            printing.print_result(result, with_graph=result.is_photo)
            print_candidates(result)

    results = caption(
        [*(inputs or ()), *written],
        output=output,
        report=report,
        n_best=n_best,
        samples=samples,
        temperature=temperature,
        seed=seed,
        given=given or (),
        columns=columns,
        overwrite=overwrite,
        on_result=print_result,
        keep_graphs=False,
        **pipeline,
    )
    if as_json:
        asked = {"candidates": n_best, "samples": samples, "given": given}
        lists = [key for key in asked if asked[key]]
        captions = [result.entry(lists) for result in results if not result.error]
        printing.print_json({"captions": captions, "broken_photos": printing.broken(results)})
    sound = sum(not result.error for result in results)
    if output:
        printing.messages.print(f"Wrote {sound:,} captions to {output}.")
    if report:
        printing.messages.print(f"Wrote {report}.")
    if sound < len(results):
        raise Exit(1)
