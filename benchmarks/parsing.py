"""python -m benchmarks.parsing FACTUAL [--captions STORE]: the parser beside Flan-T5-small."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks.rows import ratio_and_spread
from benchmarks.timing import Work, race
from graphcap import Parser
from graphcap.data.store import Store
from graphcap.graph.notation import write_notation
from graphcap.parsing.evaluation import read_pairs
from graphcap.runtime.devices import compute_dtype, reuse_freed_memory
from graphcap.vision.hub import quiet_loading

T5 = "google/flan-t5-small"


@torch.no_grad()
def generate(model: Any, tokenizer: Any, texts: list[str], lengths: list[int], size: int) -> None:
    """Greedy search for as many tokens as each gold graph has, which a tuned model would write.

    Texts are batched by that length, which favours T5: in use, it is not known beforehand.
    """
    order = sorted(range(len(texts)), key=lengths.__getitem__)
    for first in range(0, len(order), size):
        batch = order[first : first + size]
        inputs = tokenizer([texts[index] for index in batch], padding=True, return_tensors="pt")
        steps = round(sum(lengths[index] for index in batch) / len(batch))
        model.generate(**inputs, min_new_tokens=steps, max_new_tokens=steps)


def compared(works: list[Work], count: int, unit: str, device: torch.device, rounds: int) -> str:
    """Races our work and T5's, each on `count` inputs."""
    ours, theirs = race(works, device, rounds).values()
    ratio = "{ratio:.1f}x ({spread[0]:.1f} to {spread[1]:.1f})".format(
        **ratio_and_spread(ours, theirs)
    )
    rates = f"{count / ours.seconds:,.0f} {unit} a second, against {count / theirs.seconds:,.0f}"
    return f"{ratio}: {rates} for {T5}"


def main(
    factual: Annotated[Path, typer.Argument(help="A store, whose val sentences are parsed.")],
    captions: Annotated[Path | None, typer.Option(help="Also parse all of this store's.")] = None,
    model: str = "bundled",
    batch_size: Annotated[int, typer.Option(help="T5's.")] = 128,
    rounds: int = 3,
) -> None:
    """Times both in turns on the CPU, in the same precision, after a round of warm-up."""
    reuse_freed_memory()  # For both.
    store, parser = Store(factual), Parser.load(model, "cpu")
    texts, graphs = read_pairs(store, store.split("val"))
    dtype = compute_dtype(parser.config.model.precision, parser.device)
    with quiet_loading():
        tokenizer = AutoTokenizer.from_pretrained(T5)
        t5 = AutoModelForSeq2SeqLM.from_pretrained(T5, dtype=dtype)
    lengths = [len(tokenizer(write_notation(graph)).input_ids) for graph in graphs]
    works: list[Work] = [
        partial(parser.facts, texts),
        partial(generate, t5, tokenizer, texts, lengths, batch_size),
    ]
    ratio = compared(works, len(texts), "sentences", parser.device, rounds)
    print(f"{ratio} ({dtype}, {torch.get_num_threads()} threads)")
    if captions:
        texts = [text for own in Store(captions).table["captions"].to_pylist() for text in own]
        start = time.perf_counter()
        parser.facts(texts)
        print(f"{len(texts):,} captions in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    typer.run(main)
