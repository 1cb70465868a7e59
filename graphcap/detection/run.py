"""A detector that graphcap trained."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.detection.config import DetectionConfig
from graphcap.detection.model import FasterRCNN
from graphcap.graph.labels import UNKNOWN, UNLABELLED
from graphcap.metrics.precision import mean_average_precision
from graphcap.runs.base import Run
from graphcap.runs.folder import WEIGHTS_FILE, is_run
from graphcap.runtime.distributed import map_shared
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.progress import track
from graphcap.vision.config import DetectorConfig
from graphcap.vision.detection import Detector
from graphcap.vision.hugging_face import HuggingFaceDetector
from graphcap.vision.libraries import format_1_stage
from graphcap.vision.open_vocabulary import OpenVocabularyDetector, is_open_vocabulary
from graphcap.vision.photos import load_photo


def with_photos(store: Store, indices: np.ndarray) -> np.ndarray:
    """Those of the images that have a photo. Refuses if none has."""
    found = (
        indices[[store.photos[index] is not None for index in indices]] if len(indices) else indices
    )
    if not len(found):
        raise GraphcapError(
            f"{store.root} has no photo for these images. Add them with `graphcap prepare --graphs "
            f"{store.root} --images PHOTOS --set features.kind=none --out NEW`."
        )
    return found


class DetectionRun(Run[DetectionConfig, FasterRCNN]):
    task = "detection"
    config_type = DetectionConfig

    def build(self) -> None:
        trained = self.folder is not None and (self.folder / WEIGHTS_FILE).exists()
        config = self.config.model
        if config.stage is None and self.folder is not None:
            config = config.model_copy(update={"stage": format_1_stage(config)})
        self.model = FasterRCNN(config, self.names, load_weights=not trained)

    def average_precision(self, store: Store, indices: np.ndarray) -> dict[str, float]:
        def work(share: np.ndarray) -> list[tuple]:
            images = []
            for index in track(share, "Detecting", len(share)):
                found = self.model.detect([load_photo(store.photo(index))])
                graph, gold = found.graph.cpu(), read_batch(store, [index], features=False)
                predicted = graph.object_names(), graph.box.numpy(), graph.score.numpy()
                images.append((gold.object_names(), gold.box.numpy(), *predicted))
            return images

        return {"map_50": mean_average_precision(map_shared(work, indices))}


def load_detector(
    config: DetectorConfig, device: torch.device, labels: Sequence[str] = ()
) -> Detector:
    """An open-vocabulary detector looks for the `labels`, unless the config has prompts."""
    is_ours = is_run(Path(config.model))
    if not is_ours and is_open_vocabulary(config.model):
        if not (prompts := config.prompts or [n for n in labels if n not in (UNKNOWN, UNLABELLED)]):
            raise GraphcapError(f'Tell {config.model} what to look for: --prompts "dog, red kite".')
        return OpenVocabularyDetector(config, prompts, device)
    if config.prompts:
        raise GraphcapError(
            f"{config.model} has fixed classes, and takes no prompts. Add an open-vocabulary "
            "detector: --detector google/owlvit-base-patch32."
        )
    if is_ours:
        return DetectionRun.load(config.model, device).model
    return HuggingFaceDetector(config, device)
