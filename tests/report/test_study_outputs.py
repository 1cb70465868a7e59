"""What is made of an ablation: its files, its page of error analysis, and the grid of examples."""

import json
import shutil

import numpy as np
import pytest
from toy import TINY, write

from graphcap import GraphcapError, SceneGraph, SceneGraphDataset, ablate, prepare
from graphcap.captioning.ensemble import Ensemble
from graphcap.commands import grid
from graphcap.commands.titles import chosen_titles
from graphcap.data.store import Store
from graphcap.experiments.analysis import Outputs
from graphcap.report.analysis import evaluation_page

PLAN = {"encoders": "none,gat[heads=2]", "controls": "no-edges", "seeds": 1}
PLAN |= {"overrides": TINY | {"train.max_steps": 25}, "names": ["gat[heads=2]=Ours <b>, k=2"]}
TITLES = ["none", "Ours <b>, k=2", "Ours <b>, k=2 (no-edges)"]


@pytest.fixture(scope="module")
def study(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    ablate(store, folder / "study", per_image=folder / "rows.json", **PLAN)
    return folder / "study"


@pytest.fixture(scope="module")
def rows(study):
    """By system and image."""
    rows = json.loads((study.parent / "rows.json").read_text())
    systems = dict.fromkeys(row["system"] for row in rows)
    return [{row["image_id"]: row for row in rows if row["system"] == name} for name in systems]


@pytest.fixture
def drawn(monkeypatch):
    examples, draw = [], grid.draw_grid
    monkeypatch.setattr(
        grid, "draw_grid", lambda given, **options: examples.extend(given) or draw(given, **options)
    )
    return examples


def test_names_reach_every_table(study):
    assert (
        r"Ours \textless{}b\textgreater{}, k=2 (no-edges) &" in (study / "results.tex").read_text()
    )
    assert "Ours <b>, k=2" in (study / "results.csv").read_text()
    assert r"| Ours \<b\>, k=2 |" in (study / "results.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("names", "message"), [(["gta=A"], "gta"), (["gat"], "no name"), (["gat=none"], "Two systems")]
)
def test_unsound_names_are_refused(names, message):
    with pytest.raises(GraphcapError, match=message):
        chosen_titles(names, ["none", "gat"])


def test_files_for_test_never_replace_those_for_val(store, study, tmp_path):
    shutil.copytree(study, out := tmp_path / "study")
    before = {file: file.read_bytes() for file in out.glob("re*.*")}
    assert ablate(store, out, split="test", **PLAN).page == "report-test.html"
    assert len(before) == 5 and {file: file.read_bytes() for file in before} == before
    assert "test images" in (out / "results-test.tex").read_text()


def test_the_per_image_file_replaces_nothing(store, study, tmp_path):
    with pytest.raises(GraphcapError, match="exists"):
        ablate(store, study, per_image=study.parent / "rows.json", **PLAN)
    with pytest.raises(GraphcapError, match="a part of"):
        ablate(store, tmp_path / "new", per_image=tmp_path / "new" / "results.csv", **PLAN)


def test_the_page_sorts_by_wins_and_losses_and_draws_the_edges(store, study, rows, visit):
    page = visit(study / "report.html")
    gains = {image: row["cider_d"] - rows[0][image]["cider_d"] for image, row in rows[2].items()}
    assert min(gains.values()) < max(gains.values())
    page.select_option("[name=system]", label=TITLES[2])
    for order, sign in (("wins", -1), ("loses", 1)):
        page.select_option("[name=order]", f"where it {order} most against")
        shown = [sign * gains[int(image)] for image in page.locator("h3").all_inner_texts()]
        assert shown == pytest.approx(sorted(sign * gain for gain in gains.values()), abs=0.1)
    first = page.locator("article").first
    image = int(first.locator("h3").inner_text())
    assert rows[2][image]["caption"] in first.inner_text()
    graph = next(one for one in SceneGraphDataset(store) if one.image_id == image)
    predicates = first.locator(".relation").all_text_contents()
    assert sorted(predicates) == sorted(predicate for _, predicate, _ in graph.relations()) != []
    assert first.locator("polygon").count() == graph.num_edges
    page.fill("[name=search]", "no such words")
    assert page.locator("article").count() == 0


def test_the_grid_has_each_systems_caption_of_each_image(store, study, rows, drawn, tmp_path):
    images = grid.grid(store, study, tmp_path / "grid.pdf", count=3)
    assert [example.captions for example in drawn] == [
        [(title, own[image]["caption"]) for title, own in zip(TITLES, rows, strict=True)]
        for image in images
    ]
    assert len(set(images)) == 3 and b"/Type3" not in (tmp_path / "grid.pdf").read_bytes()


def test_the_grid_mixes_runs_and_results_files(store, study, rows, drawn, tmp_path):
    first, second, other, *_ = rows[0]
    entries = [{"image_id": str(image), "caption": f"image {image}"} for image in (first, second)]
    run = study / json.loads((study / "results.json").read_text())["systems"][0]["cells"][0] / "run"
    systems = [write(tmp_path / "theirs.json", entries), run]
    options = {"names": {"run": "Mine"}, "only": "run,theirs"}
    grid.grid(store, systems, tmp_path / "grid.svg", image=[second, first], **options)
    assert [example.captions for example in drawn] == [
        [("Mine", rows[0][image]["caption"]), ("theirs", f"image {image}")]
        for image in (second, first)
    ]
    with pytest.raises(GraphcapError, match=f"theirs has no caption of image {other}"):
        grid.grid(store, systems, tmp_path / "other.svg", image=other)
    with pytest.raises(GraphcapError, match="no image 123456"):
        grid.grid(store, systems, tmp_path / "other.svg", image=123456)


def test_figures_do_without_photos_that_have_moved(toy, run, cli, tmp_path):
    shutil.copytree(toy.photos, photos := tmp_path / "photos")
    options = {"splits": toy.folder / "splits", "overrides": ["features.kind=none"]}
    prepare(data := tmp_path / "data", toy.graphs, toy.captions, images=photos, **options)
    for name, is_there in (("before.svg", True), ("after.svg", False)):
        for command in (("show", data), ("grid", data, run, "--count", 1)):
            status, _, err = cli(*command, "--output", tmp_path / name, "--overwrite")
            assert status == 0 and ("relink" in err) != is_there
            assert ("<image" in (tmp_path / name).read_text()) == is_there
        shutil.rmtree(photos, ignore_errors=True)


def test_one_runs_page_sorts_by_its_own_scores(store, run, visit, tmp_path):
    """The graphs have no boxes, and a plug-in's score is once not a number."""
    rows = [
        {"image_id": n, "caption": "a dog", "references": [], "cider_d": cider, "mine": mine}
        for n, cider, mine in ((1, 50.0, 0.5), (2, 10.0, float("nan")), (3, 90.0, 0.1))
    ]
    graph = SceneGraph.from_text("(dog, on, bed), (dog, is, wet)")
    outputs = Outputs(Store(store), np.arange(3), rows, lambda places: [graph] * len(places))
    result = {"cider_d": 50.0, "split": "val", "notes": ["A note."]}
    (tmp_path / "page.html").write_bytes(evaluation_page(outputs, result, Ensemble.load(run)))
    page = visit(tmp_path / "page.html")
    page.select_option("[name=order]", "where it scores worst")
    assert page.locator("h3").all_inner_texts() == ["2", "1", "3"]
    assert page.locator("td").all_inner_texts() == ["3", "50.0"]
    drawn = page.locator("article").first.locator(".graph text").all_text_contents()
    assert sorted(drawn) == ["bed", "dog", "on", "wet"] and not page.locator(".scene").count()
