"""Training, self-critical training and beam search of Up-Down, at Yao et al.'s sizes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.peers import UpDownPeer
from benchmarks.rows import Row
from benchmarks.timing import Work
from graphcap.data.dataset import read_batch
from graphcap.data.spool import Spool
from graphcap.data.store import Manifest, Store, write_manifest
from graphcap.data.writing import ImageWriter
from graphcap.devices import autocast, compute_dtype
from graphcap.formats.records import ImageRecord, Object
from graphcap.presets import load_preset
from graphcap.runs.config import CaptioningConfig
from graphcap.runs.ensemble import Ensemble
from graphcap.settings import Precision
from graphcap.training.captions import CaptionObjective
from graphcap.training.optimization import make_optimizer

WORDS, REGIONS, FEATURES, BATCH, CAPTIONS = 10_201, 36, 2048, 32, 5
SEARCH_BATCH, TRAINING_STEPS = 64, 40


def generated_caption(generator: np.random.Generator) -> list[str]:
    """As long as COCO's: 8 words or more, and 10.5 on average. Words follow Zipf's law."""
    length = 7 + generator.negative_binomial(3, 0.54) + 1
    return [f"w{int(WORDS**share)}" for share in generator.random(length)]


def _write_store(folder: Path) -> Store:
    """Each image's captions are one sentence with its end varied, so that a short training learns
    them, and search stops where it would on real data. The last image holds every word once.
    """
    generator, spool = np.random.default_rng(0), Spool(folder)
    positions = []
    for image in range(BATCH + 1):
        start = generated_caption(generator)[:7]
        sentences = [start + generated_caption(generator)[7:] for _ in range(CAPTIONS)]
        sentences = sentences if image < BATCH else [[f"w{word}"] for word in range(WORDS)]
        record = ImageRecord("coco", image, image, None, 1, 1, "train")
        record.objects = [Object("<region>", (0, 0, 1, 1)) for _ in range(REGIONS)]
        record.captions = [" ".join(words) for words in sentences]
        record.features = (
            generator.normal(size=FEATURES) + generator.normal(size=(REGIONS, FEATURES))
        ) / 2
        positions.append(spool.add(record))
    contents = ImageWriter().write(folder, map(spool.get, positions))
    spool.discard_records()
    contents |= {"extractor": "generated", "feature_shape": (FEATURES,)}
    write_manifest(folder, Manifest(**contents, files=[], changes={}, annotations=[]))
    return Store(folder)


def rows(peers: Path, folder: Path, device: torch.device) -> Iterator[Row]:
    """The peer projects regions to the LSTMs' width, so here graphcap does too."""
    torch.manual_seed(0)
    store, images = _write_store(folder), np.arange(BATCH)
    changes = {"nodes.channels": 1000, "text.min_count": 1, "loss.baseline": "greedy"}
    config = CaptioningConfig.resolve(load_preset("up-down"), changes)
    run = CaptionObjective.new_run(config, store).to(device)
    objective, optimizer = CaptionObjective(run, store), make_optimizer(run.model, config.train)
    objective.examples = images

    def step(precision: Precision, loss_name: str = "cross-entropy") -> Work:
        def work() -> None:
            objective.train().loss.name = loss_name  # type: ignore[assignment]
            with autocast(precision, device):
                loss, count = objective(images, 0.0)
            (loss / count).backward()
            torch.nn.utils.clip_grad_norm_(run.model.parameters(), config.train.clip_norm)
            optimizer.step()
            optimizer.zero_grad()

        return work

    def set_rate(rate: float) -> None:
        for group in optimizer.param_groups:
            group["lr"] = rate

    set_rate(2e-3)
    for _ in range(TRAINING_STEPS):
        step("auto")()
    set_rate(1e-9)  # Timed steps must leave both sides' weights alike.

    peer, low = UpDownPeer(peers, run), compute_dtype("auto", device)
    graphs = read_batch(store, np.arange(SEARCH_BATCH) % BATCH).to(device)
    features = graphs.features.view(SEARCH_BATCH, REGIONS, FEATURES)
    labels = torch.zeros(
        BATCH, CAPTIONS, config.text.max_words + 2, dtype=torch.long, device=device
    )
    for image, captions in enumerate(store.captions(images)):
        for place, caption in enumerate(captions):
            words = run.vocabulary.encode(caption.split()[: config.text.max_words])
            labels[image, place, 1 : len(words) + 1] = torch.tensor(words)

    def search() -> list[str]:
        run.model.eval()
        return Ensemble.of(run).caption([graphs])

    def peer_search() -> list[str]:
        return [run.vocabulary.decode(row) for row in peer.beam_search(features, 3).tolist()]

    ours, theirs = search(), peer_search()
    facts = {
        "mean_words": float(np.mean([len(caption.split()) for caption in ours])),
        "same_captions": float(np.mean([a == b for a, b in zip(ours, theirs, strict=True)])),
    }
    yield Row(peer_search, {"beam_fp32": (search, torch.float)}, facts)
    yield Row(
        lambda: peer.train_step(features[:BATCH], labels, self_critical=False),
        {"train_fp32": (step("fp32"), torch.float), "train_default": (step("auto"), low)},
    )
    yield Row(
        lambda: peer.train_step(features[:BATCH], labels, self_critical=True),
        {"self_critical_fp32": (step("fp32", "self-critical"), torch.float)},
    )
