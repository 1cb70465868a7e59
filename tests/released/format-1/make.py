"""Writes the folders beside it into the current one. See README.md."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
from toy import TINY, TINY_RELATIONS, Toy
from trained import logged

from graphcap import ablate, evaluate, prepare, train
from graphcap.experiments.tuning import fuse

STEPS = {"train.epochs": 40, "train.max_steps": 90, "train.validate_every": 30}
SIZES = {"nodes.channels": 6, "decoder.embedding": 6, "decoder.hidden": 8, "decoder.attention": 4}
CAPTIONER = TINY | STEPS | SIZES
LABELS_ONLY = CAPTIONER | {"nodes.inputs": ["labels"]}
LAYERS = {"model.hidden": 4, "model.object_layers": 1, "model.edge_layers": 1}

Path("toy").mkdir()
toy = Toy(Path("toy"))
features = toy.features | {"features.backbone": "timm/test_resnet"}
prepare("store", toy.graphs, toy.captions, images=toy.photos, overrides=features)
table = pa.ipc.open_file(Path("store/images.arrow").read_bytes()).read_all()
photos = [f"/photos/{name}" for name in table["file_name"].to_pylist()]
table = table.set_column(table.column_names.index("photo"), "photo", [photos])
with pa.ipc.new_file("store/images.arrow", table.schema) as file:
    file.write_table(table)

train("store", "run", encoder="gat", overrides=CAPTIONER)
train("store", "spatial", encoder="gated-gcn", overrides=LABELS_ONLY | {"view": "spatial"})
fuse(["run", "spatial"], "store", "fused", [0.6])
relations = TINY_RELATIONS | STEPS | LAYERS | {"model.pair_width": 8}
train("store", "relations", "motifnet-layout", overrides=relations)
ablate("store", "ablation", encoders=["none", "gat"], seeds=1, overrides=LABELS_ONLY)

expected = {"settings": LABELS_ONLY, "scores": {}, "captions": {}}
for name in ("run", "fused", "relations"):
    result = evaluate(name, "store", metrics="bleu,rouge,cider", modes=["predcls"], output="c.json")
    expected["scores"][name] = {key: x for key, x in result.items() if isinstance(x, float)}
    if name != "relations":
        expected["captions"][name] = json.loads(Path("c.json").read_text())
train("store", shutil.copytree("run", "resumed"), overrides={"train.max_steps": 96}, resume=True)
expected["resumed_loss"] = logged(Path("resumed"), "loss")[-1]
Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")

for folder in ("toy", "spatial", "resumed"):
    shutil.rmtree(folder)
for name in ("c.json", "relations/last.safetensors", "ablation/report.html", "ablation/.lock"):
    Path(name).unlink()
