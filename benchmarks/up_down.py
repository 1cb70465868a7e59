"""Training, self-critical training and beam search of Up-Down, at Yao et al.'s sizes."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch

from benchmarks.peers import UpDownPeer
from benchmarks.rows import Row, fp32_rows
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
from graphcap.runs.checkpoint import Progress, save_checkpoint
from graphcap.runs.loop import Trainer
from graphcap.runtime.devices import compute_dtype
from graphcap.runtime.prefetch import prefetched, to_device
from graphcap.runtime.settings import Precision
from graphcap.text.vocabulary import END

WORDS, REGIONS, BATCH, CAPTIONS = 10_201, 36, 32, 5
SLOTS, CHOICES = 4, 6
TRAINING_STEPS, TRAINING_BATCH = 60, 12
IMAGES = 2 * BATCH + TRAINING_STEPS * TRAINING_BATCH
UNSEEN, TRAINING = np.split(np.arange(IMAGES), [2 * BATCH])


def generated_caption(generator: np.random.Generator) -> list[str]:
    """As long as COCO's: 8 words or more, and 10.5 on average. Words follow Zipf's law."""
    length = 7 + generator.negative_binomial(3, 0.54) + 1
    return [f"w{int(WORDS**share)}" for share in generator.random(length)]


def _describe(scene: np.ndarray, generator: np.random.Generator) -> str:
    """A phrase of two or three words for each of a scene's choices, as long as COCO's captions.

    People differ, so 30% of the phrases are about something else, 15% of the words are any words,
    and 15% of the captions run on. Search and sampling thus stay unsure, as on real data.
    """
    told = np.where(generator.random(SLOTS) < 0.3, generator.integers(CHOICES, size=SLOTS), scene)
    phrases = told + CHOICES * np.arange(SLOTS)
    words = [f"w{3 * phrase + n}" for phrase in phrases for n in range(2 + phrase % 2)]
    words = [generated_caption(generator)[0] if generator.random() < 0.15 else w for w in words]
    if generator.random() < 0.15:
        words += generated_caption(generator)[: generator.integers(1, 7)]
    return " ".join(words)


def _write_store(folder: Path, width: int) -> Store:
    """Regions are noisy views of their scene's choices. An extra image holds every word once."""
    generator, spool = np.random.default_rng(0), Spool(folder)
    looks, positions = generator.normal(size=(SLOTS, CHOICES, width)), []
    for image in range(IMAGES + 1):
        scene = generator.integers(CHOICES, size=SLOTS)
        record = ImageRecord("coco", image, image, None, 1, 1, "train")
        record.objects = [Object("<region>", (0, 0, 1, 1)) for _ in range(REGIONS)]
        record.captions = [_describe(scene, generator) for _ in range(CAPTIONS)]
        if image == IMAGES:
            record.captions = [f"w{word}" for word in range(WORDS)]
        shown = looks[np.arange(SLOTS), scene][np.arange(REGIONS) % SLOTS]
        record.features = (shown + generator.normal(size=shown.shape)) / 2
        positions.append(spool.add(record))
    contents = ImageWriter().write(folder, map(spool.get, positions))
    spool.discard_records()
    contents |= {"extractor": "generated", "feature_shape": (width,)}
    write_manifest(folder, Manifest(**contents, files=[], changes={}, annotations=[]))
    return Store(folder)


class UpDown:
    """A briefly trained model. The peer projects regions to the LSTMs' width, so this does too."""

    def __init__(self, folder: Path, device: torch.device, *, quick: bool) -> None:
        torch.manual_seed(0)
        self.store, self.device = _write_store(folder, 128 if quick else 2048), device
        changes = {"nodes.channels": 1000, "text.min_count": 1, "loss.baseline": "greedy"}
        if quick:
            widths = ("nodes.channels", "decoder.embedding", "decoder.hidden", "decoder.attention")
            changes |= dict.fromkeys(widths, 64)
        config = CaptioningConfig.resolve(load_preset("up-down"), changes)
        self.run = CaptionObjective.new_run(config, self.store).to(device)
        step = self.train_step(TRAINING, TRAINING_BATCH, learning_rate=2e-2 if quick else 2e-3)
        for _ in range(TRAINING_STEPS):
            step("auto")

    def train_step(
        self,
        images: np.ndarray,
        batch_size: int,
        *,
        self_critical: bool = False,
        learning_rate: float = 1e-9,
    ) -> Callable[[Precision], None]:
        """`Trainer`'s next step, loading included. At the default rate, the weights stay put."""
        config = self.run.config
        config.loss.name = "self-critical" if self_critical else "cross-entropy"
        config.train.batch_size, config.train.learning_rate = batch_size, learning_rate
        objective = CaptionObjective(self.run, self.store)
        objective.examples = images
        save_checkpoint(self.store.root, self.run.model, None, Progress())
        trainer = Trainer(objective, self.store.root)
        batches = prefetched(trainer._load, count(), self.device)

        def step(precision: Precision) -> None:
            trainer.config.precision = precision
            trainer._step(*next(batches))

        return step

    def graphs(self, images: np.ndarray) -> SceneGraph:
        return to_device(read_batch(self.store, images), self.device)

    def search(self, graphs: SceneGraph, precision: Precision) -> list[str]:
        self.run.model.eval()
        return Ensemble.of(self.run, precision=precision).caption([graphs])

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


def _search_facts(ours: list[str], theirs: list[str] | None) -> dict[str, float]:
    def mean_words(captions: list[str]) -> float:
        return float(np.mean([len(caption.split()) for caption in captions]))

    facts = {"distinct_captions": len(set(ours)) / len(ours), "mean_words": mean_words(ours)}
    if theirs:
        facts["peer_mean_words"] = mean_words(theirs)
        facts["same_captions"] = float(np.mean(np.equal(ours, theirs)))
    return facts


def races(
    peers: Path | None, folder: Path, device: torch.device, *, quick: bool
) -> Iterator[list[Row]]:
    """All on images that the model has not trained on. Without native bf16, no row uses it."""
    ours, low = UpDown(folder, device, quick=quick), compute_dtype("auto", device)
    peer = UpDownPeer(peers, ours.run, ours.store) if peers else None
    images = UNSEEN[:8] if quick else UNSEEN
    precisions: list[Precision] = ["fp32", "bf16"] if low == torch.bfloat16 else ["fp32"]

    rows, graphs = [], ours.graphs(images)
    for precision in precisions:
        search = partial(ours.search, graphs, precision)
        theirs = peer.beam_search(images, precision) if peer else None
        facts = _search_facts(search(), theirs() if theirs else None)
        if precision == "fp32":
            rows += fp32_rows("beam", search, theirs, device, **facts)
        else:
            rows.append(Row("beam_bf16", search, theirs, low, facts))
    yield rows

    batch = images[: len(images) // 2]
    for name, rewarded in (("train", False), ("self_critical", True)):
        step = ours.train_step(batch, len(batch), self_critical=rewarded)
        fp32, bf16 = (
            peer.train_step(batch, precision, self_critical=rewarded) if peer else None
            for precision in ("fp32", "bf16")
        )
        facts, default = ours.sample_facts(batch) if rewarded else {}, partial(step, "auto")
        rows = fp32_rows(name, partial(step, "fp32"), fp32, device, **facts)
        if "bf16" in precisions:
            rows.append(Row(f"{name}_bf16", default, bf16, low))
        if not rewarded:
            rows.append(Row("train_default", default, fp32, low))
        yield rows
