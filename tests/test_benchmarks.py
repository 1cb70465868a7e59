import json

import pytest
import torch
import typer

from benchmarks import paired, rows
from benchmarks.__main__ import _line
from benchmarks.timing import Timing
from benchmarks.versions import Result, compare
from graphcap.ops import products

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("before", "after", "share"), [(100, 90, 0.6), (90, 100, 0.6), (55, 50, None), (100, 70, None)]
)
def test_a_disturbed_run_has_no_share_of_the_limit(before, after, share, monkeypatch):
    limits, work = iter([before, after]), object
    monkeypatch.setattr(rows, "product_rate", lambda *_: next(limits))
    monkeypatch.setattr(rows, "product_flops", lambda _: 60)
    monkeypatch.setattr(rows, "race", lambda *_: {work: Timing([1.0], 0)})
    result = rows.measure([rows.Row("work", work, None, torch.float)], CPU, 1)["work"]
    assert (result["share_of_limit"], result["disturbed"]) == (share, share is None)
    assert ("60%" if share else "disturbed") in _line("work", result)


def test_ratios_are_taken_round_by_round():
    result = rows.ratio_and_spread(Timing([1, 2, 4], 0), Timing([5, 4, 12], 0))
    assert result == {"ratio": 3, "spread": [2, 5]}


def test_the_row_without_onednn_leaves_torchs_own_on(monkeypatch):
    monkeypatch.setattr(products, "_kernel_wins", True)
    seen = []

    def work():
        seen.append((products._kernel_enabled(), torch.backends.mkldnn.enabled))

    for row in reversed(rows.fp32_rows("work", work, None, CPU)):
        row.ours()
    assert seen == [(False, True), (True, True)]


def test_versions_differ_on_changed_and_missing_outputs():
    before = Result(6, {"score": 1}, {"1": "a", "2": "b", "3": "c"})
    result = compare(before, Result(2, {"score": 2}, {"1": "a", "2": "x"}))
    assert result["ratio"] == 3
    assert result["checks"] == {"score": [1, 2], "images": 3, "that differ": 2}


def test_paired_takes_each_systems_own_seeds_and_only_the_same_images(
    tmp_path, monkeypatch, capsys
):
    def save(name, gain, first=0):
        images = [{"image_id": n, "score": 10 * n + gain} for n in range(first, first + 9)]
        (tmp_path / f"{name}.images.json").write_text(json.dumps(images))

    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        save(f"net-{seed}", seed / 10)
        save(f"net-layout-{seed}", seed / 10 - 2)
    paired.main("score", ["net-layout:net"])
    assert "+2.0 [+1.8, +2.2]" in capsys.readouterr().out
    save("net-2", 0, first=1)
    with pytest.raises(typer.BadParameter, match="same images"):
        paired.main("score", ["net-layout:net"])
