import numpy as np

from graphcap.formats.records import COCO, ImageRecord, Object
from graphcap.preparation.extraction import _batches


def test_large_graphs_and_arrays_make_batches_shorter():
    def sizes(count, objects, **fields):
        record = ImageRecord(COCO, 1, objects=[Object("dog", (0, 0, 1, 1))] * objects, **fields)
        return [len(batch) for batch in _batches(iter([record] * count), 1024, lambda _: True)]

    assert sizes(1030, 7) == [1024, 6]
    assert sizes(7, 500) == [3, 3, 1]
    assert sizes(9, 1, feature_map=np.empty((2048, 32, 32), np.float16)) == [8, 1]
