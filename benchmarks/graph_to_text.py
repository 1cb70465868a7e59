"""python -m benchmarks.graph_to_text FACTUAL RUN: a captioner beside Flan-T5-small."""

from functools import partial
from pathlib import Path

import typer
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks.parsing import T5, compared, generate
from benchmarks.timing import Work
from graphcap import Captioner, SceneGraph, SceneGraphDataset
from graphcap.runtime.devices import reuse_freed_memory
from graphcap.vision.hub import quiet_loading


def main(
    factual: Path, run: Path, graphs: int = 512, batch_size: int = 64, rounds: int = 3
) -> None:
    """Times both in turns on the CPU, in fp32 and with one beam size, from val's written graphs.

    T5 is not tuned, so it is made to write as many tokens as each reference has.
    """
    reuse_freed_memory()  # For both.
    model, dataset = Captioner.load(run, "cpu"), SceneGraphDataset(factual, "val")
    items = [dataset[index] for index in range(min(graphs, len(dataset)))]
    texts = [item.to_text() for item in items]
    with quiet_loading():
        tokenizer, t5 = AutoTokenizer.from_pretrained(T5), AutoModelForSeq2SeqLM.from_pretrained(T5)
    t5.generation_config.num_beams = model.config.search.beam_size
    lengths = [len(tokenizer(item.captions[0]).input_ids) for item in items]
    works: list[Work] = [
        lambda: model.generate(SceneGraph.collate(list(map(SceneGraph.from_text, texts)))),
        partial(generate, t5, tokenizer, texts, lengths, batch_size),
    ]
    print(compared(works, len(texts), "captions", model.device, rounds))


if __name__ == "__main__":
    typer.run(main)
