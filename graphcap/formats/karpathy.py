"""Karpathy's `dataset_coco.json` and its Flickr siblings: captions with their splits."""

from collections.abc import Iterator

from msgspec import Struct

from graphcap.formats.records import COCO, Context, ImageRecord, photo_record, split_named
from graphcap.formats.source import Input, Source


class _Sentence(Struct, gc=False):
    raw: str | None = None
    tokens: tuple[str, ...] = ()


class _Image(Struct, gc=False):
    split: str
    filename: str
    sentences: tuple[_Sentence, ...] = ()
    cocoid: int | None = None


class _File(Struct):
    images: list[_Image]


def read_karpathy(path: Input, context: Context | None = None) -> Iterator[ImageRecord]:
    """An image is known by `cocoid`, or else by its file name. `imgid` is only a row number."""
    source = Source.of(path)
    for image in source.convert(source.document, _File).images:
        if image.cocoid is None:
            record = photo_record(image.filename)
        else:
            record = ImageRecord(COCO, image.cocoid, image.cocoid, image.filename)
        record.split = split_named(image.split)
        if record.split is None:
            raise source.error(
                f"{image.filename} is in the split '{image.split}'. "
                "Change it to train, restval, val or test."
            )
        record.captions = [item.raw or " ".join(item.tokens) for item in image.sentences]
        yield record.checked(source)
