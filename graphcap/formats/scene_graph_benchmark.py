"""Scene-Graph-Benchmark's `custom_prediction.json`, with `custom_data_info.json` beside it."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from graphcap.formats.boxes import GUESSED_SIZES, boxes_of, extent
from graphcap.formats.file_names import as_text, base_name
from graphcap.formats.orientation import turn_upright
from graphcap.formats.records import (
    Box,
    Context,
    ImageRecord,
    Object,
    Relation,
    photo_record,
)
from graphcap.formats.source import Input, Source


class _Info(Struct):
    idx_to_files: list[str]
    ind_to_classes: list[str]
    ind_to_predicates: list[str]


class _Prediction(Struct, gc=False):
    bbox: list[Box]
    bbox_labels: list[int]
    bbox_scores: list[float]
    rel_pairs: list[tuple[int, int]]
    rel_labels: list[int]
    rel_scores: list[float]


def read_scene_graph_benchmark(
    path: Input, context: Context | None = None
) -> Iterator[ImageRecord]:
    """Keeps every box and edge with its score: a run's pruning decides which of them count.

    An image's id is its photo's name, or its path where two photos have one name.
    """
    source, context = Source.of(path), context or Context()
    found = source.companion("custom_data_info*.json")
    if found is None:
        raise source.error("it needs custom_data_info.json. Put that in the same folder.")
    info = found.convert(found.document, _Info)
    files = {str(position): file for position, file in enumerate(info.idx_to_files)}
    namesakes = Counter(base_name(as_text(file)) for file in info.idx_to_files)
    labels = dict(enumerate(info.ind_to_classes))
    predicates = dict(enumerate(info.ind_to_predicates))
    for key, value in source.records():
        graph = source.convert(value, _Prediction, f"record {key}")
        try:
            record = photo_record(files[key])
            objects = zip(graph.bbox_labels, graph.bbox, graph.bbox_scores, strict=True)
            edges = zip(graph.rel_pairs, graph.rel_labels, graph.rel_scores, strict=True)
            record.objects = [Object(labels[n], box, score=score) for n, box, score in objects]
            record.relations = [Relation(s, predicates[p], o, score) for (s, o), p, score in edges]
        except KeyError as error:
            raise source.error(
                f"record {key} has the index {error}, which {found.name} lacks. "
                "Use the two files of one run."
            ) from None
        except ValueError:
            raise source.error(f"record {key} has lists of unequal length. Remove it.") from None
        record.checked(source)
        if record.coco_id is None and namesakes[name := base_name(str(record.file_name))] <= 1:
            record.image_id = name
        if photo := context.photo_size(files[key]):
            record.width, record.height = _resized(*photo.stored)  # It ignores EXIF.
            turn_upright(record, photo)
            record.is_upright = True
        elif record.objects:  # The size that another file records is not the resized photo's.
            record.width, record.height = extent(boxes_of(record))
            context.tally[GUESSED_SIZES] += 1
        yield record


def _resized(width: int, height: int) -> tuple[int, int]:
    """The size that the boxes refer to: by default the short side is 600, the long at most 1000."""
    short, long = sorted((width, height))
    new_short = 600 if 600 * long / short <= 1000 else round(1000 * short / long)
    new_long = int(new_short * long / short)
    return (new_short, new_long) if width < height else (new_long, new_short)
