"""A run's config.toml. It holds every setting, so one that is absent was lost: no default fits."""

from pathlib import Path
from typing import Any

import tomli_w

from graphcap.runs.folder import CONFIG_FILE, MANIFEST_FILE, damaged, read_manifest
from graphcap.runs.migrations import read_config
from graphcap.runs.recipe import Recipe
from graphcap.runs.tasks import TASKS, find_task
from graphcap.runtime.errors import GraphcapError, some
from graphcap.runtime.outputs import whole_file
from graphcap.runtime.settings import Settings, flatten

_SETTLED = {"view", "boxes", "nodes.inputs", "text.pieces", "text.copying"}
_SETTLED |= {"pruning.min_score", "pruning.max_objects"}
"""Open in a preset, and filled in from the data when a captioner is made."""

_FORMAT_1_KEYS = """
    control decoder.attention decoder.batch_norm decoder.dropout decoder.embedding decoder.heads
    decoder.hidden decoder.layers decoder.name edges.per_pair edges.threshold encoder.name flip
    fusion loss.baseline loss.label_smoothing loss.name loss.samples loss.scheduled_sampling
    loss.temperature members model.anchors model.backbone model.channels model.dropout
    model.edge_layers model.freeze_backbone model.frequency_bias model.frequency_smoothing
    model.hidden model.label_decoder model.label_embedding model.label_noise model.multi_label
    model.name model.nms model.object_layers model.order model.pair_width model.pixels
    model.pretrained model.proposals model.recurrent_dropout model.sampled_regions model.size
    model.stride model.union_channels nodes.attributes nodes.channels nodes.dropout nodes.inputs
    nodes.min_count nodes.project_features pruning.best_predicate pruning.max_objects
    pruning.max_relations pruning.merge_duplicates pruning.min_score sampling.flip
    sampling.foreground sampling.jitter sampling.per_image search.beam_size search.length_penalty
    search.max_words search.no_repeat search.precision second_view task text.commonest
    text.max_words text.min_count train.batch_size train.checkpoint_every train.clip_norm
    train.decay train.decay_every train.epochs train.learning_rate train.max_steps train.optimizer
    train.patience train.precision train.schedule train.seed train.val_images train.validate_every
    train.warmup_steps train.weight_decay view weights
"""
FORMAT_1_KEYS = frozenset(_FORMAT_1_KEYS.split())


def write_config(folder: Path, config: Settings) -> None:
    values = config.model_dump(exclude_none=True)
    # Last comes a section that ends in a required key, so a cut can never pass for an open setting.
    ordered = dict(sorted(values.items(), key=lambda item: item[0] == "train"))
    with whole_file(folder / CONFIG_FILE) as draft:
        draft.write_text(tomli_w.dumps(ordered), encoding="utf-8")


def read_whole_config(folder: Path) -> dict[str, Any]:
    manifest, file = read_manifest(folder), folder / CONFIG_FILE
    if manifest.task not in TASKS:
        raise damaged(folder / MANIFEST_FILE, f"there is no task '{manifest.task}'")
    try:
        Recipe.resolve(manifest.recipe or {})
    except GraphcapError as error:
        raise damaged(folder / MANIFEST_FILE, error) from None
    if not file.exists():
        raise damaged(file, "it is missing")
    saved = read_config(folder)
    try:
        config = find_task(manifest.task).config.resolve(saved)
    except GraphcapError as error:
        raise damaged(file, error) from None
    settings = flatten(config.model_dump())
    required = {key for key, value in settings if value is not None or key in _SETTLED}
    if manifest.format_version == 1:
        required &= FORMAT_1_KEYS - {"search.precision"}  # The bundled model is older than that.
    if lost := required - dict(flatten(saved)).keys():
        raise damaged(file, f"it lacks {some(sorted(lost), 3)}")
    return saved
