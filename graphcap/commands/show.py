"""`show`: a picture of one graph: a photo's, one in a file, or one that is given."""

from functools import partial
from pathlib import Path
from typing import Unpack

from graphcap.commands.caption import check_outputs
from graphcap.data.graphs import read_records, records_to_batch
from graphcap.data.moved_photos import present_photos
from graphcap.formats.file_names import unescape_path
from graphcap.formats.records import Context, ImageId, ImageRecord, as_id
from graphcap.graph.scene_graph import SceneGraph
from graphcap.pipeline import Pipeline, PipelineOptions
from graphcap.preparation.selection import find_photos
from graphcap.report.canvas import PAGE_WIDTH, picture_format
from graphcap.report.excerpt import MAX_OBJECTS
from graphcap.report.picture import draw
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated
from graphcap.runtime.outputs import check_file, output_file
from graphcap.vision.finder import PhotoFinder
from graphcap.vision.photos import is_photo


@isolated()
def show(
    source: str | Path | SceneGraph,
    output: str | Path,
    image: ImageId | None = None,
    images: str | Path | None = None,
    *,
    caption: str | None = None,
    width: float = PAGE_WIDTH,
    objects: int = MAX_OBJECTS,
    overwrite: bool = False,
    **options: Unpack[PipelineOptions],
) -> str:
    """Draws a photo with its predicted graph, a graph, or one `image` of a graph file or store.

    Returns the caption that it printed. The `options` are those of `Pipeline`.

    Args:
        images: Where to find that image's photo.
        caption: By default the `model`'s, else the first reference, else the bundled model's.
        width: The inches that the figure may take.
        objects: Of a graph with more, the part that the caption names is drawn.
    """
    output = Path(output)
    kind, finder = picture_format(output), PhotoFinder(Path(images) if images else None)
    models = options.get("detector"), options.get("encoder")
    check_outputs([output], [source], *models, overwrite=overwrite)
    with output_file(output, overwrite=overwrite, inputs=finder.paths) as draft:
        photo: str | Path | None = None
        aspect, found = 4 / 3, None
        if isinstance(source, SceneGraph):
            graph = source
        elif is_photo(Path(source)):
            result = Pipeline(**options)(source)
            graph, photo, found = result.graph, source, result.caption
        else:
            record = _find_record(Path(source), image, finder)
            graph, path = records_to_batch([record])[0], record.photo
            [photo] = present_photos([path and unescape_path(path)], Path(source))
            check_file(output, overwrite=True, inputs=[photo])  # A store knows its photos' paths.
            aspect = record.width / record.height if record.width and record.height else aspect
            found = None if options.get("model") else next(iter(record.captions), None)
        if caption is None:
            caption = Pipeline(**options)(graph).caption if found is None else found
        figure = draw(graph, photo, caption, aspect, width=width, objects=objects)
        figure.savefig(draft, format=kind)
    return caption


def _find_record(source: Path, image: ImageId | None, finder: PhotoFinder) -> ImageRecord:
    find = partial(find_photos, finder=finder) if finder.paths else None
    for record in read_records([source], Context(photo_size=finder.size), find_photos=find):
        if image is None or as_id(image) in (record.image_id, record.coco_id, record.file_name):
            return record
    raise GraphcapError(f"{source} has no image {image}. Give its id or file name as --image.")
