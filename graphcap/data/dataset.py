"""A prepared store as a PyG dataset."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Dataset

from graphcap.data.store import Store
from graphcap.formats.records import ImageId
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph

_PLAIN: tuple[str, ...] = ("label", "score", "edge_type", "edge_score", "edge_count")
_PLAIN += ("attribute_type", "attribute_score")
_NODE_REFERENCES = ("edge_subject", "edge_object", "attribute_node")


def read_batch(
    store: Store, indices: Sequence[int] | np.ndarray, features: bool = True
) -> SceneGraph:
    """These images as one batch, straight from the mapped columns.

    Features are float16, as stored, until `to_device` widens them.
    """
    columns = (*_PLAIN, *_NODE_REFERENCES, "box", "feature_row")
    lists = store.gather(columns, np.asarray(indices).tolist())
    ptr = np.cumsum([0, *map(len, lists["label"])])

    def joined(name: str) -> Tensor:
        values = np.concatenate(lists[name])
        if name in _NODE_REFERENCES:
            values = values + ptr[:-1].repeat([len(part) for part in lists[name]])
        tensor = torch.from_numpy(values)
        return tensor if tensor.is_floating_point() else tensor.long()

    fields = {name: joined(name) for name in (*_PLAIN, "attribute_node")}
    fields["box"] = joined("box").view(-1, 4)
    fields["edge_index"] = torch.stack([joined("edge_subject"), joined("edge_object")])
    if features and store.features.shape:
        rows = store.features[np.concatenate(lists["feature_row"])]
        fields["features"] = torch.from_numpy(rows)
    return SceneGraph.batched(fields, store.names, torch.from_numpy(ptr))


def read_maps(store: Store, indices: Sequence[int] | np.ndarray) -> Tensor:
    """[images, channels, rows, columns]: the float16 maps that union boxes are pooled from."""
    return torch.from_numpy(store.maps[store.column("map_row")[np.asarray(indices)]])


class SceneGraphDataset(Dataset):
    """`SceneGraphDataset("data/coco", split="train")[0]` is a `SceneGraph`, with the image's
    `captions` and `image_id`.

    Nothing is loaded until it is asked for. Any view can be the `transform`.
    """

    def __init__(
        self,
        root: str | Path | Store,
        split: str | None = None,
        transform: Callable[[SceneGraph], SceneGraph] | None = None,
    ) -> None:
        super().__init__(transform=transform)
        self.store = root if isinstance(root, Store) else Store(root)
        self._rows = self.store.split(split)

    @property
    def names(self) -> Labels:
        return self.store.names

    @property
    def rows(self) -> np.ndarray:
        """Its images' indices in the store."""
        return self._rows[np.asarray(self.indices(), dtype=int)]

    @cached_property
    def _ids(self) -> list[ImageId]:
        """PyG can batch numbers or texts, but not both."""
        ids = [image_id for _, image_id in self.store.identities]
        return ids if all(isinstance(image_id, int) for image_id in ids) else list(map(str, ids))

    def len(self) -> int:
        return len(self._rows)

    def get(self, idx: int) -> SceneGraph:
        fields = read_batch(self.store, [row := self._rows[idx]]).fields()
        return SceneGraph(
            **fields | {"features": fields["features"].float()},
            names=self.names,
            captions=self.store.table["captions"][row].as_py(),
            image_id=self._ids[row],
        )

    def captions(self, index: int) -> list[str]:
        """The raw captions of the graph `self[index]`."""
        return self.store.table["captions"][self._rows[self.indices()[index]]].as_py()

    def image_id(self, index: int) -> ImageId:
        """Its COCO id where it has one, otherwise its id in its source."""
        return self.store.identities[self._rows[self.indices()[index]]][1]
