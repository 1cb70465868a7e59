"""Any object detection model of `transformers`."""

import logging
from collections.abc import Sequence
from inspect import signature
from math import ceil
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_leaves
from torchvision.ops import roi_align

from graphcap.graph.labels import Labels, clean_name
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.devices import autocast, compute_dtype
from graphcap.vision.backbones import freeze_for_inference
from graphcap.vision.config import DetectorConfig
from graphcap.vision.detection import Detections, Detector
from graphcap.vision.hub import load_pretrained, pixel_statistics, unavailable
from graphcap.vision.stacks import Size, Stacks, normalised, resized, stack_places

log = logging.getLogger(__name__)

_LONG_SIDE_RATIO = 1333 / 800
_PLAIN_PROCESSORS = "Detr", "ConditionalDetr", "DeformableDetr", "RTDetr"
_Found = tuple[SceneGraph, list[Any], list[list[int]]]
"""The objects, each stack's maps or None, and the places of each stack's photos."""
# Many COCO checkpoints spell these as PASCAL VOC does.
_COCO_SPELLING = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}


class HuggingFaceDetector(Detector):
    """Photos and boxes pass through the model's own processor, unless that `_only_resizes`."""

    def __init__(self, config: DetectorConfig, device: torch.device) -> None:
        super().__init__()
        from transformers import AutoModelForObjectDetection

        try:
            self.processor, self.model = load_pretrained(AutoModelForObjectDetection, config.model)
        except (OSError, ValueError) as error:
            raise unavailable(config.model, "--detector ", error) from None
        self.config, self.device = config, device
        self.batched, self.any_size = _only_resizes(self.processor), _any_size(self.processor)
        if not self.any_size and config.size != DetectorConfig().size:
            log.warning(f"{config.model} has a size of its own, so detector.size does not apply.")
        freeze_for_inference(self.model.to(device), compute_dtype(config.precision, device))

        labels = self.model.config.id2label
        names = [clean_name(labels.get(index, "n/a")) for index in range(max(labels) + 1)]
        if set(_COCO_SPELLING) <= set(names):
            names = [_COCO_SPELLING.get(name, name) for name in names]
        self.names = Labels(tuple(names))
        self._map: Tensor | None = None
        for name, module in self.model.named_modules():
            if name.endswith("backbone"):
                # Some wrap it in a module that also returns the position encoding.
                inner = getattr(module, "conv_encoder", module)
                inner.register_forward_hook(self._keep_map)
                self.map_note = "" if inner is module else ", from its backbone"
                break
        self.map_note += "" if self.batched else ", by its processor"

    def _keep_map(self, module: Any, inputs: Any, output: Any) -> None:
        maps = [x for x in tree_leaves(output) if isinstance(x, Tensor) and x.dim() == 4]
        self._map = maps[-1] if maps else None

    @torch.no_grad()
    def detect(self, photos: Sequence[Image.Image]) -> Detections:
        run = self._detect_batched if self.batched else self._detect_with_processor
        graph, maps, places = run(photos)
        return Detections(graph, None if maps[0] is None else Stacks(maps, places))

    def _run(self, **inputs: Tensor) -> tuple[Any, Tensor | None]:
        with autocast(self.config.precision, self.device):
            outputs = self.model(**inputs)
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        feature_map, self._map = self._map, None
        return outputs, feature_map

    def _size_for(self, size: Size) -> Size:
        if not self.any_size:
            return self.processor.size["width"], self.processor.size["height"]
        scale = self.config.size * min(1 / min(size), _LONG_SIDE_RATIO / max(size))
        return size[0] * scale, size[1] * scale

    def _detect_batched(self, photos: Sequence[Image.Image]) -> _Found:
        stacks = Stacks.of(photos, self._size_for, self.device)
        statistics, logits, boxes, maps = pixel_statistics(self.processor), [], [], []
        for pixels in stacks.tensors:
            outputs, feature_map = self._run(pixel_values=normalised(pixels, *statistics))
            logits.append(outputs.logits)
            boxes.append(outputs.pred_boxes)
            maps.append(feature_map)
        graph = _objects(stacks.in_order(logits), stacks.in_order(boxes), self.names)
        return graph, maps, stacks.places

    def _preprocess(self, photo: Image.Image) -> dict[str, Tensor]:
        short, long = self.config.size, round(self.config.size * _LONG_SIDE_RATIO)
        # A processor would shrink a thin strip to nothing. Normalised boxes survive a stretch.
        least = max(photo.size) * 32 / long
        photo = resized(photo, (max(photo.width, least), max(photo.height, least)))
        size = {"shortest_edge": short, "longest_edge": long}
        return self.processor(photo, return_tensors="pt", **{"size": size} if self.any_size else {})

    def _detect_with_processor(self, photos: Sequence[Image.Image]) -> _Found:
        """Boxes are relative to the padded input, as the processor gives them for training."""
        inputs = list(map(self._preprocess, photos))
        frames = [(own["pixel_values"].shape, _photo_share(own)) for own in inputs]
        places, graphs, maps = stack_places(frames, self.device), {}, []
        for group in places:
            stack = {
                key: torch.cat([inputs[place][key] for place in group]).to(self.device)
                for key in inputs[0].keys() & signature(self.model.forward).parameters
            }
            (outputs, feature_map), (_, share) = self._run(**stack), frames[group[0]]
            maps.append(feature_map if feature_map is None else _crop(feature_map, share))
            results = self.processor.post_process_object_detection(outputs, threshold=0.0)
            for place, found in zip(group, results, strict=True):
                box = (found["boxes"] / found["boxes"].new_tensor(share * 2)).clamp(0, 1)
                graphs[place] = SceneGraph(found["labels"], box, found["scores"], names=self.names)
        return SceneGraph.collate([graphs[place] for place in range(len(photos))]), maps, places


def _pads(processor: Any) -> bool:
    return bool(getattr(processor, "do_pad", False) and getattr(processor, "pad_size", None))


def _any_size(processor: Any) -> bool:
    fixed = processor.size.get("height") or processor.size.get("max_height")
    return bool(processor.do_resize and not fixed and not _pads(processor))


def _only_resizes(processor: Any) -> bool:
    """Whether a bilinear resize, `normalised` and `_objects` do all that the processor does."""
    return bool(
        type(processor).__name__.partition("ImageProcessor")[0] in _PLAIN_PROCESSORS
        and processor.do_resize
        and processor.resample == Image.Resampling.BILINEAR
        and not processor.size.get("max_height")
        and not _pads(processor)
    )


def _photo_share(inputs: dict[str, Tensor]) -> Size:
    """How much of an input's width and height is photo, the rest being padding."""
    if (mask := inputs.get("pixel_mask")) is None:
        return 1.0, 1.0
    return int(mask[0, 0].sum()) / mask.size(2), int(mask[0, :, 0].sum()) / mask.size(1)


def _crop(maps: Tensor, share: Size) -> Tensor:
    """The maps' top left part, resampled since the photo may end within a cell."""
    width, height = share[0] * maps.size(3), share[1] * maps.size(2)
    boxes = [torch.tensor([[0, 0, width, height]], device=maps.device)] * len(maps)
    cells = ceil(round(height, 6)), ceil(round(width, 6))
    return roi_align(maps.float(), boxes, cells, sampling_ratio=1, aligned=True)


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
