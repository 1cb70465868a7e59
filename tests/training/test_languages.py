"""Training and scoring on captions that are not English."""

import json
import shutil

import pytest
from toy import TINY, write

from graphcap import GraphcapError, evaluate, prepare, score, train
from graphcap.runs.export import export
from graphcap.runs.migrations import read_config

CHINESE = "两只（黑色）的狗在公园里绿色的草地上追着一个红色的球跑。"
UNTRAINED = TINY | {"train.max_steps": 0}


@pytest.fixture
def recaptioned(toy, tmp_path):
    """The toy store and its captions file, with each caption changed."""

    def make(change):
        document = json.loads(toy.captions.read_text())
        for number, annotation in enumerate(document["annotations"]):
            annotation["caption"] = change(annotation["caption"], number)
        captions = write(tmp_path / "captions.json", document)
        prepare(tmp_path / "store", toy.graphs, captions)
        return tmp_path / "store", captions

    return make


def test_the_defaults_give_whole_chinese_captions(recaptioned, tmp_path):
    store, _ = recaptioned(lambda *_: CHINESE)
    settings = {"train.epochs": 40, "train.max_steps": 120, "train.validate_every": 1000}
    train(store, tmp_path / "run", overrides=TINY | settings)
    evaluate(tmp_path / "run", store, metrics="bleu", output=tmp_path / "out.json")
    written = {row["caption"] for row in json.loads((tmp_path / "out.json").read_bytes())}
    assert written == {"两只(黑色)的狗在公园里绿色的草地上追着一个红色的球跑"}


def test_a_fused_run_takes_its_members_limit_and_resumes(recaptioned, tmp_path):
    store, _ = recaptioned(lambda *_: CHINESE)
    fusion = {"task": "late-fusion", "members": ["default"] * 2, "weights": [0.5, 0.5]}
    train(store, tmp_path / "run", fusion, overrides=UNTRAINED)
    assert read_config(tmp_path / "run")["search"]["max_words"] == 27
    assert train(store, tmp_path / "run", resume=True)["steps"] == 0


def test_a_given_limit_is_kept_with_a_warning(recaptioned, tmp_path, caplog):
    store, _ = recaptioned(lambda *_: CHINESE)
    train(store, tmp_path / "run", overrides=UNTRAINED | {"text.max_words": 20})
    assert read_config(tmp_path / "run")["text"]["max_words"] == 20
    assert "--set text.max_words=27" in caplog.text


def test_init_on_another_language_is_refused(recaptioned, beginner, tmp_path):
    store, _ = recaptioned(lambda *_: CHINESE)
    with pytest.raises(GraphcapError, match=r"100% .* unknown .* Train without it"):
        train(store, tmp_path / "run", init=beginner)
    assert not (tmp_path / "run").exists()


def test_a_new_vocabulary_that_lacks_most_words_is_reported(recaptioned, tmp_path, caplog):
    store, _ = recaptioned(lambda _, number: f"a x{number} y{number}")
    train(store, tmp_path / "run", overrides=UNTRAINED | {"text.commonest": 1})
    assert "67% of the training captions' words are unknown" in caplog.text


def test_a_run_of_format_1_and_runs_made_from_it_fold_accents(recaptioned, run, store, tmp_path):
    accented, references = recaptioned(lambda text, _: text.replace("a", "ä").replace("o", "ở"))
    old = shutil.copytree(run, tmp_path / "old")
    write(old / "run.json", json.loads((old / "run.json").read_text()) | {"format_version": 1})
    saved = (old / "config.toml").read_text()
    (old / "config.toml").write_text(saved.replace('tokenizer = "unicode"\n', ""))
    expected, output = evaluate(run, store, metrics="cider")["cider_d"], tmp_path / "out.json"

    export(old, tmp_path / "exported")
    tuned = train(accented, tmp_path / "next", init=old, overrides={"train.max_steps": 0})
    assert tuned["val"]["cider_d"] == evaluate(run, store, "val", metrics="cider")["cider_d"]
    for name in ("old", "exported", "next"):
        result = evaluate(tmp_path / name, accented, metrics="cider")
        assert result["cider_d"] == pytest.approx(expected)
        assert "text.tokenizer = latin" in result["notes"][-1]
    evaluate(old, accented, metrics="cider", output=output)
    assert score(output, references, metrics="cider")["cider_d"] < expected / 2

    settings = {"train.max_steps": 0, "text.tokenizer": "unicode"}
    train(store, tmp_path / "changed", init=old, overrides=settings)
    assert read_config(tmp_path / "changed")["text"]["tokenizer"] == "unicode"
