"""Paired tests between runs that no single `ablate` holds, such as relation models or fusions.

python -m benchmarks.paired KEY BASELINE:SYSTEM...

Each name stands for the files NAME-SEED.images.json in this folder, which
`evaluate --per-image` wrote.
"""

import json
from pathlib import Path

import numpy as np
import typer

from graphcap.experiments.ablation.comparison import LEVEL
from graphcap.metrics.significance import difference, holm
from graphcap_cli.printing import print_table


def read_scores(key: str, *names: str) -> list[np.ndarray]:
    """For each name, [seeds, images]."""
    seeds = [sorted(Path().glob(f"{name}-[0-9].images.json")) for name in names]
    rows = {file: json.loads(file.read_bytes()) for own in seeds for file in own}
    images = {tuple(row["image_id"] for row in own) for own in rows.values()}
    if min(map(len, seeds)) < 2 or len(images) > 1:
        raise typer.BadParameter(f"{' and '.join(names)} need two seeds each, on the same images.")
    return [np.array([[row[key] for row in rows[file]] for file in own]) for own in seeds]


def main(key: str, comparisons: list[str]) -> None:
    """The test and its corrections are those of `graphcap ablate`."""
    pairs = [comparison.split(":") for comparison in comparisons]
    tests = [difference(*read_scores(key, system, baseline)) for baseline, system in pairs]
    rows = []
    for pair, test, p_value in zip(pairs, tests, holm([t.p_value for t in tests]), strict=True):
        low, high = test.interval(LEVEL / len(tests))
        rows.append([*pair, f"{test.mean:+.1f} [{low:+.1f}, {high:+.1f}]", f"{p_value:.3f}"])
    print_table(["Baseline", "System", f"Δ {key}", "p"], rows, numeric=True)


if __name__ == "__main__":
    typer.run(main)
