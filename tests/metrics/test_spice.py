import hashlib
import json
import os
import shutil
import sys

import pytest

from graphcap import GraphcapError
from graphcap.metrics import spice, spice_score
from graphcap.metrics.captions import score_captions

CAPTIONS, REFERENCES = ["A dog.", "a cat"], [["A brown dog"], ["a bird", "birds"]]
JAVA = """
import json, sys
if "-out" in sys.argv:
    source, _, target = sys.argv[sys.argv.index("-out") - 1 :][:3]
    items = json.load(open(source))
    assert "-cache" not in sys.argv or all(len(i["test"]) < 512 for i in items)
    json.dump([sys.argv, items], open(sys.argv[0] + ".json", "w"))
    json.dump([{"scores": {"All": {"f": 1 / len(i["refs"])}}} for i in items], open(target, "w"))
"""


@pytest.fixture
def place(tmp_path, monkeypatch):
    """Has a `java` that records its call, and a repository of two jars."""
    (tmp_path / "java").write_text(f"#!{sys.executable}\n{JAVA}")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "maven").mkdir()
    for name in ("a.jar", "b.jar"):
        (tmp_path / "maven" / name).write_text("jar")
    jars = dict.fromkeys(("a.jar", "b.jar"), hashlib.sha256(b"jar").hexdigest())
    monkeypatch.setattr(spice_score, "JARS", jars)
    monkeypatch.setattr(spice_score, "REPOSITORY", (tmp_path / "maven").as_uri())
    monkeypatch.setattr(spice_score, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path


def test_only_the_jars_that_the_named_folder_lacks_are_downloaded_and_once(place):
    (own := place / "my jars").mkdir()
    (place / "maven" / "a.jar").rename(own / "a.jar")
    assert spice(CAPTIONS, REFERENCES, jars=own).tolist() == [100, 50]
    shutil.rmtree(place / "maven")
    assert score_captions(CAPTIONS, REFERENCES, f"spice[jars={own}]").scores == {"spice": 75}
    command, items = json.loads((place / "java.json").read_text())
    class_path = command[command.index("-cp") + 1].split(os.pathsep)
    assert class_path[:2] == [str(own / "a.jar"), str(place / "cache" / "spice" / "b.jar")]
    assert items[0] == {"image_id": 0, "test": "a dog", "refs": ["a brown dog"]}


@pytest.mark.parametrize(("caption", "is_cached"), [("a dog", True), ("a dog " * 99, False)])
def test_parses_are_cached_where_the_jar_can(place, caption, is_cached):
    assert spice([caption], REFERENCES[:1]).tolist() == [100]
    command, _ = json.loads((place / "java.json").read_text())
    assert (str(place / "cache" / "spice" / "parses") in command) == is_cached


def test_a_damaged_download_is_not_kept(place):
    (place / "maven" / "a.jar").write_text("ja")
    with pytest.raises(GraphcapError, match=r"a\.jar could not be downloaded.*checksum.*jars="):
        spice(CAPTIONS, REFERENCES)
    assert not any((place / "cache" / "spice").iterdir())


def test_nothing_is_downloaded_for_a_java_that_does_not_run(place):
    (place / "java").write_text("#!/bin/sh\necho no runtime >&2; exit 1")
    result = score_captions(CAPTIONS, REFERENCES, "rouge,spice")
    assert list(result.scores) == ["rouge_l"] and "no runtime" in result.notes[0]
    assert not (place / "cache").exists()
