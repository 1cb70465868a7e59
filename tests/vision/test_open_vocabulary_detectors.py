import pytest
import torch
import transformers
from PIL import Image
from tiny_towers import write_owl
from torchvision.ops import box_convert
from toy import LABELS, TINY

from graphcap import GraphcapError, Pipeline, prepare, train
from graphcap.detection.run import load_detector
from graphcap.vision.config import DetectorConfig

ANY_SCORE = {"pruning.min_score": 0, "detector.min_score": 0}


@pytest.fixture(scope="module")
def owl(tmp_path_factory):
    return write_owl(tmp_path_factory.mktemp("owl"))


@pytest.fixture(scope="module")
def boxes_run(store, tmp_path_factory):
    train(
        store, out := tmp_path_factory.mktemp("run") / "run", overrides=TINY | {"view": "spatial"}
    )
    return out


@pytest.mark.parametrize("kind", ["OwlViT", "Owlv2"])
def test_detections_are_the_librarys_best(kind, toy, tmp_path):
    folder, photo = write_owl(tmp_path, kind), Image.open(toy.photo()).resize((32, 32))
    config = DetectorConfig(model=folder, prompts="dog, red kite", precision="fp32")
    found = load_detector(config, torch.device("cpu")).detect([photo, photo]).graph[1]

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(["a photo of a dog", "a photo of a red kite"], padding=True)
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(photo, return_tensors="pt")
    model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder)
    outputs = model(torch.tensor(tokens["input_ids"]), pixels["pixel_values"])
    logit, label = outputs.logits[0].max(1)
    boxes = box_convert(outputs.pred_boxes[0], "cxcywh", "xyxy").clamp(0, 1)
    distance, place = torch.cdist(found.box, boxes, p=1).min(1)
    assert distance.max() < 1e-3 and found.label.equal(label[place])
    assert place[0] == logit.argmax() and (logit[place].diff() <= 1e-4).all()


def test_prompts_are_the_users_words_or_else_the_runs_labels(owl, boxes_run, toy, cli):
    graph = Pipeline(boxes_run, owl, overrides=ANY_SCORE)(toy.photo()).graph
    assert graph.num_nodes and set(graph.names.objects) == set(LABELS)
    options = "--model", boxes_run, "--detector", owl, "--set", "pruning.min_score=0"
    status, out, _ = cli("detect", toy.photo(), *options, "--prompts", " Red  Kite,")
    assert status == 0 and "red kite" in out


def test_a_store_and_its_run_remember_the_prompts(owl, detector, toy, tmp_path):
    inputs = {"captions": toy.captions, "images": toy.photos, "detector": owl}
    inputs["overrides"] = {"features.kind": "none", "detector.max_objects": 2}
    with pytest.raises(GraphcapError, match="what to look for"):
        prepare(tmp_path / "data", **inputs)
    prepare(tmp_path / "data", prompts=["kite"], **inputs)
    train(tmp_path / "data", tmp_path / "run", overrides=TINY)
    assert set(Pipeline(tmp_path / "run")(toy.photo()).graph.object_names()) == {"kite"}
    assert Pipeline(tmp_path / "run", detector, overrides={"detector.size": 64})(toy.photo())


def test_prompts_without_such_a_detector_are_refused(boxes_run, detector, toy, tmp_path):
    with pytest.raises(GraphcapError, match="takes no prompts"):
        Pipeline(boxes_run, detector, prompts=["kite"])(toy.photo())
    with pytest.raises(GraphcapError, match=r"detector\.prompts"):
        Pipeline(boxes_run, prompts=" , ")
    with pytest.raises(GraphcapError, match="need a detector"):
        prepare(tmp_path / "data", toy.graphs, prompts=["kite"])
