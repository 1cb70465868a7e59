"""How far the graph metrics agree with people and with SPICE, and what they cost beside SPICE.

python -m benchmarks.agreement experts RATINGS [--metrics graph_f1,cider]
python -m benchmarks.agreement spice RESULTS REFERENCES [--official SCORES] [--jars FOLDER]
"""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy.stats import kendalltau, pearsonr

from graphcap.data.references import match_results
from graphcap.metrics import graph_f1
from graphcap.metrics import spice as official_spice
from graphcap.metrics.captions import score_captions
from graphcap.metrics.titles import TITLES
from graphcap.text.tokenizer import tokenize
from graphcap_cli.printing import print_table
from graphcap_cli.startup import start_torch

app = typer.Typer(add_completion=False)


@app.command()
def experts(
    ratings: Annotated[
        Path,
        typer.Argument(help="`references` by image, and `judged`: image, caption, ratings, spice."),
    ],
    metrics: str = "cider,graph_f1,graph_soft",
) -> None:
    """Kendall's τ-c with Flickr8k's experts, over every single rating (Anderson et al. 2016).

    As there, a caption that is one of its image's references is left out.
    """
    document = json.loads(ratings.read_bytes())
    references = document["references"]
    judged = [
        item
        for item in document["judged"]
        if tokenize(item["caption"]) not in map(tokenize, references[item["image"]])
    ]
    captions = [item["caption"] for item in judged]
    result = score_captions(captions, [references[item["image"]] for item in judged], metrics)
    scores = {"spice": [item["spice"] for item in judged]} | result.sentences
    human = np.concatenate([item["ratings"] for item in judged])
    counts = [len(item["ratings"]) for item in judged]
    rows = [
        [
            TITLES.get(key, key),
            f"{100 * kendalltau(np.repeat(own, counts), human, variant='c')[0]:.2f}",
        ]
        for key, own in scores.items()
    ]
    print_table(["Metric", "τ-c"], rows, numeric=True)
    left_out = len(document["judged"]) - len(judged)
    print(f"{len(human):,} ratings, {left_out} captions left out. Parser: {result.parser}.")


def _timed(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, list[float]]:
    """Its result, and its CPU seconds with those of its children, and then its wall seconds."""
    before, result = np.array(os.times()), work()
    *cpu, wall = np.array(os.times()) - before
    return result, [float(sum(cpu)), float(wall)]


@app.command()
def spice(
    results: Path,
    references: Path,
    official: Annotated[
        Path | None, typer.Option(help="Published scores: a list of image_id and all.f.")
    ] = None,
    jars: Path | None = None,
    parser: str = "bundled",
) -> None:
    """Times both from nothing: SPICE starts Java, and `graph_f1` imports torch and loads.

    Delete `spice/parses` in graphcap's cache folder first, or SPICE parses nothing.
    """
    matches = match_results(results, references)
    texts = [result.caption for result in matches.results], matches.references

    def from_the_start() -> np.ndarray:
        start_torch()
        return graph_f1(*texts, parser=parser)

    ours, our_times = _timed(from_the_start)
    theirs, their_times = _timed(lambda: official_spice(*texts, jars=jars))
    rows = [
        ["SPICE", f"{theirs.mean():.3f}", *their_times],
        ["Graph F1", f"{ours.mean():.3f}", *our_times],
    ]
    print_table(["Metric", "Score", "CPU s", "Wall s"], rows, numeric=True)
    ratio, correlation = their_times[0] / our_times[0], pearsonr(ours, theirs)[0]
    print(f"{ratio:.1f}x in CPU time. Pearson's r over the images is {correlation:.3f}.")
    if official:
        known = {item["image_id"]: item["all"]["f"] for item in json.loads(official.read_bytes())}
        pairs = zip((result.image_id for result in matches.results), theirs, strict=True)
        differing = [image for image, score in pairs if abs(score - 100 * known[image]) > 1e-6]
        print(f"Of {len(theirs):,} images, these differ from their published SPICE: {differing}.")


if __name__ == "__main__":
    app()
