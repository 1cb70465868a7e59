"""The gated GCN, the caption metrics, and the whole chain on photos."""

import contextlib
import io
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from benchmarks.peers import xmodaler_encoder
from benchmarks.rows import Row
from benchmarks.up_down import generated_caption
from graphcap import Labels, Pipeline, SceneGraph
from graphcap.captioning.model import Captioner
from graphcap.encoders.gated_gcn import DIRECTIONS, GatedGCN, Messages
from graphcap.metrics.captions import score_captions
from graphcap.runs.folder import BUNDLED
from graphcap.runtime.devices import compute_dtype
from graphcap.samples import sample_photo
from graphcap.text.lexers import UNICODE

LABELS = 20
NAMES = Labels(("region",), tuple(map(str, range(LABELS))))


def _batch(graphs: int, nodes: int, edge_index: Tensor, edge_type: Tensor) -> SceneGraph:
    label, ptr = edge_type.new_zeros(graphs * nodes), torch.arange(graphs + 1) * nodes
    fields = {"label": label, "edge_index": edge_index, "edge_type": edge_type}
    return SceneGraph.batched(fields, NAMES, ptr)


def dense_gcn(peers: Path | None, device: torch.device) -> Iterator[Row]:
    """Forward and backward over 10 graphs of 36 x 2048, with 85% of the pairs linked."""
    table = (torch.rand(10, 36, 36) < 0.85) * torch.randint(1, LABELS + 1, (10, 36, 36))
    table *= 1 - torch.eye(36, dtype=torch.long)
    graph, subject, target = table.nonzero().T
    ends = torch.stack([subject, target]) + 36 * graph
    batch = _batch(10, 36, ends, table[graph, subject, target] - 1).to(device)
    x, table = torch.randn(10, 36, 2048, device=device), table.to(device)
    ours = GatedGCN(2048, LABELS, norm=False).to(device)
    peer = xmodaler_encoder(peers, 2048, LABELS) if peers else None
    yield Row(
        (lambda: peer(x, table).sum().backward()) if peer else None,
        {"gated_gcn_fp32": (lambda: ours(x.flatten(0, 1), batch).sum().backward(), torch.float)},
    )


def sparse_gcn(device: torch.device) -> Iterator[Row]:
    """8 graphs of 1,000 nodes and 3,000 edges, against a message per edge."""
    ends = torch.randint(1000, (2, 24_000)) + 1000 * torch.arange(8).repeat_interleave(3000)
    batch = _batch(8, 1000, ends, torch.randint(LABELS, (24_000,))).to(device)
    x, encoder = torch.randn(8000, 256, device=device), GatedGCN(256, LABELS, norm=False).to(device)

    def per_edge() -> None:
        weights, messages = dict(encoder.layers[0].named_parameters()), Messages(batch, LABELS)
        sent = (x @ weights["transform.weight"].T).view(8000 * DIRECTIONS, -1)
        sent = sent.index_select(0, messages.source) + weights["label_bias"].index_select(
            0, messages.label
        )
        gate = (x @ weights["gate.weight"].T).flatten()[messages.source]
        gate = (gate + weights["label_gate"][messages.label]).sigmoid()
        summed = torch.zeros_like(x).index_add(0, messages.receiver, gate[:, None] * sent)
        (x + summed.relu()).sum().backward()

    yield Row(
        per_edge, {"sparse_gcn_fp32": (lambda: encoder(x, batch).sum().backward(), torch.float)}
    )


def metrics() -> Iterator[Row]:
    """BLEU, ROUGE-L and CIDEr-D of 5,000 images from raw text. The peer's tokenizer needs Java."""
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    generator = np.random.default_rng(0)
    texts = [
        [" ".join(generated_caption(generator)).capitalize() + "." for _ in range(6)]
        for _ in range(5000)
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

    yield Row(peer if shutil.which("java") else None, {"metrics": (ours, None)})


def _random_detector(folder: Path) -> Path:
    """DETR with a ResNet-50, with COCO's names and random weights."""
    from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

    labels = dict(enumerate(Captioner.load(BUNDLED, "cpu").names.objects[1:]))
    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), id2label=labels)
    DetrForObjectDetection(config).save_pretrained(folder)
    DetrImageProcessor().save_pretrained(folder)
    return folder


def photos(folder: Path, device: torch.device, offline: bool) -> Iterator[Row]:
    """A folder of 640 x 480 JPEGs to captions, against transformers' detection pipeline alone."""
    from transformers import logging, pipeline

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    paths = [folder / f"{number}.jpg" for number in range(8 if device.type == "cpu" else 64)]
    for number, path in enumerate(paths):
        with Image.open(sample_photo(("coffee", "chelsea")[number % 2])) as photo:
            photo.rotate(number % 8).resize((640, 480)).save(path)
    if offline:  # Random weights are sure of nothing, so each photo keeps its best few objects.
        settings = {"pruning.min_score": 0, "detector.max_objects": 8}
        ours = Pipeline(None, _random_detector(folder / "detr"), None, None, settings, str(device))
    else:
        ours = Pipeline(device=str(device))
    peer = pipeline("object-detection", ours.recipes[0].detector.model, device=device)
    yield Row(
        lambda: peer(list(map(str, paths))),
        {"photos": (lambda: ours.caption(paths), compute_dtype("auto", device))},
    )
