"""A generated data set, in which the caption follows from the graph."""

import json
import os
import random
import socket
import subprocess
import sys

import torch
from PIL import Image, ImageDraw

COLOURS = {"person": "red", "horse": "blue", "dog": "green", "cup": "yellow"}
LABELS = list(COLOURS)
PREDICATES = ["on", "next to"]

TINY = {
    "nodes.channels": 16,
    "decoder.embedding": 16,
    "decoder.hidden": 32,
    "decoder.attention": 8,
    "decoder.dropout": 0.1,
    "train.batch_size": 8,
    "train.max_steps": 4,
    "train.warmup_steps": 0,
    "train.learning_rate": 0.02,
    "train.precision": "fp32",
}
REWARDED = {
    "train.batch_size": 16,
    "train.epochs": 20,
    "train.learning_rate": 5e-3,
    "train.val_images": 0,
    "train.warmup_steps": 0,
}
TINY_RELATIONS = {
    "model.hidden": 16,
    "model.pair_width": 32,
    "model.label_embedding": 8,
    "model.union_channels": 4,
    "model.edge_layers": 2,
    "train.batch_size": 8,
    "train.max_steps": 3,
    "train.precision": "fp32",
}
TINY_DETECTOR = {
    "model.backbone": "timm/resnet10t",
    "model.pretrained": False,
    "model.size": 64,
    "model.anchors": [16, 32],
    "model.channels": 16,
    "model.hidden": 32,
    "model.proposals": 20,
    "model.sampled_regions": 16,
    "train.batch_size": 2,
    "train.max_steps": 2,
    "train.val_images": 2,
}
MODELS = {
    "default": TINY | {"loss.scheduled_sampling": 0.5, "search.no_repeat": 2},
    "g-lstm-enc-att": TINY | {"control": "rewired", "loss.label_smoothing": 0.1},
    "gcn-lstm-early-after": TINY | {"loss.name": "self-critical", "loss.baseline": "greedy"},
    "up-down": TINY | {"decoder.name": "transformer", "encoder.name": "graph-transformer"},
    "motifnet": TINY_RELATIONS,
    "motifnet-layout": TINY_RELATIONS | {"model.multi_label": True},
    "pair-classifier": TINY_RELATIONS,
}
DETECTING = {"detector.size": 64, "detector.precision": "fp32", "pruning.min_score": 0.01}


def flags(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def in_two_processes(*arguments, launcher="torchrun"):
    """Runs Python's arguments on the CPU, and gives what they print."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = {
        "torchrun": f"torch.distributed.run --nproc-per-node 2 --master-port {port}",
        # Without --multi_gpu it would want MPI. With it and no GPU, graphcap takes the CPU.
        "accelerate": "accelerate.commands.launch --multi_gpu --num_processes 2 "
        f"--main_process_port {port}",
    }[launcher]
    return subprocess.check_output(
        [sys.executable, "-m", *command.split(), *arguments],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        timeout=240,
    )


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return path


class Toy:
    """64 images of two boxes: the first is on the second, or next to it. Splits are 48 / 8 / 8."""

    features = {  # noqa: RUF012
        "features.backbone": "timm/resnet10t",
        "features.pretrained": False,
        "features.size": 64,
        "features.stride": 16,
        "features.precision": "fp32",
    }

    def __init__(self, folder):
        self.folder, self.photos = folder, folder / "photos"
        self.photos.mkdir()
        generator = random.Random(0)
        images, objects, relations, captions = [], [], [], []
        for image in range(1, 65):
            name = f"COCO_val2014_{image:012}.jpg"
            images.append({"id": image, "file_name": name, "width": 80, "height": 64})
            labels, predicate = generator.sample(range(4), 2), generator.randrange(2)
            x, y = generator.randrange(20), generator.randrange(10)
            boxes = [x, y, 24, 22], [x + 30 * predicate, y + 26 * (1 - predicate), 26, 24]
            photo = Image.new("RGB", (80, 64), "white")
            for label, (left, top, width, height) in zip(labels, boxes, strict=True):
                corners = left, top, left + width, top + height
                ImageDraw.Draw(photo).rectangle(corners, COLOURS[LABELS[label]])
                box = {"bbox": [left, top, width, height], "category_id": label}
                objects.append({"id": len(objects), "image_id": image, **box})
            photo.save(self.photos / name)
            ends = {"subject_id": len(objects) - 2, "object_id": len(objects) - 1}
            relations.append({"id": image, "image_id": image, "predicate_id": predicate, **ends})
            text = f"{LABELS[labels[0]]} {PREDICATES[predicate]} a {LABELS[labels[1]]}"
            for caption in (f"A {text}.", f"a {text}", f"There is a {text}"):
                captions.append({"id": len(captions), "image_id": image, "caption": caption})

        def named(names):
            return [{"id": index, "name": name} for index, name in enumerate(names)]

        instances = {"images": images, "annotations": objects, "categories": named(LABELS)}
        edges = {"rel_annotations": relations, "rel_categories": named(PREDICATES)}
        self.instances = write(folder / "instances.json", instances)
        self.graphs = write(folder / "graphs.json", instances | edges)
        self.captions = write(folder / "captions.json", {"images": images, "annotations": captions})
        (folder / "splits").mkdir()
        for split, ids in (
            ("train", range(1, 49)),
            ("val", range(49, 57)),
            ("test", range(57, 65)),
        ):
            (folder / "splits" / f"{split}.txt").write_text("\n".join(map(str, ids)))

    def photo(self, image=1):
        return self.photos / f"COCO_val2014_{image:012}.jpg"


def write_detector(folder, kind="Detr"):
    import transformers

    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, out_features=["stage4"]
    )
    sizes = {
        f"{part}_{key}": value
        for part in ("encoder", "decoder")
        for key, value in (("layers", 1), ("ffn_dim", 16), ("attention_heads", 2))
    }
    labels = dict(enumerate(LABELS))
    config = getattr(transformers, f"{kind}Config")(
        backbone_config=backbone, d_model=32, num_queries=5, id2label=labels, **sizes
    )
    torch.manual_seed(0)
    model = getattr(transformers, f"{kind}ForObjectDetection")(config)
    for name, parameter in model.named_parameters():
        if parameter.dim() > 1 and "backbone" not in name:
            torch.nn.init.normal_(parameter, std=0.3)
    for name, statistic in model.named_buffers():
        if name.endswith("running_var"):
            statistic.uniform_(0.7, 1.3)
    model.save_pretrained(folder)
    getattr(transformers, f"{kind}ImageProcessor")().save_pretrained(folder)
    return folder


PLUG_IN = """
import torch

class Mine(torch.nn.Module):
    def __init__(self, channels, num_edge_types, scale=1.0):
        super().__init__()
        self.scale, self.labels = scale, torch.nn.Embedding(num_edge_types, channels)

    def forward(self, x, graph):
        subject, target = graph.edge_index
        return x.index_add(0, target, self.scale * x[subject] * self.labels(graph.edge_type))
"""
