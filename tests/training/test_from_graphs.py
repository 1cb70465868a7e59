"""`train` on graphs from Python."""

import pytest
from toy import TINY
from trained import assert_same_weights

from graphcap import GraphcapError, prepare, train

GRAPHS = [f"({animal}, on, table)" for animal in ("dog", "cat")] * 10
CAPTIONS = [f"a {animal} on a table" for animal in ("dog", "cat")] * 10


def test_it_trains_and_resumes_as_on_their_store(tmp_path):
    prepare(tmp_path / "data", GRAPHS, CAPTIONS)
    train(tmp_path / "data", tmp_path / "stored", overrides=TINY)
    train(GRAPHS, tmp_path / "run", captions=CAPTIONS, overrides=TINY | {"train.max_steps": 2})
    train(GRAPHS, tmp_path / "run", captions=CAPTIONS, overrides=TINY, resume=True)
    assert_same_weights(tmp_path / "stored", tmp_path / "run")
    with pytest.raises(GraphcapError, match="its own captions"):
        train(tmp_path / "data", tmp_path / "other", captions=CAPTIONS)
