"""What decides a cell's result, as a digest: its config, its data, its start and the code."""

import inspect
import json
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any

import graphcap
from graphcap.captioning.config import CaptioningConfig
from graphcap.data.store import Store
from graphcap.encoders.registry import ENCODERS, is_own
from graphcap.experiments.ablation.parts import parts_of
from graphcap.metrics.registry import METRICS, Metric
from graphcap.metrics.table import GROUPS, built_in_terms
from graphcap.parsing.caption_scores import parser_signature
from graphcap.runs.folder import WEIGHTS_FILE
from graphcap.runs.saved_config import FORMAT_1_KEYS, read_whole_config
from graphcap.runs.sources import files_digest, library_digest, source_digest, state_digest
from graphcap.runtime.registry import split_options
from graphcap.runtime.settings import flatten, override

# A cell reads a finished store, and only its own encoder.
_WITHOUT_EFFECT = {
    *("report", "preparation", "formats", "vision", "relations", "detection", "samples", "presets"),
    *("encoders", "ablation", "tuning.py", "export.py", "outputs.py", "progress.py"),
}


@cache
def _shared_code_digest() -> str:
    """Taken once, since a process goes on running the code that it has imported."""
    root = Path(graphcap.__file__).parent
    files = root.rglob("*.py")
    return files_digest(f for f in files if _WITHOUT_EFFECT.isdisjoint(f.relative_to(root).parts))


@cache
def _features_digest(data: Path, modified: int) -> str:
    return Store(data).features.digest()


def metric_fingerprint(metric: Metric) -> str:
    """Its name, with the digest of a plug-in's code or of a graph metric's parser."""
    if metric.is_built_in:
        return "@".join([metric.name, *_parsers(metric.name)])
    code = source_digest(METRICS, metric.name) + state_digest(METRICS, metric.name)
    return f"{metric.name}@{blake2b(code.encode(), digest_size=8).hexdigest()}"


def _parsers(metric: str | None) -> list[str]:
    return [
        parser_signature(**split_options(name + options)[1])
        for _, name, options in built_in_terms(metric or "")
        if name in ("graph", *GROUPS["graph"])
    ]


def fingerprint(values: dict[str, Any], data: Path, init: Path | None, state: str) -> str:
    """The same for all seeds of a system. `state` is that of its parts before any has run."""
    config = CaptioningConfig.resolve(values)
    settings = config.model_dump(exclude={"train": {"checkpoint_every", "seed"}})
    more = [_shared_code_digest(), library_digest(config.encoder.name), state]
    more += [source_digest(*part) for part in parts_of(config)]
    more += [*_parsers(config.loss.reward), *_parsers(config.train.metric)]
    store = Store(data)
    if store.manifest.format_version == 1 and len(store.features):  # Its digest omits them.
        more.append(_features_digest(data.resolve(), store.features.path.stat().st_mtime_ns))
    return _digest(settings, data, init, more)


def format_1_fingerprint(values: dict[str, Any], data: Path, init: Path | None, run: Path) -> str:
    """As the study of format 1 that trained `run` took it.

    A setting that it did not know counts only if it is neither the default nor how `run` behaves.
    """
    config, trained = CaptioningConfig.resolve(values), dict(flatten(read_whole_config(run)))
    chosen = dict(flatten(config.model_dump(exclude_defaults=True)))
    chosen.pop("loss.sampled_words", None)  # It estimates the loss that those cells had.
    settings = {
        key: value
        for key, value in flatten(config.model_dump(exclude={"train": {"checkpoint_every"}}))
        if key in FORMAT_1_KEYS
        or key.startswith("encoder.")
        or (key in chosen and value != trained.get(key))
    }
    source = source_digest(ENCODERS, config.encoder.name)
    if not (source or is_own(config.encoder.name)):  # Defined in a notebook.
        methods = filter(inspect.isfunction, vars(ENCODERS.find(config.encoder.name)).values())
        source = blake2b("".join(map(inspect.getsource, methods)).encode()).hexdigest()
    return _digest(override({}, settings), data, init, [source])


def _digest(settings: dict[str, Any], data: Path, init: Path | None, more: list[str]) -> str:
    manifest = Store(data).manifest
    parts = [settings, manifest.digest, manifest.extractor, *more]
    digest = blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=16)
    if init:
        digest.update((init / WEIGHTS_FILE).read_bytes())
    return digest.hexdigest()
