"""Each family of backbones, with random weights, against its library's own output."""

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

import graphcap
from graphcap import GraphcapError
from graphcap.detection.config import DetectionConfig
from graphcap.detection.run import DetectionRun
from graphcap.graph.labels import Labels
from graphcap.pipeline.builder import GraphBuilder
from graphcap.runs.folder import RunManifest
from graphcap.runs.recipe import Recipe
from graphcap.vision.config import FeatureConfig
from graphcap.vision.features import Extractor

CPU = torch.device("cpu")
CLOSE = {"atol": 1e-3, "rtol": 1e-3}
THIN = {"embed_dim": 24, "depth": 4, "num_heads": 2}
SWIN = {"embed_dim": 8, "depths": (1, 1, 1, 1), "num_heads": (1, 1, 1, 1)}
SHRUNK = {
    "vit_tiny_patch16_224": THIN,
    "deit_tiny_distilled_patch16_224": THIN,
    "vit_small_patch14_reg4_dinov2": THIN,
    "vit_base_patch16_siglip_256": THIN,
    "vit_base_patch32_clip_224": THIN,
    "eva02_tiny_patch14_224": THIN,
    "swin_tiny_patch4_window7_224": SWIN,
}


@pytest.fixture(autouse=True)
def thin_transformers(monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, **given: create(name, **SHRUNK.get(name, {}), **given)
    )


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))


def extractor(backbone, pretrained=False, **settings):
    config = FeatureConfig(backbone=backbone, pretrained=pretrained, precision="fp32", **settings)
    return Extractor(config, CPU)


def timms_own(name, photo, **options):
    torch.manual_seed(0)
    model = timm.create_model(name, **options).eval().requires_grad_(False)
    mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    return model, ((torch.tensor(np.array(photo)) / 255 - mean) / std).permute(2, 0, 1)[None]


@pytest.mark.parametrize(
    ("name", "asked", "size", "stride"),
    [
        ("vit_tiny_patch16_224", None, 224, 16),
        ("vit_tiny_patch16_224", 96, 96, 16),
        ("deit_tiny_distilled_patch16_224", None, 224, 16),
        ("vit_small_patch14_reg4_dinov2", None, 518, 14),
        ("vit_base_patch16_siglip_256", None, 256, 16),
        ("vit_base_patch32_clip_224", None, 224, 32),
        ("eva02_tiny_patch14_224", None, 224, 14),
    ],
)
def test_a_vit_gives_its_final_patch_tokens(name, asked, size, stride):
    ours, photo = extractor(f"timm/{name}", size=asked), noise(size, size)
    model, pixels = timms_own(name, photo, img_size=size)
    expected = model.forward_features(pixels)[0, model.num_prefix_tokens :]
    torch.testing.assert_close(ours.maps([photo]).tensors[0][0].flatten(1).T, expected, **CLOSE)
    assert ours.name.endswith(f"at {size} px, stride {stride}, stage 4 of 4")
    assert ours.cells**2 == len(expected)


@pytest.mark.parametrize(
    ("name", "asked", "ending"),
    [
        ("test_resnet", None, "at 448 px, stride 32"),
        ("test_convnext", None, "at 448 px, stride 32"),
        ("test_efficientnet", None, "at 448 px, stride 32"),
        ("dla46_c", 64, "at 64 px, stride 32, stage 6 of 6"),
        ("hrnet_w18_small", 64, "at 64 px, stride 32"),
        ("swin_tiny_patch4_window7_224", None, "at 224 px, stride 32, stage 4 of 4"),
        ("maxvit_pico_rw_256", None, "at 256 px, stride 32"),
    ],
)
def test_a_pyramid_gives_its_last_stage_and_names_it_where_the_stride_does_not(name, asked, ending):
    ours = extractor(f"timm/{name}", size=asked)
    photo = noise(ours.size, ours.size)
    model, pixels = timms_own(name, photo, features_only=True)
    expected = model(pixels)[-1]
    expected = expected.permute(0, 3, 1, 2) if name.startswith("swin") else expected
    scale = expected.std()
    torch.testing.assert_close(ours.maps([photo]).tensors[0] / scale, expected / scale, **CLOSE)
    assert ours.name == f"regions from timm/{name} (random weights) {ending}"
    assert expected.shape[1:] == (ours.backbone.out_channels, ours.cells, ours.cells)


