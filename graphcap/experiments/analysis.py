"""What a run gave for each image of a split, for error analysis."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphcap.captioning.ensemble import Ensemble
from graphcap.data.store import Store
from graphcap.formats.results import Result, image_entry
from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.per_image import Row


def stored_entry(store: Store, index: int, **values: Any) -> Row:
    """An image's row in a file of results."""
    image, (_, image_id) = store.images[index], store.identities[index]
    return image_entry(image_id, file_name=image.file_name, coco_id=image.coco_id, **values)


class Outputs(NamedTuple):
    store: Store
    indices: np.ndarray
    """The store's images, in the order of `rows`."""
    rows: list[Row]
    """Each image's id, caption, references, sentence scores and invented objects."""
    graphs: Callable[[Sequence[int]], list[SceneGraph]]
    """Gives the graphs that the model read for these positions in `rows`."""
    model: Ensemble | None = None
    """Where it is loaded."""

    def results(self) -> list[Row]:
        """The captions alone, in COCO's results format."""
        fields = Result.__struct_fields__
        return [{key: row[key] for key in fields if key in row} for row in self.rows]
