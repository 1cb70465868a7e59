"""OWL-ViT and OWLv2, which find what words name; Minderer et al., https://arxiv.org/abs/2205.06230."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torchvision.ops import batched_nms, box_convert

from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.devices import autocast, compute_dtype
from graphcap.runtime.errors import GraphcapError
from graphcap.vision.backbones import freeze_for_inference
from graphcap.vision.config import DetectorConfig
from graphcap.vision.detection import Detections, Detector
from graphcap.vision.hub import (
    is_local,
    load_pretrained,
    pixel_statistics,
    quiet_loading,
    unavailable,
)
from graphcap.vision.stacks import Stacks, normalised

_CANDIDATES, _SAME_OBJECT_IOU, _PROMPTS_AT_ONCE = 100, 0.4, 256
_FAMILIES = "owlvit", "owlv2"
_SHIFT = 3.0
"""Of the logits, which turns OWL's usual threshold of 0.1 into DETR's of 0.7."""


def is_open_vocabulary(model: str) -> bool:
    from transformers import AutoConfig
    from transformers.models.auto.modeling_auto import (
        MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING_NAMES as OPEN_TYPES,
    )

    try:
        options = {"local_files_only": is_local(model, "config.json"), "trust_remote_code": False}
        with quiet_loading():
            kind = AutoConfig.from_pretrained(model, **options).model_type
    except (OSError, ValueError) as error:
        raise unavailable(model, "--detector ", error) from None
    if kind in OPEN_TYPES and kind not in _FAMILIES:
        raise GraphcapError(f"{model} is a {kind}, which is not supported. Give an OWL-ViT.")
    return kind in _FAMILIES


class OpenVocabularyDetector(Detector):
    """Each box gets the prompt that fits it best. The prompts are encoded once."""

    def __init__(
        self, config: DetectorConfig, prompts: Sequence[str], device: torch.device
    ) -> None:
        super().__init__()
        from transformers import AutoModelForZeroShotObjectDetection, AutoTokenizer

        try:
            local = is_local(config.model, "config.json", "tokenizer_config.json")
            with quiet_loading():
                tokenizer = AutoTokenizer.from_pretrained(config.model, local_files_only=local)
            self.processor, self.model = load_pretrained(
                AutoModelForZeroShotObjectDetection, config.model
            )
        except (OSError, ValueError) as error:
            raise unavailable(config.model, "--detector ", error) from None
        self.config, self.device, self.names = config, device, Labels(tuple(prompts))
        self.queries = self._encode(tokenizer, prompts).to(device)
        freeze_for_inference(self.model.to(device), compute_dtype(config.precision, device))
        self.model.box_head.float(), self.model.class_head.float()

    @torch.no_grad()
    def _encode(self, tokenizer: Any, prompts: Sequence[str]) -> Tensor:
        towers = getattr(self.model, self.model.config.model_type)
        length = self.model.config.text_config.max_position_embeddings
        texts = [f"a photo of a {prompt}" for prompt in prompts]
        tokens = tokenizer(texts, padding="max_length", truncation=True, max_length=length)
        parts = torch.tensor(tokens["input_ids"]).split(_PROMPTS_AT_ONCE)
        vectors = torch.cat([towers.text_model(part).pooler_output for part in parts])
        return F.normalize(towers.text_projection(vectors))

    @torch.no_grad()
    def detect(self, photos: Sequence[Image.Image]) -> Detections:
        side = self.model.config.vision_config.image_size
        stacks = Stacks.of(photos, lambda size: (side, side), self.device)
        maps, graphs = [], dict[int, SceneGraph]()
        for pixels, places in zip(*stacks, strict=True):
            with autocast(self.config.precision, self.device):
                cells = self.model.image_embedder(
                    normalised(pixels, *pixel_statistics(self.processor))
                )[0].float()
            maps.append(cells.permute(0, 3, 1, 2))
            graphs.update(zip(places, map(self._objects, cells), strict=True))
        batch = SceneGraph.collate([graphs[place] for place in range(len(photos))])
        return Detections(batch, Stacks(maps, stacks.places))

    def _objects(self, cells: Tensor) -> SceneGraph:
        """From one photo's [rows, columns, width]. Unlike DETR, it finds an object many times."""
        tokens = cells.flatten(0, 1)[None]
        logit, label = self.model.class_predictor(tokens, self.queries[None])[0][0].max(1)
        box = box_convert(self.model.box_predictor(tokens, cells[None])[0], "cxcywh", "xyxy")
        kept = batched_nms(box, logit, label, _SAME_OBJECT_IOU)[:_CANDIDATES]
        score = (logit[kept] + _SHIFT).sigmoid()
        return SceneGraph(label[kept], box[kept].clamp(0, 1), score, names=self.names)
