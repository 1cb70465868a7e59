"""What the fast settings cost in accuracy, by paired tests on a store's val and test images.

python -m benchmarks.precision STORE [--model RUN] [--ids FILE]
"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.stats import ttest_rel

from graphcap import Pipeline
from graphcap.data.dataset import read_batch
from graphcap.data.store import Store
from graphcap.experiments.captions import CaptionTest
from graphcap_cli.printing import print_table

FULL_SIZE = {"detector.size": 800, "detector.precision": "fp32"}


def _compared(title: str, fast: np.ndarray, exact: np.ndarray) -> list[object]:
    test, gap = ttest_rel(fast, exact), fast.mean() - exact.mean()
    interval = "{:+.2f} [{:+.2f}, {:+.2f}]".format(gap, *test.confidence_interval())
    return [title, len(fast), fast.mean(), exact.mean(), interval, f"{test.pvalue:.3f}"]


def _from_photos(tests: list[CaptionTest], pipeline: Pipeline) -> np.ndarray:
    """[2, photos]: CIDEr-D, and the F1 of the found labels against the store's, with repeats."""
    cider, f1 = [], []
    for test in tests:
        results = pipeline.caption(str(test.store.photos[index]) for index in test.indices)
        cider += list(test.score([r.caption for r in results], "cider").per_image["cider_d"])
        stored = read_batch(test.store, test.indices, features=False).unbatch()
        for result, graph in zip(results, stored, strict=True):
            found, gold = Counter(result.graph.object_names()), Counter(graph.object_names())
            f1.append(200 * (found & gold).total() / max(found.total() + gold.total(), 1))
    return np.array([cider, f1])


def photo_rows(store: Store, model: Path | None, ids: Path | None) -> list[list[object]]:
    tests = [CaptionTest([store], split, "split") for split in ("val", "test")]
    for test in tests:
        test.keep_photos()
    fast, exact = (_from_photos(tests, Pipeline(model, overrides=s)) for s in ({}, FULL_SIZE))
    names = [str(store.identities[index][1]) for test in tests for index in test.indices]
    subsets = {"all photos": np.ones(len(names), bool)}
    subsets |= {ids.stem: np.isin(names, ids.read_text().split())} if ids else {}
    return [
        _compared(f"{measure}, {subset}", fast[row, chosen], exact[row, chosen])
        for row, measure in enumerate(("CIDEr-D", "Label F1"))
        for subset, chosen in subsets.items()
    ]


def search_row(store: Store, model: Path | None) -> list[object]:
    test = CaptionTest([store], "val")
    models = (Pipeline(model, overrides={"search.precision": p}).model for p in ("bf16", "fp32"))
    low, exact = map(test.caption, models)
    scores = (test.score(captions, "cider").per_image["cider_d"] for captions in (low, exact))
    return _compared(f"CIDEr-D, search ({np.not_equal(low, exact).mean():.1%} differ)", *scores)


def main(
    data: Path,
    model: Path | None = None,
    ids: Annotated[Path | None, typer.Option(help="Also test these photos alone.")] = None,
    photos: bool = True,
) -> None:
    """Search in bf16 against fp32, and the detector's defaults against 800 px in fp32."""
    store = Store(data)
    rows = [search_row(store, model), *(photo_rows(store, model, ids) if photos else ())]
    print_table(["Measure", "Images", "Fast", "Exact", "Difference", "p"], rows, numeric=True)


if __name__ == "__main__":
    typer.run(main)
