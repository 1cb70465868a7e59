"""SigLIP's vectors of photos, boxes and texts; Zhai et al., https://arxiv.org/abs/2303.15343."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from graphcap.graph.geometry import area, overlap
from graphcap.graph.indexing import Padding
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.devices import autocast, compute_dtype
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.progress import track
from graphcap.runtime.settings import Precision
from graphcap.vision.backbones import freeze_for_inference
from graphcap.vision.hub import (
    is_local,
    load_pretrained,
    load_weights,
    pixel_statistics,
    quiet_loading,
    unavailable,
)
from graphcap.vision.stacks import Stacks, normalised

_FLAG = "--set concepts.encoder="
_TEXTS_AT_ONCE = 32


class PhotoEncoder:
    """One pass gives a photo's vector and each box's: its attention pooling, held to the box."""

    def __init__(self, name: str, precision: Precision, device: torch.device) -> None:
        from transformers import SiglipVisionModel

        try:
            self.processor, model = load_pretrained(SiglipVisionModel, name)
        except (OSError, RuntimeError, ValueError) as error:
            raise unavailable(name, _FLAG, error) from None
        self.model: Any = getattr(model, "vision_model", model)
        self.model.use_head, self.precision, self.device = False, precision, device
        freeze_for_inference(self.model.to(device), compute_dtype(precision, device))
        self.model.head.float()

    @torch.no_grad()
    def __call__(self, photos: Sequence[Image.Image], graph: SceneGraph) -> tuple[Tensor, Tensor]:
        """Unit vectors, [photos, width] and [nodes, width]. No box stands for the whole photo."""
        side, statistics = self.model.config.image_size, pixel_statistics(self.processor)
        stacks = Stacks.of(photos, lambda size: (side, side), self.device)
        with autocast(self.precision, self.device):
            patches = [self.model(normalised(own, *statistics))[0] for own in stacks.tensors]
        with torch.autocast(self.device.type, enabled=False):
            return self.pooled(stacks.in_order(patches).float(), graph)

    def pooled(self, patches: Tensor, graph: SceneGraph) -> tuple[Tensor, Tensor]:
        """From [photos, patches, width]. A patch's attention is scaled by its share in the box."""
        head, padding = self.model.head, Padding(graph.batch, graph.ptr)
        boxes = F.pad(padding.pad(graph.box), (0, 0, 1, 0))  # The first is the photo.
        shares = overlap(boxes[:, :, None], _cells(round(patches.size(1) ** 0.5), self.device))
        mask = shares.where(area(boxes)[..., None] > 0, 1).log()
        mask = mask.repeat_interleave(head.attention.num_heads, dim=0)
        probes = head.probe.expand(*boxes.shape[:2], -1)
        x = head.attention(probes, patches, patches, attn_mask=mask, need_weights=False)[0]
        x = torch.cat([x[:, 0], padding.unpad(x[:, 1:])])
        vectors = F.normalize(x + head.mlp(head.layernorm(x)))
        return vectors[: len(patches)], vectors[len(patches) :]


def _cells(side: int, device: torch.device) -> Tensor:
    """[side², 4]: the patches' boxes, row by row."""
    steps = torch.arange(side, device=device) / side
    corners = torch.cartesian_prod(steps, steps).flip(1)
    return torch.cat([corners, corners + 1 / side], dim=1)


@torch.no_grad()
def text_vectors(name: str, texts: Sequence[str], precision: Precision = "auto") -> Tensor:
    """[texts, width], of unit length."""
    from transformers import AutoConfig, PreTrainedTokenizerFast, SiglipTextModel

    device = torch.device("cpu")
    try:
        local = is_local(name, "config.json", "model.safetensors", "tokenizer.json")
        with quiet_loading():
            if AutoConfig.from_pretrained(name, local_files_only=local).model_type != "siglip":
                raise GraphcapError(f"{name} is no SigLIP of a fixed size. Give another encoder.")
            tokenizer = PreTrainedTokenizerFast.from_pretrained(name, local_files_only=local)
        model = load_weights(SiglipTextModel, name, local=local)
    except (OSError, RuntimeError, ValueError) as error:
        raise unavailable(name, "--set model.encoder=", error) from None
    freeze_for_inference(model, compute_dtype(precision, device))
    length = model.config.max_position_embeddings  # It was trained on padded texts alone.
    tokens = tokenizer(list(texts), padding="max_length", truncation=True, max_length=length)
    parts = torch.tensor(tokens["input_ids"]).split(_TEXTS_AT_ONCE)
    with autocast(precision, device):
        vectors = [model(part).pooler_output for part in track(parts, "Reading labels", len(parts))]
    return F.normalize(torch.cat(vectors).float())
