"""Finds a run's training images in a store."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from graphcap.data.identity import LAST_COCO_ID, Catalog, Identity, are_consecutive, may_be_coco_ids
from graphcap.data.store import Store
from graphcap.formats.file_names import is_plain_number
from graphcap.formats.records import BARE, COCO, PHOTO, VISUAL_GENOME, ImageId
from graphcap.runs.folder import is_run, read_manifest
from graphcap.runs.trained_on import TrainedOn, Traits, read_trained_on, traits_of


class Overlap(Struct):
    """The indices of a store's images, by how they stand to a run's training images.

    Attributes:
        seen: It was trained on them.
        namesakes: They have the name of a training image, but another shape, photo or captions.
        doubtful: They have the id of one, and nothing says whether the ids are of one data set.
    """

    seen: set[int] = set()
    namesakes: set[int] = set()
    doubtful: set[int] = set()


def find_overlap(folder: Path, store: Store, indices: Sequence[int]) -> Overlap | None:
    """Which of these images the run in `folder` was trained on, if it says."""
    record = read_trained_on(folder)
    if record is None or not record.complete:
        return None
    overlap = Overlap(_by_coco_id(record, store, indices))
    _add_by_name(overlap, record, store, indices)
    if own := _by_unverified_id(record.unverified, store, indices):
        ids = {store.identities[index][1] for index in store.split("train")}
        is_its_split = len(ids ^ set(record.unverified)) <= len(ids) / 10
        if is_its_split or store.manifest.format_version == 1:  # There, ids are all that count.
            overlap.seen |= own
        else:
            overlap.seen |= {index for index in own if store.images[index].is_bare}
            overlap.doubtful = own - overlap.seen
    if record.unverified and is_run(folder) and read_manifest(folder).data == store.manifest.digest:
        # Its own store, even if most of its ids are COCO's, from the run that it began with.
        listed, training = set(record.unverified), set(store.split("train").tolist())
        overlap.seen |= {
            n for n in training.intersection(indices) if store.identities[n][1] in listed
        }
    return overlap


def _by_coco_id(record: TrainedOn, store: Store, indices: Sequence[int]) -> set[int]:
    """On either side, ids that no name confirms are COCO's unless they are counted off."""
    coco_ids, genome_ids = set[ImageId](record.coco), set(record.genome)
    bare = [*record.unverified, *(item.image_id for item in record.others if not item.file_name)]
    trained = coco_ids | set(bare if may_be_coco_ids(bare, store.catalog.by_coco_id) else ())
    if not may_be_coco_ids((i.image_id for i in store.images if i.is_bare), record.coco):
        coco_ids = set()
    numbered = [image.coco_id for image in store.images if is_plain_number(image.file_name)]
    if not may_be_coco_ids(filter(None, numbered), trained):
        trained = trained.difference(numbered)
    by_source = {COCO: trained, BARE: coco_ids, VISUAL_GENOME: genome_ids}
    return {
        index
        for index in indices
        if store.identities[index][1] in by_source.get(store.identities[index][0], ())
        or (
            store.images[index].source == VISUAL_GENOME
            and store.images[index].image_id in genome_ids
        )
    }


def _add_by_name(overlap: Overlap, record: TrainedOn, store: Store, indices: Sequence[int]) -> None:
    if not record.others:
        return
    catalog = Catalog(
        {t: (Identity(PHOTO, t.image_id, None, t.file_name, ""),) for t in record.others}
    )
    by_id: dict[ImageId, list[Traits]] = {}
    for item in record.others:
        by_id.setdefault(item.image_id, []).append(item)
    indices = [index for index in indices if index not in overlap.seen]
    for index, traits in zip(indices, traits_of(store, indices), strict=True):
        image = store.images[index]
        matches = catalog.candidates(image.file_name)
        if image.coco_id is None:
            matches += [
                t for t in by_id.get(image.image_id, ()) if image.is_bare or not t.file_name
            ]
        if matches:
            is_other = all(map(traits.contradicts, matches))
            (overlap.namesakes if is_other else overlap.seen).add(index)


def _by_unverified_id(ids: Sequence[ImageId], store: Store, indices: Sequence[int]) -> set[int]:
    """The images with one of these as their own id, unless the ids are evidently COCO's."""
    own = {
        index: image.image_id
        for index, image in enumerate(store.images)
        if image.coco_id is None and image.source != VISUAL_GENOME
    }
    trained = set(ids)
    if not are_consecutive(ids) and len(trained.intersection(own.values())) < len(trained) / 2:
        bare = {image.image_id for image in store.images if image.is_bare}
        bare = set() if are_consecutive(bare) else bare
        trained = {n for n in ids if n in bare or not isinstance(n, int) or n > LAST_COCO_ID}
    return {index for index in indices if own.get(index) in trained}
