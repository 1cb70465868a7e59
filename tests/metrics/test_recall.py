import numpy as np
import pytest

from graphcap.metrics.precision import mean_average_precision
from graphcap.metrics.recall import GoldGraph, PredictedGraph, match_triplets, recall_scores

BOXES = np.array([[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9]], dtype=float)
LABELS = np.array([1, 2, 3])


def recall_of(triplets, pairs, predicates, boxes=BOXES, labels=LABELS, scores=None):
    scores = np.ones(len(boxes)) if scores is None else scores
    predicted = PredictedGraph(boxes, labels, scores, np.array(pairs), np.array(predicates))
    unrelated = np.zeros((0, 3), int)  # Such an image counts for nothing.
    golds = [GoldGraph(BOXES, LABELS, np.array(rows)) for rows in (triplets, unrelated)]
    return recall_scores([match_triplets(gold, predicted) for gold in golds], predicates=2)


def test_the_constraint_allows_a_pair_one_predicate_and_repeats_count_each():
    scores = recall_of([[0, 1, 0], [0, 1, 0], [0, 1, 1]], [[0, 1]], [[0.6, 0.3]])
    assert scores["recall_20"] == pytest.approx(200 / 3)
    assert scores["mean_recall_20"] == 50
    assert scores["unconstrained_recall_20"] == scores["unconstrained_mean_recall_20"] == 100


@pytest.mark.parametrize(("second", "expected"), [(0.3, 100), (0.1, 0)])
def test_without_the_constraint_a_second_predicate_competes_for_the_places(second, expected):
    pairs, predicates = [[0, 1]] + [[1, 2]] * 60, [[0.6, second]] + [[0.2, 0.15]] * 60
    scores = recall_of([[0, 1, 1]], pairs, predicates)
    assert scores["unconstrained_recall_20"] == scores["unconstrained_recall_100"] == expected
    assert scores["recall_100"] == 0


def test_an_absent_predicate_scores_zero_in_the_mean():
    assert recall_of([[0, 1, 0]], [[0, 1]], [[0.6, 0.3]])["mean_recall_50"] == 50


@pytest.mark.parametrize(
    ("bottom", "label", "expected"), [(4, 1, 100), (3.9, 1, 0), (9, 2, 0)], ids=str
)
def test_a_match_needs_the_label_and_half_the_box(bottom, label, expected):
    boxes = np.array([[0, 0, 9, bottom], BOXES[1]])
    scores = recall_of([[0, 1, 0]], [[0, 1]], [[0.9, 0]], boxes, np.array([label, 2]))
    assert scores["recall_100"] == expected


def test_object_scores_count_in_the_ranking():
    pairs, predicates = [[0, 1]] + [[1, 2]] * 20, [[0.9, 0]] + [[0.5, 0]] * 20
    scores = recall_of([[0, 1, 0]], pairs, predicates, scores=np.array([0.1, 1, 1]))
    assert (scores["recall_20"], scores["recall_50"]) == (0, 100)


def test_average_precision_counts_a_second_hit_as_wrong():
    found = ["cat"] * 3, BOXES[[0, 0, 1]], np.array([0.9, 0.8, 0.7])
    image = ["cat", "cat", "dog"], BOXES, *found
    assert mean_average_precision([image]) == pytest.approx(100 * (1 + 2 / 3) / 2 / 2)


def test_a_detection_claims_only_the_box_that_it_overlaps_most(capsys):
    gold = np.array([[0, 0, 10, 10], [0, 0, 10, 12]], float)
    image = ["cat"] * 2, gold, ["cat"] * 2, gold[[0, 0]], np.array([0.9, 0.8])
    assert mean_average_precision([image]) == 50 and not capsys.readouterr().out
