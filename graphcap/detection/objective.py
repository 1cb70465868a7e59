"""The objective of Faster R-CNN."""

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.detection.config import DetectionConfig
from graphcap.detection.run import DetectionRun
from graphcap.graph.geometry import area, mirror
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runs.folder import RunManifest
from graphcap.runs.names import names_in
from graphcap.runs.objective import Objective
from graphcap.runtime.prefetch import HOST
from graphcap.vision.photos import load_photo


class DetectionObjective(Objective[DetectionRun]):
    metric = "map_50"

    @staticmethod
    def usable(store: Store, split: str) -> np.ndarray:
        indices = store.split(split)
        return indices[(store.has_photos() & (store.lengths("label") > 0))[indices]]

    @staticmethod
    def needs(store: Store) -> str:
        return (
            f"both boxes and a photo. Add photos with `graphcap prepare --graphs {store.root} "
            "--images PHOTOS --set features.kind=none --out NEW`"
        )

    @classmethod
    def new_run(
        cls, config: DetectionConfig, store: Store, device: torch.device = HOST
    ) -> DetectionRun:
        names = names_in(store, cls.training_images(store))
        config.model.stage = None  # Another run's config, as a preset, brings its own.
        run = DetectionRun(config, RunManifest(task=DetectionRun.task), names)
        config.model.stage = run.model.spec.stage
        return run

    def load(self, indices: np.ndarray) -> list[tuple[Image.Image, SceneGraph]]:
        batch = read_batch(self.store, indices, features=False).relabel(self.run.names)
        graphs = batch.subgraph(area(batch.box) > 1e-8).unbatch()
        photos = (load_photo(self.store.photo(index)) for index in indices)
        return list(zip(photos, graphs, strict=True))

    def forward(
        self, batch: list[tuple[Image.Image, SceneGraph]], progress: float
    ) -> tuple[Tensor, float]:
        shown = [
            (ImageOps.mirror(photo), graph.replace(box=mirror(graph.box)))
            if self.run.config.flip and torch.rand(()) < 0.5
            else (photo, graph)
            for photo, graph in batch
        ]
        return self.model(*zip(*shown, strict=True)), len(batch)

    def validate(self) -> dict[str, float]:
        return self.run.average_precision(self.store, self.held_out)
