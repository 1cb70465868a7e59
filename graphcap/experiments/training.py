"""`train`: from a preset and a store to a run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphcap.captioning.config import FusionConfig
from graphcap.captioning.ensemble import encoder_for, write_fusion
from graphcap.data.store import Store
from graphcap.experiments.request import Request
from graphcap.experiments.results import TrainResult
from graphcap.graph.labels import Labels
from graphcap.preparation.prepare import as_store
from graphcap.presets import Preset, preset_values
from graphcap.runs import folder as files
from graphcap.runs.base import Run
from graphcap.runs.checkpoint import Progress, save_checkpoint
from graphcap.runs.folder import member_folder
from graphcap.runs.loop import Trainer
from graphcap.runs.objective import Objective
from graphcap.runs.saved_config import write_config
from graphcap.runs.tasks import CAPTIONING, find_part, find_task
from graphcap.runs.trained_on import record_images, write_trained_on
from graphcap.runtime.distributed import gather, is_first, sharing_work, wait_for_all
from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.isolation import isolated
from graphcap.runtime.modes import seeded
from graphcap.runtime.outputs import RUN, check_folder, draft_folder, install, recover, sole_writer
from graphcap.runtime.settings import Overrides, flatten, parse_overrides

log = logging.getLogger(__name__)

_FREE_ON_RESUME = {"train.max_steps", "train.checkpoint_every", "train.patience"}


class _Changed(GraphcapError):
    """The run to resume began with other data or settings."""


@isolated()
def train(
    data: Any,
    out: str | Path,
    preset: Preset | None = None,
    encoder: Any = None,
    overrides: Overrides = (),
    *,
    captions: Any = None,
    splits: Any = None,
    names: Labels | None = None,
    resume: bool = False,
    init: str | Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
) -> TrainResult:
    """Trains on a store or on graphs, and returns the run's steps, time and best validation scores.

    Args:
        data: A store, or graphs as `prepare` takes them, with `captions`, `splits` and `names`.
        out: The run's folder.
        preset: A preset's name, a TOML file or a dict.
        encoder: A name, `file.py:Class` or a class.
        overrides: Config keys, as a dict or as `--set` takes them.
        resume: Continue `out` exactly, or raise.
        init: The run whose best weights to start from: a folder, a hub id or "bundled".
        overwrite: Train in `OUT.unfinished`, and replace `out` once the new run is whole.
    """
    if resume and overwrite:
        raise GraphcapError("Give either --resume or --overwrite.")
    changes, out = parse_overrides(overrides), Path(out)
    task = changes.get("task", preset_values(preset or {}).get("task"))
    origin = files.run_folder(init, task) if init else None
    with (
        as_store(data, captions, splits, names) as store,
        sharing_work(device) as chosen,
        sole_writer(out) if is_first() else nullcontext(),
    ):
        request = Request(store, out, preset, encoder, changes, resume, origin, chosen)
        # The first process looks for all, since it is about to change what they would see.
        if not gather(is_first() and _replaces_a_run(request, overwrite))[0]:
            return _train(request)
        try:
            return _train_replacement(request)
        except _Changed as refusal:
            with suppress(_Changed):  # The command may be the one that began the old run.
                if files.is_run(out):
                    return _train(request)
            raise refusal


def _unfinished(out: Path) -> Path:
    out = out.resolve()
    return out.parent / f"{out.name}.unfinished"


def _replaces_a_run(request: Request, overwrite: bool) -> bool:
    """Refuses, before any work, what could not be replaced after it."""
    out, unfinished = request.out, _unfinished(request.out)
    recover(unfinished)
    if not request.resume:
        for folder in (out, unfinished):
            check_folder(folder, RUN, overwrite=overwrite, inputs=request.inputs())
    return files.is_run(unfinished) or (files.is_run(out) and not request.resume)


def _train_replacement(request: Request) -> TrainResult:
    out, unfinished = request.out, _unfinished(request.out)
    request = replace(request, out=unfinished, replacing=True)
    result = _train(request)
    if is_first():
        install(unfinished, out, RUN, overwrite=True, inputs=[request.store.root, request.init])
    wait_for_all()
    for place, member in enumerate(result.get("members", ())):
        member.run = str(member_folder(out, place))
    result.run = str(out)
    return result


def _train(request: Request) -> TrainResult:
    values = request.values()
    return find_part(values.get("task", CAPTIONING), "train")(request, values)


def train_model(request: Request, values: dict[str, Any]) -> TrainResult:
    return _fit(request, _set_up(request, values))


@contextmanager
def _new_folder(request: Request) -> Iterator[Path]:
    """As `output_folder`, under the lock that `train` holds."""
    with draft_folder(request.out) as draft:
        yield draft
        install(draft, request.out, RUN, overwrite=request.replacing)


def _set_up(request: Request, values: dict[str, Any]) -> Objective:
    """The run's objective, once its folder is ready to be continued."""
    task, store, out = values.get("task", CAPTIONING), request.store, request.out
    config_type, run_type, objective_type = find_task(task)
    config: Any = config_type.resolve(values)
    objective_type.training_images(store)
    offered = request.plug_ins()
    with seeded(config.train.seed, request.device):
        if request.resume:
            run = run_type.load(out, "cpu", overrides=offered, weights=False)
            _check_unchanged(run, config, store, out)
            run.config.train = config.train
        elif request.init:
            run = objective_type.adapt(run_type.restore(request.init, config), store)
        else:
            run = objective_type.new_run(config, store, request.device)
        run.config.train.log_to = config.train.log_to  # No saved or copied config has it.
        run.model.to(request.device)
        objective = objective_type(run, store)
        if not request.resume:
            objective.check_start(init=request.init is not None)

    if is_first() and request.resume:
        write_config(out, run.config)
    elif is_first():
        _create_folder(request, run, objective)
    return objective


