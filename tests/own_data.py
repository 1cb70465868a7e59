"""Small COCO-style files of one's own photos, numbered from 1."""

from toy import write

from graphcap.data.store import Store


def _images(names, ids, **fields):
    ids = ids or range(1, len(names) + 1)
    return [{"id": n, "file_name": name, **fields} for n, name in zip(ids, names, strict=True)]


def boxes(path, names, labels=None, ids=None, size=(64, 48)):
    """One box for each image."""
    images = _images(names, ids, width=size[0], height=size[1])
    labels = labels or ["cat"] * len(names)
    document = {
        "images": images,
        "categories": [{"id": n, "name": label} for n, label in enumerate(labels)],
        "annotations": [
            {"image_id": image["id"], "category_id": n, "bbox": [1, 1, 9, 9]}
            for n, image in enumerate(images)
        ],
    }
    return write(path, document)


def captions(path, names, texts=None, ids=None):
    """One caption for each image."""
    images = _images(names, ids)
    pairs = zip(images, texts or ["a cat"] * len(names), strict=True)
    annotations = [{"image_id": image["id"], "caption": text} for image, text in pairs]
    return write(path, {"images": images, "annotations": annotations})


def contents(folder):
    """A store's labels and captions, by the id that it reports."""
    store = Store(folder)
    records = map(store.record, range(len(store)))
    return {
        image_id: ([item.label for item in record.objects], record.captions)
        for (_, image_id), record in zip(store.identities, records, strict=True)
    }
