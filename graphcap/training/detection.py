"""The objective of Faster R-CNN."""

import numpy as np
import torch
from PIL import ImageOps
from torch import Tensor

from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.graph.geometry import area, mirror
from graphcap.runs.config import DetectionConfig
from graphcap.runs.detection import DetectionRun
from graphcap.runs.folder import RunManifest
from graphcap.runs.names import names_in
from graphcap.training.objective import Objective
from graphcap.vision.photos import load_photo


class DetectionObjective(Objective[DetectionRun]):
    metric = "map_50"

    @staticmethod
    def usable(store: Store, split: str) -> np.ndarray:
        indices = store.split(split)
        has_photo = np.array([photo is not None for photo in store.photos])
        return indices[(has_photo & (store.lengths("label") > 0))[indices]]

    @staticmethod
    def needs(store: Store) -> str:
        return (
            f"both boxes and a photo. Add photos with `graphcap prepare --graphs {store.root} "
            "--images PHOTOS --set features.kind=none --out NEW`"
        )

    @classmethod
    def new_run(cls, config: DetectionConfig, store: Store) -> DetectionRun:
        names = names_in(store, cls.training_images(store))
        return DetectionRun(config, RunManifest(task=DetectionRun.task), names)

    def forward(self, indices: np.ndarray, progress: float) -> tuple[Tensor, float]:
        photos, graphs = [], []
        for index in indices:
            photo = load_photo(str(self.store.photos[index]))
            graph = read_batch(self.store, [index], features=False).relabel(self.run.names)
            if self.run.config.flip and torch.rand(()) < 0.5:
                photo, graph = ImageOps.mirror(photo), graph.replace(box=mirror(graph.box))
            photos.append(photo)
            graphs.append(graph.subgraph(area(graph.box) > 1e-8).to(self.run.device))
        return self.model(photos, graphs) * len(indices), len(indices)

    def validate(self) -> dict[str, float]:
        return self.run.average_precision(self.store, self.held_out)