def _fit(request: Request, objective: Objective) -> TrainResult:
    wait_for_all()
    if request.replacing:
        log.info(f"Training in {request.out}. The old run stays until this one is whole.")
    progress = Trainer(objective, request.out).fit()
    return TrainResult(
        run=str(request.out),
        steps=progress.step,
        seconds=round(progress.seconds, 1),
        parameters=sum(parameter.numel() for parameter in objective.model.parameters()),
        best_step=progress.best_step,
        val=progress.best,
        graphs_from_captions=objective.store.manifest.graphs_from_captions,
    )


def _create_folder(request: Request, run: Run, objective: Objective) -> None:
    run.manifest.data = request.store.manifest.digest
    run.manifest.versions = files.RunManifest(task=run.task).versions
    with _new_folder(request) as draft:
        run.describe_in(draft)
        write_trained_on(draft, record_images(request.store, objective.examples, request.init))
        save_checkpoint(draft, run.model, None, Progress())


def _check_unchanged(run: Run, config: Any, store: Store, out: Path) -> None:
    cure = f"Continue it as it began, or start a new run from its weights with --init {out}."
    if run.manifest.data != store.manifest.digest:
        raise _Changed(f"{out} was trained on other data than {store.root}. {cure}")
    saved, asked = dict(flatten(run.config.model_dump())), dict(flatten(config.model_dump()))
    for key in sorted((saved.keys() | asked.keys()) - _FREE_ON_RESUME):
        if saved.get(key) != asked.get(key):
            raise _Changed(f"{out} has {key} = {saved.get(key)}, not {asked.get(key)}. {cure}")


def train_members(request: Request, values: dict[str, Any]) -> TrainResult:
    """Late fusion trains its members one after another, each as a run inside this one."""
    own = {key: values[key] for key in FusionConfig.model_fields if key in values}
    config, out = FusionConfig.resolve(own), request.out
    if len(config.members) < 2 or len(config.weights) != len(config.members):
        raise GraphcapError("Late fusion needs two or more `members`, and as many `weights`.")
    shared = dict(flatten({k: values[k] for k in values.keys() - {"task", "members", "weights"}}))

    # All members begin together, so that a bare --resume finds each with its settings.
    if not request.resume and is_first():
        with _new_folder(request) as draft:
            for place, preset in enumerate(config.members):
                member = replace(request, out=member_folder(draft, place), changes=shared)
                if request.init:
                    member.init = member_folder(request.init, place)
                    member.encoder = encoder_for(member.init, request.encoder)
                    member.preset = None if request.preset is None else {}
                else:
                    member.preset = preset
                search = _set_up(member, member.values()).run.config.search
            config.search.max_words = search.max_words  # As the members settled it.
            write_fusion(draft, config)
    wait_for_all()

    members = []
    for folder in (member_folder(out, place) for place in range(len(config.members))):
        encoder = encoder_for(folder, request.encoder)
        member = replace(
            request, out=folder, preset=None, encoder=encoder, changes=shared, resume=True
        )
        members.append(_fit(member, _set_up(member, member.values())))
    totals = {key: sum(run[key] for run in members) for key in ("steps", "seconds", "parameters")}
    return TrainResult(run=str(out), **totals, members=members)
