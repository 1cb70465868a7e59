import json
import shutil
import tomllib

import pytest
from toy import TINY, write

from graphcap import GraphcapError, evaluate, prepare, score, train
from graphcap.experiments.tuning import fuse, tune
from graphcap.runs.export import export

FAST = "bleu,rouge,cider"


def config_of(run):
    return tomllib.loads((run / "config.toml").read_text())


def changed_graphs(toy, path, change):
    document = json.loads(toy.graphs.read_text())
    change(document)
    return write(path, document)


def test_label_order_does_not_matter(toy, store, run, tmp_path):
    def reverse(document):
        for key in ("images", "annotations", "rel_annotations"):
            document[key].reverse()

    prepare(tmp_path / "data", changed_graphs(toy, tmp_path / "g.json", reverse), toy.captions)
    written = []
    for data in (store, tmp_path / "data"):
        evaluate(run, data, metrics=FAST, output=tmp_path / "captions.json", overwrite=True)
        written.append(
            {
                r["image_id"]: r["caption"]
                for r in json.loads((tmp_path / "captions.json").read_text())
            }
        )
    assert written[0] == written[1]


def test_its_output_scores_the_same_and_few_images_use_training_frequencies(toy, store, tmp_path):
    train(store, tmp_path / "run", overrides=TINY | {"train.max_steps": 30})
    result = evaluate(tmp_path / "run", store, metrics=FAST, output=tmp_path / "captions.json")
    assert 10 < result["bleu_4"] < 90  # Perfect captions would hide a caption gone astray.
    assert result["document_frequencies"] == "the training split (48 images)"
    assert (
        score(tmp_path / "captions.json", toy.captions, metrics=FAST)["bleu_4"] == result["bleu_4"]
    )


@pytest.mark.parametrize("renamed", [1, 3])
def test_unknown_labels_are_counted_and_most_unknown_is_an_error(renamed, toy, store, tmp_path):
    train(store, run := tmp_path / "run", overrides=TINY | {"nodes.labels": "index"})

    def rename(document):
        for category in document["categories"][:renamed]:
            category["name"] += " statue"

    prepare(tmp_path / "data", changed_graphs(toy, tmp_path / "g.json", rename), toy.captions)
    if renamed == 1:
        assert "person statue" in " ".join(evaluate(run, tmp_path / "data", metrics=FAST)["notes"])
    else:
        with pytest.raises(GraphcapError, match=r"objects\.aliases"):
            evaluate(run, tmp_path / "data", metrics=FAST)


def test_a_relation_model_that_saw_the_test_images_is_shown_with_the_scores(
    toy, store, run, tmp_path
):
    (tmp_path / "train.txt").write_text("\n".join(map(str, range(1, 60))))
    prepare(tmp_path / "leaky", toy.graphs, splits=tmp_path)
    train(tmp_path / "leaky", tmp_path / "relations", "frequency")
    prepare(tmp_path / "predicted", store, relations=tmp_path / "relations")
    result = evaluate(run, tmp_path / "predicted", metrics=FAST)
    assert result["training_overlap"] == {"model": 0, "relation_model": 3}
    assert "The relation model was trained on 3 of these 8 images." in result["notes"]


def test_a_run_trained_on_predicted_graphs_is_scored_on_gold_ones(store, tmp_path):
    train(store, tmp_path / "relations", "frequency")
    prepare(
        tmp_path / "predicted",
        store,
        relations=tmp_path / "relations",
        overrides=["relations.threshold=0"],
    )
    train(tmp_path / "predicted", tmp_path / "run", "g-lstm-att", overrides=TINY)
    assert evaluate(tmp_path / "run", store, metrics=FAST)["training_overlap"] == {"model": 0}


@pytest.fixture
def noisy(toy, tmp_path):
    """Detections: the true objects at 0.6, and a false one at 0.3. Image 57 has only the false."""

    def add_noise(document):
        for item in document["annotations"]:
            item["score"] = 0.2 if item["image_id"] == 57 else 0.6
        for image in range(1, 65):
            for copy in range(4):
                ghost = {
                    "id": 1000 * (copy + 1) + image,
                    "image_id": image,
                    "category_id": image % 4,
                }
                document["annotations"].append(ghost | {"bbox": [0, 0, 30, 20], "score": 0.3})

    prepare(tmp_path / "noisy", changed_graphs(toy, tmp_path / "g.json", add_noise), toy.captions)
    return tmp_path / "noisy"


def test_the_confidence_threshold_is_picked_on_val_and_saved(run, noisy, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    assert not tune(copy, noisy, values=[0.8, 0.5])["saved"]  # 0.5 ties with the run's own 0.4.
    config = copy / "config.toml"
    config.write_text(config.read_text().replace("min_score = 0.4", "min_score = 0.8"))
    result = tune(copy, noisy, values=[0.5])
    assert result["best"] == config_of(copy)["pruning"]["min_score"] == 0.5
    assert result["scores"][0.8] == 0


def test_every_image_is_scored_unless_asked_otherwise(run, noisy):
    whole, part = (evaluate(run, noisy, metrics=FAST, min_objects=n) for n in (0, 2))
    assert (whole["images"], part["images"], part["left_out"]) == (8, 7, 1)
    assert "with an empty caption: 1." in " ".join(whole["notes"])


def test_fusion_favours_the_better_run_even_over_different_stores(
    store, photo_store, run, tmp_path
):
    train(photo_store, tmp_path / "weak", "up-down", overrides=TINY)
    result = fuse([run, tmp_path / "weak"], [store, photo_store], tmp_path / "fused", values=[0, 1])
    shutil.rmtree(tmp_path / "weak")
    assert result["weights"] == config_of(tmp_path / "fused")["weights"] == [1, 0]
    fused = evaluate(tmp_path / "fused", [store, photo_store], metrics=FAST)
    assert fused["cider_d"] == evaluate(run, store, metrics=FAST)["cider_d"]
    assert tune(tmp_path / "fused", photo_store, values=[0.0, 0.9])["best"] == 1


def test_runs_with_different_words_cannot_be_fused(toy, store, run, tmp_path):
    document = json.loads(toy.captions.read_text())
    document["annotations"][0]["caption"] = "a zeppelin"
    prepare(tmp_path / "data", toy.graphs, write(tmp_path / "c.json", document))
    train(tmp_path / "data", tmp_path / "other", overrides=TINY)
    with pytest.raises(GraphcapError, match="different vocabularies"):
        fuse([run, tmp_path / "other"], store, tmp_path / "fused")


def test_an_export_is_smaller_and_scores_the_same(store, run, tmp_path):
    size = export(run, tmp_path / "small")
    assert size < (run / "model.safetensors").stat().st_size
    assert evaluate(tmp_path / "small", store, metrics=FAST) == evaluate(run, store, metrics=FAST)
