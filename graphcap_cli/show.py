from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from graphcap.runtime.errors import GraphcapError
from graphcap_cli import options, printing
from graphcap_cli.startup import start_torch

Output = Annotated[Path, Option(help="A .pdf, .svg, .png or .jpg file.")]
Width = Annotated[float, Option(min=1, max=40, help="The figure's greatest width, in inches.")]


@options.with_pipeline
def show(
    output: Output,
    source: Annotated[
        Path | None, Argument(metavar="[INPUT]", help="A photo, a graph file or a store.")
    ] = None,
    graph: Annotated[
        str | None, Option(metavar="TEXT", help='In place of INPUT: "(woman, feed, giraffe)".')
    ] = None,
    image: Annotated[
        str | None, Option(help="Which image of a file. By default, the first.")
    ] = None,
    images: Annotated[Path | None, Option(help="A folder with that image's photo.")] = None,
    caption: Annotated[
        str | None, Option(help="By default --model's, or a reference, or the bundled model's.")
    ] = None,
    width: Width = 6.75,
    objects: Annotated[
        int, Option(min=1, help="Of a graph with more, draw the part that the caption names.")
    ] = 20,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **pipeline: Any,
) -> None:
    """Draw a graph with its caption, and its boxes on the photo."""
    if (source is None) == (graph is None):
        raise GraphcapError("Give one thing to draw: a photo, a graph file, a store or --graph.")
    start_torch()
    from graphcap.commands.show import show
    from graphcap.graph.scene_graph import SceneGraph

    caption = show(
        source or SceneGraph.from_text(graph or ""),
        output,
        image=image,
        images=images,
        caption=caption,
        width=width,
        objects=objects,
        overwrite=overwrite,
        **pipeline,
    )
    if as_json:
        printing.print_json({"output": str(output), "caption": caption})
    else:
        printing.messages.print(f"Wrote {output}.")
