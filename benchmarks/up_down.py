"""Training, self-critical training and beam search of Up-Down, at Yao et al.'s sizes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.peers import UpDownPeer
from benchmarks.rows import Row
from benchmarks.timing import race
from graphcap import SceneGraph
from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.ensemble import Ensemble
from graphcap.captioning.objective import CaptionObjective
from graphcap.data.dataset import read_batch
from graphcap.data.spool import Spool
from graphcap.data.store import Manifest, Store, write_manifest
from graphcap.data.writing import ImageWriter
from graphcap.decoders.sampling import sample
from graphcap.formats.records import ImageRecord, Object
from graphcap.presets import load_preset
from graphcap.runs.optimization import make_optimizer
from graphcap.runtime.devices import autocast, compute_dtype, reuse_freed_memory
from graphcap.runtime.prefetch import to_device
from graphcap.runtime.settings import Precision
from graphcap.text.vocabulary import END

WORDS, REGIONS, FEATURES, BATCH, CAPTIONS = 10_201, 36, 2048, 32, 5
IMAGES, TRAINING_STEPS = 3 * BATCH, 70
LEARNT, UNSEEN = np.split(np.arange(IMAGES), [2 * BATCH])


def generated_caption(generator: np.random.Generator) -> list[str]:
    """As long as COCO's: 8 words or more, and 10.5 on average. Words follow Zipf's law."""
    length = 7 + generator.negative_binomial(3, 0.54) + 1
    return [f"w{int(WORDS**share)}" for share in generator.random(length)]


def _captions(image: int, generator: np.random.Generator) -> list[list[str]]:
    """Those of a learnt image are one sentence with its end varied, so that a short training is
    enough for search to stop where it would on real data. The last image holds every word once.
    """
    if image == IMAGES:
        return [[f"w{word}"] for word in range(WORDS)]
    sentences = [generated_caption(generator) for _ in range(CAPTIONS)]
    return [sentences[0][:-2] + own[:2] for own in sentences] if image in LEARNT else sentences


def _write_store(folder: Path) -> Store:
    generator, spool = np.random.default_rng(0), Spool(folder)
    positions = []
    for image in range(IMAGES + 1):
        record = ImageRecord("coco", image, image, None, 1, 1, "train")
        record.objects = [Object("<region>", (0, 0, 1, 1)) for _ in range(REGIONS)]
        record.captions = [" ".join(words) for words in _captions(image, generator)]
        record.features = (
            generator.normal(size=FEATURES) + generator.normal(size=(REGIONS, FEATURES))
        ) / 2
        positions.append(spool.add(record))
    contents = ImageWriter().write(folder, map(spool.get, positions))
    spool.discard_records()
    contents |= {"extractor": "generated", "feature_shape": (FEATURES,)}
    write_manifest(folder, Manifest(**contents, files=[], changes={}, annotations=[]))
    return Store(folder)


class UpDown:
    """A briefly trained model. The peer projects regions to the LSTMs' width, so this does too."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        torch.manual_seed(0)
        self.store, self.device = _write_store(folder), device
        changes = {"nodes.channels": 1000, "text.min_count": 1, "loss.baseline": "greedy"}
        config = CaptioningConfig.resolve(load_preset("up-down"), changes)
        self.run = CaptionObjective.new_run(config, self.store).to(device)
        self.objective = CaptionObjective(self.run, self.store)
        self.objective.examples = np.arange(IMAGES)
        self.optimizer = make_optimizer(self.run.model, config.train)
        for number in range(TRAINING_STEPS):
            self.step(LEARNT[number % 2 :: 2], "auto", rate=2e-3)

    def load(self, images: np.ndarray) -> Any:
        return to_device(self.objective.load(images), self.device)

    def step(
        self, images: np.ndarray, precision: Precision, rewarded: bool = False, rate: float = 1e-9
    ) -> None:
        """Loading included. The default rate leaves both sides' weights alike while timing."""
        self.run.train().config.loss.name = "self-critical" if rewarded else "cross-entropy"
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        with autocast(precision, self.device):
            loss, _ = self.objective(self.load(images), 0.0)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.run.model.parameters(), self.run.config.train.clip_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def graphs(self, images: np.ndarray) -> SceneGraph:
        return to_device(read_batch(self.store, images), self.device)

    def search(self, graphs: SceneGraph, **changes: Precision) -> list[str]:
        self.run.model.eval()
        return Ensemble.of(self.run, **changes).caption([graphs])

    @torch.no_grad()
    def sample_facts(self, images: np.ndarray) -> dict[str, float]:
        """Samples' length, and the share of their tokens that follow the same words as another."""
        stepper, limit = self.run.model.eval().start(self.graphs(images)), self.run.config.search
        words, _ = sample(
            stepper, len(images), samples=CAPTIONS, max_length=limit.max_words, device=self.device
        )
        prefixes = [
            (image, *row[:length])
            for image, rows in enumerate(words.tolist())
            for row in rows
            for length in range([*row, END].index(END) + 1)
        ]
        shared = 1 - len(set(prefixes)) / len(prefixes)
        return {"mean_tokens": len(prefixes) / len(images) / CAPTIONS, "shared_tokens": shared}


def rows(peers: Path | None, folder: Path, device: torch.device) -> Iterator[Row]:
    ours, low = UpDown(folder, device), compute_dtype("auto", device)
    peer = UpDownPeer(peers, ours.run, ours.store) if peers else None

    graphs = ours.graphs(LEARNT)
    searches = {
        "beam_fp32": (partial(ours.search, graphs, precision="fp32"), torch.float),
        "beam_default": (partial(ours.search, graphs), torch.float),
        "beam_auto": (partial(ours.search, graphs, precision="auto"), low),
    }
    captions = ours.search(graphs)
    facts = {"mean_words": float(np.mean([len(caption.split()) for caption in captions]))}
    theirs = peer.beam_search(LEARNT) if peer else None
    if theirs:
        facts["same_captions"] = float(np.mean(np.equal(captions, theirs())))
    yield Row(theirs, searches, facts)

    # On the images that it has learnt by heart, its samples would agree more than real ones do.
    yield Row(
        peer.train_step(UNSEEN, True) if peer else None,
        {"self_critical_fp32": (partial(ours.step, UNSEEN, "fp32", True), torch.float)},
        ours.sample_facts(UNSEEN),
    )

    step = peer.train_step(UNSEEN, False) if peer else None
    yield Row(step, {"train_fp32": (partial(ours.step, UNSEEN, "fp32"), torch.float)})
    default = partial(ours.step, UNSEEN, "auto"), low
    loading = {
        "loading_seconds": race({"load": partial(ours.load, UNSEEN)}, device)["load"].seconds
    }
    yield Row(step, {"train_default": default}, loading, switch=reuse_freed_memory)
    if device.type == "cpu":  # What is left of that ratio if the peer gets the same allocator.
        yield Row(step, {"train_same_allocator": default})
