import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphcap import Pipeline, SceneGraph
from graphcap.preparation.config import PrepareConfig
from graphcap.preparation.steps import steps_to_run
from graphcap.runs.recipe import Recipe
from graphcap.samples import sample_photo
from graphcap.vision.detection import Detections

WHOLE = [0.2, 0.1, 0.6, 0.9]


def detections(*photos):
    graphs = [
        SceneGraph.from_names(
            [name for name, _, _ in objects],
            boxes=torch.tensor([box for _, box, _ in objects]).reshape(-1, 4),
            score=torch.tensor([score for _, _, score in objects]),
        )
        for objects in photos
    ]
    return Detections(SceneGraph.collate(graphs), None)


def kept(*photos, min_score=0.0, most=99):
    graph = detections(*photos).best(min_score, most, drop_duplicates=True)
    return [[round(score, 3) for score in own.score.tolist()] for own in graph.unbatch()]


@pytest.mark.parametrize(
    ("name", "box", "score", "stays"),
    [
        pytest.param("a", [0.21, 0.1, 0.6, 0.85], 0.98, False, id="the same box"),
        pytest.param("a", [0.2, 0.5, 0.5, 0.9], 0.85, False, id="a part"),
        pytest.param("a", [0.2, 0.1, 1.0, 0.9], 0.85, False, id="a box around it and more"),
        pytest.param("b", [0.2, 0.1, 0.6, 0.88], 0.85, False, id="another label"),
        pytest.param("b", [0.2, 0.1, 0.6, 0.88], 0.98, True, id="two sure labels"),
        pytest.param("b", [0.2, 0.5, 0.5, 0.9], 0.85, True, id="a thing that it holds"),
        pytest.param("a", [0.28, 0.4, 0.52, 0.9], 0.85, True, id="a child before an adult"),
        pytest.param("a", [0.2, 0.5, 0.5, 0.9], 0.98, True, id="a sure child at its side"),
        pytest.param("a", [0.2, 0.8, 0.3, 0.9], 0.85, True, id="a small one in its corner"),
        pytest.param("a", [0.32, 0.1, 0.72, 0.9], 0.85, True, id="the next of a herd"),
    ],
)
def test_a_second_detection_stays_only_if_it_is_another_object(name, box, score, stays):
    assert kept([(name, box, score), ("a", WHOLE, 0.99)]) == [[0.99, score][: 1 + stays]]


def test_a_duplicate_removes_nothing_and_takes_no_place():
    row = [("a", [x, 0, x + 0.4, 1], 0.9 - x) for x in (0, 0.06, 0.12)]
    assert kept(row, [], row[1:], most=2) == [[0.9, 0.78], [], [0.84]]
    assert detections(row).best(0, 99).num_nodes == 3


corner, side = st.sampled_from([0, 0.05, 0.2]), st.sampled_from([0.4, 0.5, 0.8])
box = st.builds(lambda x, y, w, h: [x, y, x + w, y + h], corner, corner, side, side)
photo = st.lists(st.tuples(st.sampled_from("ab"), box, st.sampled_from([0.3, 0.6, 0.99])))


@given(st.lists(photo, min_size=1, max_size=3))
def test_neither_other_photos_nor_the_threshold_change_what_is_a_duplicate(photos):
    alone = [[score for score in kept(photo)[0] if score > 0.5] for photo in photos]
    assert kept(*photos, min_score=0.5) == alone


@pytest.mark.parametrize(
    ("settings", "drops"),
    [
        ({}, False),
        ({"detector.min_score": 0.5}, True),
        ({"detector.min_score": 0.5, "detector.drop_duplicates": False}, False),
        ({"detector.drop_duplicates": True}, True),
    ],
)
def test_a_store_of_detections_records_whether_it_has_duplicates(settings, drops):
    has = {"has_photos": True, "has_objects": False, "has_boxes": False, "has_features": False}
    steps = steps_to_run(PrepareConfig.resolve({}, settings), None, **has)
    later = Recipe.resolve(steps.model_dump(exclude_none=True)).followed_by(Recipe())
    assert steps.drops_duplicates == later.drops_duplicates == drops


def test_a_format_1_run_on_detected_objects_keeps_its_duplicates():
    assert not Recipe.resolve({"detected": True, "detector": {"min_score": 0.5}}).drops_duplicates


def test_the_coffee_has_one_spoon(detr):
    pipeline = Pipeline(overrides=["detector.size=576"], device="cpu", concepts="none")
    (result,) = pipeline.detect(sample_photo("coffee"))
    assert result.graph.object_names() == ["cup", "dining table", "spoon"]
