"""Each family of detectors, tiny and random, against the output of `transformers`."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from graphcap.vision.config import DetectorConfig
from graphcap.vision.hugging_face import HuggingFaceDetector

CPU = torch.device("cpu")
CLOSE = {"atol": 2e-3, "rtol": 1e-3}
SHORT_SIDE = {"size": {"shortest_edge": 64, "longest_edge": 107}}
SQUARE = {"size": {"height": 64, "width": 64}}
PADDED = {
    "size": {"max_height": 128, "max_width": 128},
    "do_pad": True,
    "pad_size": {"height": 128, "width": 128},
}


def tiny_config(family):
    config = getattr(transformers, f"{family}Config")
    labels = {"id2label": {0: "a", 1: "b", 2: "c"}}
    if family == "Yolos":
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
        return config(
            **labels, **sizes, num_hidden_layers=2, image_size=[64, 64], num_detection_tokens=5
        )
    options = labels | {
        f"{part}_{key}": value
        for part in ("encoder", "decoder")
        for key, value in (("layers", 2), ("ffn_dim", 16), ("attention_heads", 2))
    }
    options |= {"num_queries": 5, "hidden_size" if family == "DabDetr" else "d_model": 32}
    stages = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4}
    if family in ("RTDetr", "RTDetrV2", "DFine"):
        backbone = transformers.RTDetrResNetConfig(**stages, out_indices=[2, 3, 4])
        options |= {"encoder_in_channels": [8, 16, 16], "decoder_in_channels": [32] * 3}
        options |= {"encoder_hidden_dim": 32}
    else:
        levels = [2, 3, 4] if family == "DeformableDetr" else [4]
        backbone = transformers.ResNetConfig(**stages, out_indices=levels)
    return config(backbone_config=backbone, **options)


def save(folder, family, processor, settings):
    torch.manual_seed(0)
    model = getattr(transformers, f"{family}ForObjectDetection")(tiny_config(family)).eval()
    for parameter in model.parameters():
        if parameter.dim() > 1:  # As initialised, all queries would tie.
            torch.nn.init.normal_(parameter, std=parameter[0].numel() ** -0.5)
    processor = getattr(transformers, f"{processor}ImageProcessor")(**settings)
    model.save_pretrained(folder), processor.save_pretrained(folder)
    ours = HuggingFaceDetector(DetectorConfig(model=str(folder), size=64, precision="fp32"), CPU)
    return ours, transformers.AutoModelForObjectDetection.from_pretrained(folder), processor


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


def backbone_map(model, pixels):
    net = next(m for m in model.modules() if type(m).__name__.endswith("ResNetBackbone"))
    return net(pixels).feature_maps[-1]


def assert_same_objects(graph, theirs, scale=1):
    ours, best = graph.score.topk(5).indices, theirs["scores"].topk(5).indices
    assert graph.label[ours].equal(theirs["labels"][best])
    expected = theirs["scores"][best], (theirs["boxes"][best] * scale).clamp(0, 1)
    torch.testing.assert_close((graph.score[ours], graph.box[ours]), expected, **CLOSE)


@pytest.mark.parametrize(
    ("family", "processor", "settings", "size", "note"),
    [
        ("Detr", "Detr", SHORT_SIDE, (96, 64), ""),
        ("ConditionalDetr", "ConditionalDetr", SHORT_SIDE, (96, 64), ""),
        ("DeformableDetr", "DeformableDetr", SHORT_SIDE, (96, 64), ""),
        ("DabDetr", "ConditionalDetr", SHORT_SIDE, (96, 64), ", from its backbone"),
        ("TableTransformer", "Detr", SHORT_SIDE, (96, 64), ", from its backbone"),
        ("RTDetr", "RTDetr", SQUARE, (64, 64), ""),
        ("RTDetrV2", "RTDetr", SQUARE, (64, 64), ""),
        ("DFine", "RTDetr", SQUARE, (64, 64), ""),
        ("Detr", "Detr", SHORT_SIDE | {"resample": 3}, (150, 100), ", by its processor"),
        ("Yolos", "Yolos", SHORT_SIDE, (140, 100), ", by its processor"),
    ],
)
@torch.no_grad()
def test_objects_and_maps_are_the_librarys(family, processor, settings, size, note, tmp_path):
    ours, model, processor = save(tmp_path, family, processor, settings)
    inputs = processor(photo := noise(*size), return_tensors="pt")
    (theirs,) = processor.post_process_object_detection(model(inputs.pixel_values), 0.0)
    found = ours.detect([photo, noise(900, 2)])
    assert_same_objects(found.graph[0], theirs)
    assert ours.map_note == note
    if family == "Yolos":
        assert found.maps is None
    else:
        expected = backbone_map(model, inputs.pixel_values)
        torch.testing.assert_close(found.maps.tensors[0], expected, **CLOSE)


@torch.no_grad()
def test_padding_is_taken_off_boxes_and_maps(tmp_path, either_pace):
    ours, model, processor = save(tmp_path, "RTDetr", "RTDetr", PADDED)
    photos = [noise(200, 100), noise(75, 200), noise(200, 100).rotate(180)]
    found = ours.detect(photos)
    maps = {p: m for own in zip(*found.maps, strict=True) for m, p in zip(*own, strict=True)}
    whole = []
    for place, photo in enumerate(photos):
        # The processor's training label for a box around the whole photo.
        box = {"bbox": [0, 0, *photo.size], "category_id": 0, "area": 1}
        inputs = processor(photo, {"image_id": 0, "annotations": [box]}, return_tensors="pt")
        (theirs,) = processor.post_process_object_detection(model(inputs.pixel_values), 0.0)
        assert_same_objects(found.graph[place], theirs, 1 / inputs.labels[0].boxes[0, 2:].repeat(2))
        whole.append(backbone_map(model, inputs.pixel_values)[0])
    torch.testing.assert_close(maps[2], whole[2][:, :2], **CLOSE)
    # The second photo is 1.5 cells wide, so its two columns are centred at 0.375 and 1.125.
    expected = torch.stack([whole[1][..., 0], whole[1][..., 0].lerp(whole[1][..., 1], 0.625)], -1)
    torch.testing.assert_close(maps[1], expected, **CLOSE)
