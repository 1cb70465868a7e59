import copy

import pytest
import torch
import torchvision
from PIL import Image

from graphcap import GraphcapError, SceneGraph
from graphcap.vision.backbones import Backbone, freeze_for_inference
from graphcap.vision.config import BackboneConfig, DetectorConfig, FeatureConfig
from graphcap.vision.detection import Detection
from graphcap.vision.features import Extractor
from graphcap.vision.hugging_face import HuggingFaceDetector
from graphcap.vision.pooling import region_features, roi_align

CPU = torch.device("cpu")


def test_pooling_equals_torchvisions_roi_align():
    torch.manual_seed(0)
    feature_map, corners = torch.randn(3, 5, 9), torch.rand(20, 2, 2).sort(1).values.flatten(1)
    boxes = torch.cat([corners, torch.tensor([[0.0, 0, 1, 1]])])
    cells = [boxes * torch.tensor([9, 5, 9, 5])]
    expected = torchvision.ops.roi_align(feature_map[None], cells, 7, 1, 2, aligned=True)
    torch.testing.assert_close(roi_align(feature_map, boxes), expected)
    torch.testing.assert_close(region_features(feature_map, boxes), expected.mean((2, 3)))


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


def test_detections_are_transformers_own_and_ignore_the_other_photos(toy, detector):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    ours = HuggingFaceDetector(DetectorConfig(model=str(detector), size=64, precision="fp32"), CPU)
    photo = Image.open(toy.photo())
    (alone,) = ours.detect([photo])
    together = ours.detect([Image.new("RGB", (30, 90)), photo, photo.rotate(180)])[1]
    inputs = AutoImageProcessor.from_pretrained(detector)(
        photo, do_resize=False, return_tensors="pt"
    )
    outputs = AutoModelForObjectDetection.from_pretrained(detector)(**inputs)
    expected = outputs.logits[0].softmax(-1)[:, :-1].amax(-1)
    for found in (alone, together):
        torch.testing.assert_close(found.graph.score, expected, atol=1e-4, rtol=0)
    assert alone.feature_map.shape == (16, 2, 3)


def test_a_model_that_cannot_be_had_names_the_way_out(tmp_path):
    with pytest.raises(GraphcapError, match="--detector FOLDER"):
        HuggingFaceDetector(DetectorConfig(model=str(tmp_path)), CPU)


def test_a_given_box_takes_the_label_of_the_detection_on_it():
    boxes = torch.tensor([[0, 0, 0.5, 0.5], [0.4, 0.4, 1, 1]])
    found = SceneGraph.from_names(["cat", "dog"], boxes=boxes, score=torch.tensor([0.9, 0.3]))
    assert Detection(found, None).classify(boxes.flip(0)).object_names() == ["dog", "cat"]
    assert Detection(found, None).best(0.5, 10).object_names() == ["cat"]


def test_grid_cells_carry_their_own_features():
    config = FeatureConfig(kind="grid", backbone="detector", size=64)
    graph = Extractor(config, CPU).nodes(SceneGraph(), torch.tensor([[[1.0, 2], [3, 4]]]))
    assert graph.features.flatten().tolist() == [1, 2, 3, 4]
    assert graph.box[1].tolist() == [0.5, 0, 1, 0.5]
