from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from graphcap_cli import options, printing
from graphcap_cli.candidates import print_candidates
from graphcap_cli.startup import start_torch

if TYPE_CHECKING:
    from graphcap.pipeline import Result


def caption(
    inputs: Annotated[list[Path], Argument(help="Photos, folders of photos, or graph files.")],
    model: options.Model = None,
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
    detector: options.Detector = None,
    relations: options.Relations = None,
    encoder: options.Encoder = None,
    overrides: options.Set = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
) -> None:
    """Caption photos or scene graphs."""
    start_torch()
    from graphcap.commands.caption import caption

    def print_result(result: "Result") -> None:
        if not (output or result.error):
            printing.print_result(result, with_graph=result.is_photo)
            print_candidates(result)

    results = caption(
        inputs,
        model=model,
        output=output,
        report=report,
        n_best=n_best,
        samples=samples,
        temperature=temperature,
        seed=seed,
        given=given or (),
        detector=detector,
        relations=relations,
        encoder=encoder,
        overrides=overrides or (),
        overwrite=overwrite,
        device=device,
        on_result=print_result,
        keep_graphs=False,
    )
    sound = sum(not result.error for result in results)
    if output:
        printing.messages.print(f"Wrote {sound:,} captions to {output}.")
    if report:
        printing.messages.print(f"Wrote {report}.")
    if sound < len(results):
        raise Exit(1)
