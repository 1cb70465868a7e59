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
from graphcap.vision.backbones import freeze_for_inference
from graphcap.vision.config import DetectorConfig
from graphcap.vision.detection import Detections, Detector
from graphcap.vision.hub import is_local, unavailable
from graphcap.vision.stacks import Size, Stacks, normalised

_FILES = "config.json", "preprocessor_config.json", "model.safetensors"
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
            options = {
                "local_files_only": is_local(config.model, *_FILES),
                "trust_remote_code": False,
            }
            with _quiet_loading():
                processor = AutoImageProcessor.from_pretrained(config.model, **options)
                self.model, loading = AutoModelForObjectDetection.from_pretrained(
                    config.model, output_loading_info=True, **options
                )
            if missing := loading["missing_keys"]:
                raise ValueError(f"its files lack {len(missing)} of its weights")
        except (OSError, ValueError) as error:
            raise unavailable(config.model, "--detector ", error) from None
        self.config, self.device = config, device
        self.fixed_size, self.mean, self.std = _input_format(processor)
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

    def _size_for(self, size: Size) -> Size:
        if self.fixed_size:
            return self.fixed_size
        scale = self.config.size * min(1 / min(size), _LONG_SIDE_RATIO / max(size))
        return size[0] * scale, size[1] * scale

    @torch.no_grad()
    def detect(self, photos: Sequence[Image.Image]) -> Detections:
        stacks = Stacks.of(photos, self._size_for, self.device)
        logits, boxes, maps = zip(*map(self._run, stacks.tensors), strict=True)
        graph = _objects(stacks.in_order(logits), stacks.in_order(boxes), self.names)
        return Detections(graph, None if maps[0] is None else Stacks(list(maps), stacks.places))

    def _run(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        with autocast(self.config.precision, self.device):
            outputs = self.model(normalised(pixels, self.mean, self.std))
        feature_map, self._map = self._map, None
        return outputs.logits.float(), outputs.pred_boxes.float(), feature_map


def _input_format(processor: Any) -> tuple[Size | None, list[float], list[float]]:
    """A model's one size if it has one, and the mean and deviation that it takes from bytes.

    The processor itself would loop over the photos.
    """
    size = processor.size.get("width"), processor.size.get("height")
    scale = processor.rescale_factor if processor.do_rescale else 1
    given = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0], [1])
    mean, std = ([value / scale for value in part] for part in given)
    return size if all(size) else None, mean, std


def _objects(logits: Tensor, boxes: Tensor, names: Labels) -> SceneGraph:
    """From [photos, queries, ...], as the processor's own method, which loops over the photos.

    DETR's kind has one more class, "no object", in a softmax. The others score each class apart.
    """
    photos, queries, classes = logits.shape
    if classes > len(names.objects):
        score, label = logits.softmax(-1)[..., :-1].max(-1)
    else:
        score, cell = logits.sigmoid().flatten(1).topk(queries)
        label, boxes = cell % classes, boxes.take_along_dim(cell[..., None] // classes, 1)
    centre, size = boxes.flatten(0, 1).chunk(2, dim=1)
    box = torch.cat([centre - size / 2, centre + size / 2], dim=1).clamp(0, 1)
    ptr = torch.arange(photos + 1, device=box.device) * queries
    fields = {"label": label.flatten(), "box": box, "score": score.flatten()}
    return SceneGraph.batched(fields, names, ptr)
