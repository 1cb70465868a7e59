"""Any object detection model of `transformers`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_leaves

from graphcap.devices import autocast, compute_dtype
from graphcap.formats.lists import clean_name
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.vision.backbones import freeze_for_inference, unavailable
from graphcap.vision.config import DetectorConfig
from graphcap.vision.detection import Detection, Detector, resized

_LONG_SIDE_RATIO = 1333 / 800
# Many COCO checkpoints spell these as PASCAL VOC does.
_COCO_SPELLING = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}


@contextmanager
def _quiet_loading() -> Iterator[None]:
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


class HuggingFaceDetector(Detector):
    def __init__(self, config: DetectorConfig, device: torch.device) -> None:
        super().__init__()
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        try:
            with _quiet_loading():
                self.processor = AutoImageProcessor.from_pretrained(
                    config.model, trust_remote_code=False
                )
                self.model, loading = AutoModelForObjectDetection.from_pretrained(
                    config.model, trust_remote_code=False, output_loading_info=True
                )
            if missing := loading["missing_keys"]:
                raise ValueError(f"its files lack {len(missing)} of its weights")
        except (OSError, ValueError) as error:
            raise unavailable(config.model, "--detector ", error) from None
        self.config, self.device = config, device
        freeze_for_inference(self.model.to(device), compute_dtype(config.precision, device))

        labels = self.model.config.id2label
        names = [clean_name(labels.get(index, "n/a")) for index in range(max(labels) + 1)]
        if set(_COCO_SPELLING) <= set(names):
            names = [_COCO_SPELLING.get(name, name) for name in names]
        self.names = Labels(tuple(names))
        self._map: Tensor | None = None
        for name, module in self.model.named_modules():
            if name.endswith("backbone"):
                module.register_forward_hook(self._keep_map)
                break

    def _keep_map(self, module: Any, inputs: Any, output: Any) -> None:
        maps = [x for x in tree_leaves(output) if isinstance(x, Tensor) and x.dim() == 4]
        self._map = maps[-1] if maps else None

    def _pixels(self, photo: Image.Image) -> Tensor:
        free_size = self.processor.size.get("shortest_edge") is not None
        if free_size:
            short = self.config.size
            scale = min(short / min(photo.size), short * _LONG_SIDE_RATIO / max(photo.size))
            photo = resized(photo, photo.width * scale, photo.height * scale)
        inputs = self.processor(images=photo, do_resize=not free_size, return_tensors="pt")
        return inputs["pixel_values"][0]

    @torch.no_grad()
    def detect(self, photos: Sequence[Image.Image]) -> list[Detection]:
        pixels = [self._pixels(photo) for photo in photos]
        found: dict[int, Detection] = {}
        # Padding changes DETR's detections, so only equal shapes share a batch.
        for shape in {tensor.shape for tensor in pixels}:
            places = [place for place, tensor in enumerate(pixels) if tensor.shape == shape]
            batch = torch.stack([pixels[place] for place in places])
            found.update(zip(places, self._detect_batch(batch), strict=True))
        return [found[place] for place in range(len(photos))]

    def _detect_batch(self, pixels: Tensor) -> Iterator[Detection]:
        with autocast(self.config.precision, self.device):
            outputs = self.model(pixels.to(self.device, memory_format=torch.channels_last))
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        results = self.processor.post_process_object_detection(
            outputs, threshold=0.0, target_sizes=[(1, 1)] * len(pixels)
        )
        maps, self._map = self._map, None
        for place, result in enumerate(results):
            box = result["boxes"].clamp(0, 1)
            graph = SceneGraph(result["labels"], box, result["scores"], names=self.names)
            yield Detection(graph, None if maps is None else maps[place])
