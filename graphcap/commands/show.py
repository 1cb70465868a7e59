"""`show`: a picture of one photo's graph, or of one in a file."""

from functools import partial
from pathlib import Path
from typing import Any

from graphcap.commands.caption import check_outputs
from graphcap.data.graphs import read_records, records_to_batch
from graphcap.formats.file_names import unescape_path
from graphcap.formats.records import Context, ImageId, as_id
from graphcap.pipeline import Pipeline
from graphcap.preparation.selection import find_photos
from graphcap.report.picture import Picture, draw
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated
from graphcap.runtime.outputs import check_file, output_file
from graphcap.runtime.settings import Overrides
from graphcap.vision.finder import PhotoFinder
from graphcap.vision.photos import is_photo


@isolated()
def show(
    source: str | Path,
    output: str | Path,
    image: ImageId | None = None,
    images: str | Path | None = None,
    *,
    model: str | Path | None = None,
    detector: str | Path | None = None,
    relations: str | Path | None = None,
    encoder: Any = None,
    overrides: Overrides = (),
    overwrite: bool = False,
    device: str | None = None,
) -> None:
    """Draws a photo with its predicted graph and caption, or one `image` of a graph file or store.

    `images` is where to find that image's photo. The models are as for `Pipeline`.
    """
    output, kind = Path(output), Path(output).suffix[1:].lower()
    if kind not in ("png", "jpg", "jpeg", "svg", "pdf"):
        raise GraphcapError(f"{output}: name a .png, .jpg, .svg or .pdf file.")
    finder = PhotoFinder(Path(images) if images else None)
    check_outputs([output], [source], detector, encoder, overwrite=overwrite)
    with output_file(output, overwrite=overwrite, inputs=finder.paths) as draft:
        if is_photo(Path(source)):
            result = Pipeline(model, detector, relations, encoder, overrides, device)(source)
            figure = draw(result.graph, source, result.caption)
        else:
            figure = _draw_stored(Path(source), image, finder, output)
        figure.savefig(draft, format=kind, dpi=110)


def _draw_stored(source: Path, image: ImageId | None, finder: PhotoFinder, output: Path) -> Picture:
    find = partial(find_photos, finder=finder) if finder.paths else None
    for record in read_records([source], Context(photo_size=finder.size), find_photos=find):
        if image is None or as_id(image) in (record.image_id, record.coco_id, record.file_name):
            photo = record.photo and unescape_path(record.photo)
            check_file(output, overwrite=True, inputs=[photo])  # A store knows its photos' paths.
            aspect = record.width / record.height if record.height else 4 / 3
            title = next(iter(record.captions), f"Image {record.image_id}")
            return draw(records_to_batch([record])[0], photo, title, aspect)
    raise GraphcapError(f"{source} has no image {image}. Give its id or file name as --image.")
