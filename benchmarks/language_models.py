"""python -m benchmarks.language_models STORE RUN...: beam search beside `transformers.generate`."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
import transformers
import typer
from torch_geometric.utils import to_dense_batch

from graphcap import Captioner
from graphcap.data.store import Store
from graphcap.decoders import Memory, beam_search
from graphcap.runtime.devices import autocast, reuse_freed_memory
from graphcap.vision.hub import quiet_loading
from graphcap_cli.printing import print_table

_MAX_TOKENS = 40


def stock_model(decoder: Any) -> Any:
    """The decoder's weights in a model that is as transformers loads it."""
    with quiet_loading():
        model = type(decoder.model).from_pretrained(decoder.model.name_or_path, dtype="float32")
    model.load_state_dict(decoder.model.state_dict())
    model.generation_config = transformers.GenerationConfig()
    return model.eval()


def search(decoder: Any, memory: Memory, *, beam_size: int) -> list[list[int]]:
    graphs, special = len(memory.ptr) - 1, decoder.vocabulary.special
    found = beam_search(
        decoder.start(memory), graphs, special, beam_size=beam_size, max_length=_MAX_TOKENS
    )
    return found.tokens[:, 0].tolist()


def generate(model: Any, decoder: Any, memory: Memory, *, beam_size: int) -> list[list[int]]:
    prefix, special = decoder.prefix(memory), decoder.vocabulary.special
    x, mask = to_dense_batch(prefix.x, prefix.batch)
    given = {"encoder_outputs": transformers.modeling_outputs.BaseModelOutput(x)}
    if not model.config.is_encoder_decoder:  # Such a model wants its padding first.
        order = mask.argsort(dim=1, stable=True)
        given, mask = (
            {"inputs_embeds": x.take_along_dim(order[..., None], 1)},
            mask.gather(1, order),
        )
    with quiet_loading():
        tokens = model.generate(
            **given,
            attention_mask=mask.long(),
            num_beams=beam_size,
            length_penalty=0.0,
            max_new_tokens=_MAX_TOKENS,
            min_new_tokens=1,
            suppress_tokens=list(special.forbidden),
            decoder_start_token_id=special.start,
            eos_token_id=special.end,
            pad_token_id=special.end,
        )
    return tokens[:, int(model.config.is_encoder_decoder) :].tolist()


def timed(
    work: Callable[[Memory], list[list[int]]], memories: list[Memory], clock: Callable[[], float]
) -> tuple[float, list[list[int]]]:
    start = clock()
    rows = [row for memory in memories for row in work(memory)]
    return clock() - start, rows


@torch.no_grad()
def main(
    data: Annotated[Path, typer.Argument(help="A store, whose val graphs are captioned.")],
    runs: Annotated[list[Path], typer.Argument(help="Trained with decoder.name=hf:NAME.")],
    graphs: int = 32,
    batch_size: int = 32,
    beam_size: int = 3,
    rounds: int = 3,
    bf16: Annotated[bool, typer.Option("--bf16", help="Both under autocast.")] = False,
    cpu_time: Annotated[bool, typer.Option("--cpu-time", help="For a busy machine.")] = False,
) -> None:
    """Times both in turns on the CPU, after a round of warm-up. Fails if fp32 captions differ."""
    reuse_freed_memory()  # For both.
    store, clock, table = Store(data), time.process_time if cpu_time else time.perf_counter, []
    indices, agree = store.split("val")[:graphs], True
    for run in runs:
        captioner = Captioner.load(run, "cpu")
        parts = (indices[i : i + batch_size] for i in range(0, len(indices), batch_size))
        memories = [captioner.encode(captioner.accept(captioner.read(store, i)))[0] for i in parts]
        decoder: Any = captioner.decoder
        works = (
            partial(search, decoder, beam_size=beam_size),
            partial(generate, stock_model(decoder), decoder, beam_size=beam_size),
        )
        with autocast("bf16" if bf16 else "fp32", captioner.device):
            found = [map(decoder.vocabulary.decode, timed(w, memories, clock)[1]) for w in works]
            seconds = [[timed(work, memories, clock)[0] for work in works] for _ in range(rounds)]
        same = sum(ours == theirs for ours, theirs in zip(*found, strict=True))
        agree &= bf16 or same == len(indices)
        ratios = [theirs / ours for ours, theirs in seconds]
        table.append(
            [
                captioner.config.decoder.name,
                f"{statistics.median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f})",
                *(f"{statistics.median(side):.2f} s" for side in zip(*seconds, strict=True)),
                f"{same} of {len(indices)}",
            ]
        )
    print_table(["Decoder", "Ratio", "graphcap", "generate", "Same captions"], table, numeric=True)
    if not agree:
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
