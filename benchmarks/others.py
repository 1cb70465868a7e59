"""The gated GCN, the caption metrics, and the whole chain on photos."""

import contextlib
import io
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.peers import xmodaler_encoder
from benchmarks.precision import FULL_SIZE
from benchmarks.rows import Row, fp32_rows
from benchmarks.up_down import generated_caption
from graphcap import ConceptRun, Labels, Pipeline, SceneGraph
from graphcap.encoders.gated_gcn import GatedGCN
from graphcap.metrics.captions import score_captions
from graphcap.runs.folder import BUNDLED
from graphcap.runtime.devices import compute_dtype
from graphcap.samples import sample_photo
from graphcap.text.lexers import UNICODE

LABELS = 20
NAMES = Labels(("region",), tuple(map(str, range(LABELS))))


def gated_gcn(peers: Path | None, device: torch.device, *, quick: bool) -> list[Row]:
    """Forward and backward over 10 graphs of 36 x 2048, with 85% of the pairs linked.

    Both sides have the same weights, and must give the same nodes.
    """
    torch.manual_seed(0)
    channels = 256 if quick else 2048
    table = (torch.rand(10, 36, 36) < 0.85) * torch.randint(1, LABELS + 1, (10, 36, 36))
    table *= 1 - torch.eye(36, dtype=torch.long)
    graph, subject, target = table.nonzero().T
    fields = {
        "label": table.new_zeros(10 * 36),
        "edge_index": torch.stack([subject, target]) + 36 * graph,
        "edge_type": table[graph, subject, target] - 1,
    }
    batch = SceneGraph.batched(fields, NAMES, torch.arange(11) * 36).to(device)
    x, table = torch.randn(10, 36, channels, device=device), table.to(device)
    ours = GatedGCN(channels, LABELS, residual="inside", norm=False).to(device)
    for name, parameter in ours.named_parameters():
        if "label" in name:  # They start alike for all labels, which would hide a mix-up.
            torch.nn.init.normal_(parameter)
    peer = xmodaler_encoder(peers, ours) if peers else None
    if peer:
        results = ours(x.flatten(0, 1), batch), peer(x, table).flatten(0, 1)
        torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    return fp32_rows(
        "gated_gcn",
        lambda: ours(x.flatten(0, 1), batch).sum().backward(),
        (lambda: peer(x, table).sum().backward()) if peer else None,
        device,
    )


def metrics(*, quick: bool) -> list[Row]:
    """BLEU, ROUGE-L and CIDEr-D of 5,000 images from raw text. The peer's tokenizer needs Java."""
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    generator = np.random.default_rng(0)
    texts = [
        [" ".join(generated_caption(generator)).capitalize() + "." for _ in range(6)]
        for _ in range(200 if quick else 5000)
    ]

    def peer() -> None:
        results, references = (
            PTBTokenizer().tokenize(
                {n: [{"caption": c} for c in t[part]] for n, t in enumerate(texts)}
            )
            for part in (slice(1), slice(1, None))
        )
        with contextlib.redirect_stdout(io.StringIO()):
            for metric in (Bleu(4), Rouge(), Cider()):
                metric.compute_score(references, results)

    def ours() -> None:
        UNICODE.split_chunk.cache_clear()
        score_captions([t[0] for t in texts], [t[1:] for t in texts], "bleu,rouge,cider")

    return [Row("metrics", ours, peer if shutil.which("java") else None)]


def _random_detector(folder: Path) -> Path:
    """DETR with a ResNet-50, with COCO's names and random weights."""
    from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

    labels = dict(enumerate(ConceptRun.load(BUNDLED, "cpu").classes))
    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), id2label=labels)
    DetrForObjectDetection(config).save_pretrained(folder)
    DetrImageProcessor().save_pretrained(folder)
    return folder


def photos(folder: Path, device: torch.device, *, offline: bool, quick: bool) -> list[Row]:
    """A folder of 640 x 480 JPEGs to captions, against transformers' detection pipeline alone.

    `photos` has each side's defaults. In `photos_fp32`, our detector runs as the peer's does.
    """
    from transformers import logging, pipeline

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    count = 1 if quick else 8 if device.type == "cpu" else 64
    paths = [folder / f"{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        with Image.open(sample_photo(("coffee", "chelsea")[number % 2])) as photo:
            photo.rotate(number % 8).resize((640, 480)).save(path)
    detector, settings = None, {}
    if offline:  # Random weights are sure of nothing, so each photo keeps its best few objects.
        detector = _random_detector(folder / "detr")
        settings = {"detector.min_score": 0, "detector.max_objects": 8, "concepts.model": None}
    default, full = (
        Pipeline(detector=detector, overrides=settings | changes, device=str(device))
        for changes in ({}, FULL_SIZE)
    )
    detect = pipeline("object-detection", default.recipes[0].detector.model, device=device)
    peer = partial(detect, list(map(str, paths)))
    return [
        Row("photos", partial(default.caption, paths), peer, compute_dtype("auto", device)),
        Row("photos_fp32", partial(full.caption, paths), peer, torch.float),
    ]