@pytest.mark.parametrize(
    ("name", "settings", "cure"),
    [
        ("timm/vit_tiny_patch16_224", {"stride": 32}, r"features.stride unset.*\[16\]"),
        ("timm/eva02_tiny_patch14_224", {"size": 100}, "size=100.*224.*multiple of 14"),
        ("timm/dla46_c", {"size": 100}, "size=100.*own size, 224"),
        ("torchvision/resnet18", {"stride": 8}, r"\[16, 32\]"),
    ],
)
def test_what_a_backbone_lacks_is_refused(name, settings, cure):
    with pytest.raises(GraphcapError, match=cure):
        extractor(name, **settings)


@pytest.mark.parametrize("family", ["Dinov2", "Siglip", "CLIP", "ViT", "ResNet"])
@torch.no_grad()
def test_a_transformers_model_gives_its_last_hidden_state(family, tmp_path):
    thin = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = thin | {"intermediate_size": 16, "image_size": 64, "patch_size": 16}
    options = {
        "Siglip": {"vision_config": vision, "text_config": thin},
        "CLIP": {"vision_config": vision, "text_config": thin},
        "ResNet": {"embedding_size": 8, "hidden_sizes": [8, 8, 16], "depths": [1] * 3},
    }.get(family, vision)
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**options)
    model = transformers.AutoModel.from_config(config).eval()
    processor = transformers.ViTImageProcessor(size=64, image_mean=[0.1, 0.2, 0.3])
    model.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)

    ours, photo = extractor(str(tmp_path), pretrained=True), noise(64, 64)
    tower = getattr(model, "vision_model", model)
    state = tower(**processor(photo, return_tensors="pt")).last_hidden_state[0]
    expected = state.flatten(1) if family == "ResNet" else state[-16:].T
    torch.testing.assert_close(ours.maps([photo]).tensors[0][0].flatten(1), expected, **CLOSE)
    assert (ours.size, ours.stride) == (64, 16)
    assert extractor(str(tmp_path), pretrained=True, size=96).maps([photo])[0][0].size(2) == 6


def test_a_default_and_its_value_share_one_backbone():
    builder, name = GraphBuilder(Recipe(), CPU), {"backbone": "test_resnet", "pretrained": False}
    spelled = builder.extractor(FeatureConfig(**name, size=448, stride=32))
    assert builder.extractor(FeatureConfig(**name)) is spelled


def detector_config(backbone, **more):
    small = {"pretrained": False, "size": 64, "channels": 8, "hidden": 8, "proposals": 4}
    return {"backbone": f"timm/{backbone}"} | small | more


def test_a_detector_run_keeps_the_stage_that_it_was_trained_on(photo_store, tmp_path):
    model = detector_config("dla46_c", stride=16)
    train = {"max_steps": 1, "batch_size": 1, "val_images": 1}
    graphcap.train(photo_store, tmp_path, "faster-rcnn", overrides={"model": model, "train": train})
    assert DetectionRun.load(tmp_path, "cpu").model.spec.stride == 16

    format_1 = DetectionConfig.resolve({"model": model})  # It records no stage.
    run = DetectionRun(format_1, RunManifest(task="detection"), Labels(("a",)), folder=tmp_path)
    assert (run.model.spec.stage, run.model.map_note) == (3, ", stride 8")


@pytest.mark.parametrize(
    ("name", "cells"),
    [("eva02_tiny_patch14_224", (3, 5)), ("swin_tiny_patch4_window7_224", (2, 4))],
)
def test_faster_rcnn_pads_photos_for_a_backbone_of_one_size(name, cells):
    config = DetectionConfig.resolve({"model": detector_config(name)})
    model = DetectionRun(config, RunManifest(task="detection"), Labels(("a",))).model.eval()
    assert model.detect([noise(100, 50)]).maps.tensors[0].shape[2:] == cells


def test_a_relation_run_refuses_features_that_it_was_not_trained_on(toy, photo_store, tmp_path):
    settings = {"train.max_steps": 1, "model.hidden": 8, "model.union_channels": 8}
    graphcap.train(photo_store, tmp_path, "motifnet", overrides=settings)
    builder = GraphBuilder(Recipe.resolve({"relations": {"model": str(tmp_path)}}), CPU)
    assert builder.relation_features.size == 64
    builder = GraphBuilder(builder.recipe, CPU)
    builder.relations.manifest.extractor += ", stage 1 of 12"
    with pytest.raises(GraphcapError, match=r"stage 1 of 12.*Prepare its data again"):
        builder.relation_features  # noqa: B018
