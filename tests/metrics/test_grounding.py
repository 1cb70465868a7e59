import pytest

from graphcap.metrics.grounding import ObjectFinder, distinct_share, grounding
from graphcap.text.tokenizer import get_tokenizer

LABELS = ["person", "dog", "hot dog", "bus", "elephant", "orange", "cat", "dining table"]


@pytest.mark.parametrize(
    ("caption", "names"),
    [
        ("two women eat hot dogs at a table", ["woman", "hot dog", "table"]),
        ("a baby elephant near buses and people", ["elephant", "bus", "person"]),
        ("an orange cat with an orange", ["cat", "orange"]),
        ("a sofa in a room", []),
    ],
)
def test_mentions(caption, names):
    assert ObjectFinder(LABELS).mentions(caption.split()) == names


def test_scores():
    captions = ["A man with a dog and a cat.", "A bus.", ""]
    scores, invented = grounding(captions, [["person", "dog"], ["bus", "person"], ["cat"]], LABELS)
    assert invented == [["cat"], [], []]
    assert scores == pytest.approx({"chair_i": 25, "chair_s": 100 / 3, "object_recall": 60})
    assert distinct_share(["a", "a", "b", "c"]) == 75


def test_the_words_of_attributes_and_predicates_are_no_invented_objects():
    labels, caption = (
        ["dog", "white", "front", "building", "wall"],
        "white dog building a front wall",
    )
    assert grounding([caption], [["dog"]], labels).invented == [
        ["white", "building", "front", "wall"]
    ]
    found = grounding(
        [caption], [["dog"]], labels, descriptions=[["white", "build", "in front of"]]
    )
    assert found.invented == [["wall"]] and found.scores["chair_i"] == 50
    found = grounding(["a young boy"], [["boy"]], ["boy", "young boy"], descriptions=[["young"]])
    assert found.invented == [[]] and found.scores["object_recall"] == 100


@pytest.mark.parametrize(("name", "recall"), [("unicode", 0), ("latin", 100)])
def test_labels_are_read_with_the_captions_tokenizer(name, recall):
    scores, _ = grounding(["ein bar"], [["bär"]], ["bär"], tokenizer=get_tokenizer(name))
    assert scores["object_recall"] == recall
