"""The pages in a real browser, with labels, captions and file names that hold HTML."""

import json

import pytest
from toy import TINY, write

from graphcap import GraphcapError, Pipeline, SceneGraph, ablate, draw_attention, prepare, train
from graphcap.captioning.explanation import explain

HTML = '</script><img src=x onerror="window.hacked=1"><b>$\\frac$'


@pytest.fixture(scope="module")
def hostile(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    graphs, captions = (json.loads(path.read_text()) for path in (toy.graphs, toy.captions))
    for item in graphs["categories"] + graphs["rel_categories"]:
        item["name"] += HTML
    for item in captions["annotations"][::3]:
        item["caption"] += HTML
    files = write(folder / "g.json", graphs), write(folder / "c.json", captions)
    prepare(
        folder / "data",
        *files,
        splits=toy.folder / "splits",
        images=toy.photos,
        overrides=["features.kind=none"],
    )
    train(folder / "data", folder / "run", overrides=TINY | {"train.max_steps": 20})
    return folder


def assert_text_stayed_text(page):
    assert page.evaluate("window.hacked") is None
    assert page.locator("img[src=x], article b").count() == 0
    assert HTML in page.locator(".node").first.inner_text()
    assert "</script><img" in " ".join(page.locator(".graph text").all_text_contents())


def test_the_ablation_page(hostile, visit, tmp_path):
    plan = {"encoders": "none", "vary": ["decoder.name=top-down,transformer,lstm"], "seeds": 2}
    ablate(hostile / "data", tmp_path, overrides=TINY | {"view": "edge-as-node"}, **plan)
    page = visit(tmp_path / "report.html")
    article = page.locator("article").first
    assert (page.locator("article img").count(), page.locator("polyline").count()) == (8, 12)
    assert HTML in article.locator("dd.quiet").inner_text()
    assert article.locator("dd.score").count() == 3
    assert article.locator(".word[data-system='2']").count() == 0  # It has no attention.
    for system in (0, 1):
        page.mouse.move(0, 0)
        assert page.locator(".attended").count() == 0
        article.locator(f".word[data-system='{system}']").first.hover()
        boxes = article.locator(".box.attended").count()
        assert boxes == article.locator(".node.attended").count() > 0
    assert_text_stayed_text(page)


def test_a_word_lights_the_box_that_it_attended_to_most(hostile, visit, cli, tmp_path):
    options = "--model", hostile / "run", "--report", tmp_path / "page.html"
    assert cli("caption", hostile / "g.json", *options)[0] == 0
    pipeline = Pipeline(hostile / "run")
    account = explain(pipeline.model, pipeline.caption(hostile / "g.json")[0].inputs)
    weights = account["weights"][1]
    node = account["nodes"][weights.index(max(weights))]

    page = visit(tmp_path / "page.html")
    page.locator(".word").nth(1).hover()
    box = page.locator(".box.attended", has_text=node["label"]).bounding_box()
    scene = page.locator(".scene").first.bounding_box()
    place = (box["x"] - scene["x"]) / scene["width"], box["height"] / scene["height"]
    assert place == pytest.approx((node["box"][0], node["box"][3] - node["box"][1]), abs=0.01)
    assert sum(weights) == pytest.approx(1, abs=0.01)
    assert_text_stayed_text(page)


def test_show_draws_a_stored_graph_with_its_labels_as_text(hostile, cli, tmp_path):
    assert cli("show", hostile / "data", "--image", 3, "--output", tmp_path / "picture.svg")[0] == 0
    picture = (tmp_path / "picture.svg").read_text()
    assert "<image" in picture and "</script>" not in picture
    status, _, err = cli("show", hostile / "data", "--image", 99, "--output", tmp_path / "a.png")
    assert status == 2 and "no image 99" in err


@pytest.mark.parametrize("threshold", [0, 1])
def test_show_and_report_take_a_photo(threshold, toy, run, store, detector, cli, tmp_path):
    train(store, tmp_path / "relations", "frequency")
    options = "--model", run, "--detector", detector, "--relations", tmp_path / "relations"
    options += "--set", "detector.size=64", "--set", f"pruning.min_score={threshold}"
    assert cli("show", toy.photo(), *options, "--output", tmp_path / "picture.png")[0] == 0
    assert cli("caption", toy.photo(), *options, "--report", tmp_path / "page.html")[0] == 0
    assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
    assert "data:image/jpeg" in (tmp_path / "page.html").read_text()


def test_attention_is_drawn_for_a_graph_and_refused_for_an_empty_one(run):
    pipeline = Pipeline(run)
    result = pipeline(SceneGraph.from_names(["dog", "cup"], [(0, "on", 1)]))
    axes = draw_attention(pipeline, result).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == result.caption.split()
    assert axes.images[0].get_array().sum(0).tolist() == pytest.approx(
        [1] * len(result.caption.split()), abs=0.01
    )
    with pytest.raises(GraphcapError, match="no attention"):
        draw_attention(pipeline, pipeline(SceneGraph()))
