import pytest

import graphcap
from graphcap.data import word_counts
from graphcap.data.store import Store
from graphcap.runtime import cache
from graphcap.text.tokenizer import get_tokenizer


@pytest.fixture
def count(tmp_path, monkeypatch):
    monkeypatch.setattr(word_counts, "_CACHED_FROM_IMAGES", 1)
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path / "cache")

    def count(folder, split="train", tokenizer="unicode"):
        store = Store(folder)
        return word_counts.count_words(store, store.split(split), get_tokenizer(tokenizer))

    return count


def test_cached_counts_are_the_counted_ones(store, count, monkeypatch):
    first = count(store)
    monkeypatch.setattr(word_counts, "_count", None)
    assert count(store) == first and sum(first.lengths) > 0


def test_other_images_captions_or_tokenizers_are_counted_again(toy, store, count, tmp_path):
    captions = tmp_path / "captions.json"
    captions.write_text(toy.captions.read_text().replace(" a ", " á "), encoding="utf-8")
    graphcap.prepare(other := tmp_path / "other", toy.graphs, captions)
    assert count(store).lengths != count(store, "val").lengths
    assert "á" in count(other).words and "á" not in count(other, tokenizer="latin").words


def test_a_damaged_or_unwritable_cache_only_costs_time(store, count, tmp_path):
    first = count(store)
    (file,) = (tmp_path / "cache").rglob("*.msgpack")
    file.write_text("[{")
    assert count(store) == first
    file.unlink()
    file.parent.rmdir()
    file.parent.write_text("")
    assert count(store) == first
