import copy
import socket
from unittest.mock import Mock

import huggingface_hub
import pytest
import torch
import torchvision
from PIL import Image
from toy import write_detector

from graphcap import GraphcapError, SceneGraph
from graphcap.vision.backbones import Backbone, freeze_for_inference
from graphcap.vision.config import BackboneConfig, DetectorConfig, FeatureConfig
from graphcap.vision.detection import Detections
from graphcap.vision.features import Extractor
from graphcap.vision.hugging_face import HuggingFaceDetector
from graphcap.vision.pooling import region_features, roi_align
from graphcap.vision.stacks import Stacks

CPU = torch.device("cpu")


def test_pooling_equals_torchvisions_roi_align(either_pace):
    torch.manual_seed(0)
    maps, corners = torch.randn(3, 4, 5, 9), torch.rand(20, 2, 2).sort(1).values.flatten(1)
    boxes = torch.cat([corners, torch.tensor([[0.0, 0, 1, 1]])])
    photo = torch.tensor([0] * 8 + [2] * 13)
    cells = (boxes * torch.tensor([9, 5, 9, 5])).split([8, 0, 13])
    expected = torchvision.ops.roi_align(maps, list(cells), 7, 1, 2, aligned=True)
    torch.testing.assert_close(roi_align(maps, boxes, photo), expected)
    torch.testing.assert_close(region_features(maps, boxes, photo), expected.mean((2, 3)))


@pytest.mark.parametrize(
    ("name", "stride", "channels"),
    [
        ("timm/vgg19.tv_in1k", 16, 512),
        ("timm/resnet101.a1_in1k", 32, 2048),
        ("torchvision/vgg16", 16, 512),
        ("torchvision/resnet101", 16, 1024),
    ],
)
def test_the_papers_backbones_give_their_maps(name, stride, channels):
    with torch.device("meta"):
        backbone = Backbone(BackboneConfig(backbone=name, stride=stride, pretrained=False))
        found = backbone(torch.empty(1, 3, 224, 224))
    assert found.shape == (1, backbone.out_channels, 224 // stride, 224 // stride)
    assert backbone.out_channels == channels


@pytest.mark.parametrize(
    "name", ["timm/resnet10t", "torchvision/resnet18", "timm/test_efficientnet"]
)
@torch.no_grad()
def test_folding_batch_norms_changes_nothing(name):
    backbone = Backbone(BackboneConfig(backbone=name, pretrained=False))
    pixels = torch.randn(4, 3, 64, 64)
    backbone(3 * pixels + 1)  # Moves the running statistics.
    for module in backbone.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.uniform_(0.5, 1.5)
    folded = copy.deepcopy(backbone)
    freeze_for_inference(folded, torch.float)
    assert "resnet" not in name or len(folded.state_dict()) < len(backbone.state_dict()) / 2
    torch.testing.assert_close(folded(pixels), backbone.eval()(pixels), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", ["Detr", "ConditionalDetr"])  # A softmax, and sigmoids.
def test_detections_are_transformers_own_and_ignore_the_other_photos(
    kind, toy, tmp_path, either_pace
):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    folder, photo = write_detector(tmp_path, kind), Image.open(toy.photo())
    processor = AutoImageProcessor.from_pretrained(folder)
    model = AutoModelForObjectDetection.from_pretrained(folder)
    outputs = model(**processor(photo, do_resize=False, return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(outputs, 0.0, [(1, 1)])

    ours = HuggingFaceDetector(DetectorConfig(model=str(folder), size=64, precision="fp32"), CPU)
    alone = ours.detect([photo])
    together = ours.detect([photo.rotate(180), Image.new("RGB", (30, 90)), photo])
    for found in (alone.graph[0], together.graph[2]):
        assert found.label.equal(theirs["labels"][:5])
        expected = theirs["scores"][:5], theirs["boxes"][:5].clamp(0, 1)
        torch.testing.assert_close((found.score, found.box), expected, atol=1e-4, rtol=0)
    assert alone.maps.tensors[0].shape == (1, 16, 2, 3)


def test_a_model_that_cannot_be_had_names_the_way_out(tmp_path):
    with pytest.raises(GraphcapError, match="--detector FOLDER"):
        HuggingFaceDetector(DetectorConfig(model=str(tmp_path)), CPU)


@pytest.mark.parametrize(
    ("load", "cure"),
    [
        (lambda: HuggingFaceDetector(DetectorConfig(), CPU), "detr-resnet-50.*--detector FOLDER"),
        (lambda: Backbone(BackboneConfig()), "resnet50.a1_in1k.*features.backbone=FOLDER"),
    ],
)
def test_without_a_network_the_first_run_gives_up_at_once(load, cure, tmp_path, monkeypatch):
    refusal = Mock(side_effect=ConnectionError("no network"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(socket, "getaddrinfo", refusal)
    huggingface_hub.close_session()
    with pytest.raises(GraphcapError, match=cure):
        load()
    assert refusal.call_count < 5  # The hub's own client tries six times for each file.


def test_a_given_box_takes_the_label_of_the_detection_on_it():
    boxes = torch.tensor([[0, 0, 0.5, 0.5], [0.4, 0.4, 1, 1]])
    found = SceneGraph.from_names(["cat", "dog"], boxes=boxes, score=torch.tensor([0.9, 0.3]))
    detections = Detections(SceneGraph.collate([found, found.subgraph(found.score < 0.5)]), None)
    given = SceneGraph.collate([found.replace(box=boxes.flip(0))] * 2)
    assert detections.classify(given).object_names() == ["dog", "cat", "dog", "dog"]
    assert [g.object_names() for g in detections.best(0.5, 9).to_data_list()] == [["cat"], []]
    assert detections.best(0, 1).object_names() == ["cat", "dog"]


def test_grid_cells_carry_their_own_features():
    config = FeatureConfig(kind="grid", backbone="detector", size=64)
    maps = Stacks([torch.tensor([[[[1.0, 2], [3, 4]]]]), torch.zeros(1, 1, 4, 6)], [[1], [0]])
    graph = Extractor(config, CPU).grid(maps)[1]
    assert graph.features.flatten().tolist() == [1, 2, 3, 4]
    assert graph.box[1].tolist() == [0.5, 0, 1, 0.5]
