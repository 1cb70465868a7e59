"""One scene, written in every format: a brown horse that a man rides, in a 200 x 100 photo."""

import base64

import h5py
import numpy as np
from toy import write

MAN, HORSE = (50, 0, 50, 50), (25, 25, 150, 75)
BOXES = [[0.25, 0, 0.5, 0.5], [0.125, 0.25, 0.875, 1]]
COCO_ID, GENOME_ID = 42, 7
FILE_NAME = "COCO_val2014_000000000042.jpg"


def xyxy(box, scale=1):
    x, y, w, h = (scale * value for value in box)
    return [x, y, x + w, y + h]


def genome_object(object_id, box, **fields):
    return {"object_id": object_id, **dict(zip("xywh", box, strict=True)), **fields}


def image_data(folder, *others):
    image = {"image_id": GENOME_ID, "width": 200, "height": 100, "coco_id": COCO_ID}
    url = {"url": f"https://example.org/VG_100K_2/{GENOME_ID}.jpg"}
    return write(folder / "image_data.json", [*others, image | url])


def scene_graph(**changes):
    objects = [
        genome_object(1, MAN, names=["man"]),
        genome_object(2, HORSE, names=["horse"], attributes=["brown"]),
    ]
    link = {"predicate": "ride", "subject_id": 1, "object_id": 2}
    return {"image_id": GENOME_ID, "objects": objects, "relationships": [link]} | changes


def scene_graphs(folder):
    image_data(folder)
    return [write(folder / "scene_graphs.json", [scene_graph()])]


def separate_files(folder):
    image_data(folder)
    man = genome_object(1, MAN, names=["man"], merged_object_ids=[9])
    horse = genome_object(2, HORSE, names=["horse"])
    # In 1.4, a relation may still name an object that has since been merged into another.
    link = {
        "predicate": "RIDE",
        "subject": genome_object(9, (0, 0, 9, 9), name="guy"),
        "object": horse,
    }
    parts = {
        "relationships": [link],
        "objects": [man, horse],
        "attributes": [horse | {"attributes": ["brown"]}],
    }
    return [write(folder / f"{key}.json", [{"id": GENOME_ID, key: parts[key]}]) for key in parts]


def vg150(folder, **changes):
    image_data(folder, {"image_id": 1592, "width": 1, "height": 1})
    names = {"idx_to_label": {"1": "horse", "2": "man"}, "idx_to_predicate": {"1": "ride"}}
    write(folder / "VG-SGG-dicts.json", names | {"idx_to_attribute": {"1": "brown"}})
    arrays = {
        "split": [0],
        "img_to_first_box": [1],
        "img_to_last_box": [2],
        "img_to_first_rel": [0],
        "img_to_last_rel": [0],
        "boxes_1024": [[1, 1, 1, 1], [384, 128, 256, 256], [512, 320, 768, 384]],
        "labels": [[1], [2], [1]],
        "attributes": [[0, 0], [0, 0], [1, 0]],
        "relationships": [[1, 2]],
        "predicates": [[1]],
    }
    with h5py.File(folder / "VG-SGG.h5", "w") as file:
        for key, values in (arrays | changes).items():
            file[key] = np.array(values, dtype=np.int32)
    return [folder / "VG-SGG.h5"]


def gqa(folder, relations=({"name": "ride", "object": "2"},)):
    image_data(folder)
    objects = {
        "1": genome_object(1, MAN, name="man", relations=relations),
        "2": genome_object(2, HORSE, name="horse", attributes=["brown"], relations={}),
    }
    return [
        write(folder / "gqa.json", {GENOME_ID: {"width": 200, "height": 100, "objects": objects}})
    ]


def psg(folder, relations=((0, 1, 0),)):
    objects = [{"bbox": xyxy(MAN), "category_id": 0}, {"bbox": xyxy(HORSE), "category_id": 1}]
    image = {"image_id": "7", "coco_image_id": "42", "file_name": "train2017/000000000042.jpg"}
    image |= {"width": 200, "height": 100, "annotations": objects, "relations": relations}
    names = {"thing_classes": ["man"], "stuff_classes": ["horse"], "predicate_classes": ["ride"]}
    return [write(folder / "psg.json", {"data": [image], "test_image_ids": ["7"], **names})]


def coco_document():
    return {
        "images": [{"id": COCO_ID, "file_name": FILE_NAME, "width": 200, "height": 100}],
        "categories": [{"id": 5, "name": "horse"}, {"id": 3, "name": "man"}],
        "annotations": [
            {"id": 10, "image_id": COCO_ID, "category_id": 3, "bbox": list(MAN)},
            {"id": 11, "image_id": COCO_ID, "category_id": 5, "bbox": list(HORSE)},
        ],
        "rel_categories": [{"id": 1, "name": "ride"}],
        "rel_annotations": [{"id": 1, "subject_id": 10, "object_id": 11, "predicate_id": 1}],
    }


def coco(folder):
    return [write(folder / "graphs.json", coco_document())]


def benchmark(folder, pairs=((0, 1),)):
    from PIL import Image

    Image.new("RGB", (200, 100)).save(folder / FILE_NAME)
    info = {
        "idx_to_files": [str(folder / FILE_NAME)],
        "ind_to_classes": ["__background__", "horse", "man"],
        "ind_to_predicates": ["__background__", "ride"],
    }
    write(folder / "custom_data_info.json", info)
    graph = {
        "bbox": [xyxy(MAN, 5), xyxy(HORSE, 5)],
        "bbox_labels": [2, 1],
        "bbox_scores": [0.9, 0.8],
    }
    graph |= {
        "rel_pairs": pairs,
        "rel_labels": [1],
        "rel_scores": [0.7],
        "rel_all_scores": [[0.3, 0.7]],
    }
    return [write(folder / "custom_prediction.json", {"0": graph})]


def captions(folder, image_id=COCO_ID):
    image = {"id": image_id, "width": 200, "height": 100}
    annotation = {"id": 1, "image_id": image_id, "caption": "A man rides a horse."}
    return write(folder / "captions.json", {"images": [image], "annotations": [annotation]})


REGIONS = np.array([xyxy(HORSE), [0, 0, 10, 10], [52, 0, 100, 50]], dtype=np.float32)
FEATURES = np.arange(12, dtype=np.float32).reshape(3, 4)


def tsv_row(image_id=COCO_ID, features=FEATURES):
    encoded = [base64.b64encode(array.tobytes()).decode() for array in (REGIONS, features)]
    return "\t".join([str(image_id), "200", "100", "3", *encoded]) + "\r\n"


def bottom_up_tsv(folder):
    (folder / "features.tsv.0").write_text(tsv_row())
    return folder / "features.tsv.0"


def bottom_up_folders(folder):
    for part in ("att", "box"):
        (folder / f"cocobu_{part}").mkdir()
    np.savez_compressed(folder / "cocobu_att" / f"{COCO_ID}.npz", feat=FEATURES)
    np.save(folder / "cocobu_box" / f"{COCO_ID}.npy", REGIONS)
    return folder / "cocobu_att"


GRAPH_FORMATS = [scene_graphs, separate_files, vg150, gqa, psg, coco, benchmark]
