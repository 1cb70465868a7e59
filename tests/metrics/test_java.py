import os
import shutil

import numpy as np
import pytest

from graphcap.metrics import java
from graphcap.metrics.captions import score_captions

CANDIDATES, REFERENCES = ["a cat ||| on\na mat", "a dog"], [["a cat on a mat"], ["a dog"]]


@pytest.fixture
def fake_java(tmp_path, monkeypatch):
    def install(script):
        folder = tmp_path / "a path with spaces"
        folder.mkdir()
        (folder / "java").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "java").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    return install


def reason_for_no_meteor():
    result = score_captions(CANDIDATES, REFERENCES, "bleu,meteor")
    assert result.scores["bleu_1"] == pytest.approx(100)
    assert "meteor" not in result.scores
    (note,) = result.notes
    assert "\n" not in note
    return note


def test_no_java(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "needs Java" in reason_for_no_meteor()


def test_java_dies(fake_java):
    fake_java("exit 1")
    assert "failed" in reason_for_no_meteor()


def test_java_hangs(fake_java, monkeypatch):
    fake_java("exec sleep 600")
    monkeypatch.setattr(java, "START_SECONDS", 1.0)
    assert "no answer" in reason_for_no_meteor()


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_meteor_in_a_decimal_comma_locale_writes_nothing_into_the_install(monkeypatch, tmp_path):
    import pycocoevalcap.meteor.meteor as meteor

    def installed():
        return set(os.listdir(os.path.dirname(meteor.__file__)))  # noqa: PTH120, PTH208

    before = installed()
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
    (tmp_path / "a space").mkdir()
    monkeypatch.chdir(tmp_path / "a space")
    captions = [CANDIDATES[0], "dogs run", "", "the bird on a sofa"]
    references = [REFERENCES[0], ["a dog runs", "two dogs"], ["a cup"], ["a couch with a bird"]]
    result = score_captions(captions, references, "meteor")
    # From pycocoevalcap, on all four images and then without each.
    whole, without_each = 37.111802, np.array([24.403272, 39.240138, 42.770104, 41.727214])
    shares = whole + 3 * (without_each.mean() - without_each)
    assert result.scores == {"meteor": pytest.approx(whole)}
    assert result.per_image["meteor"] == pytest.approx(shares)
    assert installed() == before
