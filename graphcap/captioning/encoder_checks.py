"""Finds in seconds the faults in an encoder that would otherwise waste a training run.

Each check runs it inside a new `Captioner`, so it gets just what training would give it.
"""

import re
import traceback
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from graphcap.captioning.branch import Branch
from graphcap.captioning.config import CaptioningConfig
from graphcap.captioning.model import Captioner
from graphcap.decoders.registry import DecoderConfig
from graphcap.encoders.contract import Encoded, run_encoder
from graphcap.encoders.pretend_device import PretendDevice, WrongDevice
from graphcap.encoders.registry import ENCODERS
from graphcap.graph.labels import UNKNOWN, Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runs.folder import RunManifest
from graphcap.runs.optimization import make_optimizer
from graphcap.runtime.devices import autocast
from graphcap.runtime.errors import GraphcapError, some
from graphcap.runtime.isolation import isolated
from graphcap.runtime.modes import seeded
from graphcap.runtime.registry import names_code, split_options
from graphcap.runtime.settings import Overrides, parse_overrides
from graphcap.text.vocabulary import SPECIAL_WORDS

_NAMES = Labels((UNKNOWN, *"abcde"), (UNKNOWN, *"uvwxyz"), (UNKNOWN, *"pq"))
_FEATURES = 8
_SETTINGS = {"view": "semantic", "nodes.inputs": ["labels", "geometry", "features"]}
_SMALL_DECODER = {"name": "top-down", "embedding": 16, "hidden": 16, "attention": 16}
_TRIALS = 12
"""Tied scores may rightly be broken by order, so only a difference in every trial is a fault."""
_LIBRARIES = re.compile(
    r"/(torch|torch_geometric|safetensors)/|/contextlib\.py$|_(propagate|edge_updater)_"
)

Build = Callable[[], Captioner]


class Fault(Exception):
    pass


def _graph(nodes: int, edges: int) -> SceneGraph:
    return SceneGraph(
        label=torch.randint(1, len(_NAMES.objects), (nodes,)),
        box=torch.rand(nodes, 2, 2).sort(1).values.flatten(1),
        features=torch.randn(nodes, _FEATURES),
        edge_index=torch.randint(max(nodes, 1), (2, edges)),
        edge_type=torch.arange(1, edges + 1) % len(_NAMES.predicates),
        attribute_node=torch.arange(nodes // 4),
        attribute_type=torch.arange(nodes // 4) % len(_NAMES.attributes),
        names=_NAMES,
    )


def _batch(*sizes: tuple[int, int]) -> SceneGraph:
    return SceneGraph.collate([_graph(*size) for size in sizes])


def _loss(model: Captioner, graph: SceneGraph) -> Tensor:
    return model(graph.replace(captions=["a b"] * graph.num_graphs))


def _encode(branch: Branch, seen: SceneGraph) -> Encoded:
    return run_encoder(branch.encoder, *branch.embed(seen))


def _rows(encoded: Encoded) -> Tensor:
    """In an order that does not depend on the encoder's, unless they are the nodes."""
    rows, batch, _ = encoded
    if batch is None:
        return rows
    order = (rows.float() @ torch.arange(rows.size(1)).sin()).argsort()
    return rows[order[batch[order].argsort(stable=True)]]


def _differ(a: Tensor, b: Tensor) -> bool:
    return a.shape != b.shape or not torch.allclose(a, b, rtol=1e-3, atol=1e-3, equal_nan=True)


def _is_random(branch: Branch) -> bool:
    graph = _batch((8, 14), (5, 9))
    return _differ(_rows(branch(graph)[1]), _rows(branch(graph)[1]))


def shapes(build: Build) -> None:
    """Returns [nodes, channels] or `Encoded`, and leaves its graph as it was"""
    branch = build().branches[0]
    graph = branch.seen(_batch((5, 9), (3, 4)))
    before = {key: value.clone() for key, value in graph if isinstance(value, Tensor)}
    _encode(branch, graph)
    if changed := [key for key, value in before.items() if not value.equal(graph[key])]:
        raise Fault(f"it changed graph.{changed[0]}, which other branches read. Work on a copy.")


def gradients(build: Build) -> None:
    """Every parameter gets a gradient"""
    branch = build().branches[0]
    for training in (True, False):
        rows, _, loss = branch.train(training)(_batch((9, 30), (7, 18), (4, 12)))[1]
        if not rows.requires_grad:
            raise Fault("its output has no gradient. Remove detach(), no_grad() or numpy().")
        if training and loss is not None and loss.any() and not loss.requires_grad:
            raise Fault("its loss has no gradient. Remove detach(), item() or torch.tensor().")
        ((rows * torch.randn_like(rows)).sum() + (0 if loss is None else loss.sum())).backward()
    if idle := _idle_parameters(branch.encoder):
        raise Fault(f"none reaches {some(idle)}. Use them in forward(), or remove them.")
    known = set(branch.modules())
    for module in branch.encoder.modules():
        for name, value in vars(module).items():
            held = [] if name.startswith("_") else tree_leaves(value)
            if any(isinstance(x, nn.Module) and x not in known for x in held):
                raise Fault(f"the layers in `{name}` are never trained. Use nn.ModuleList.")


def _idle_parameters(encoder: nn.Module) -> list[str]:
    grads = {name: p.grad for name, p in encoder.named_parameters() if p.requires_grad}
    live = [name for name, grad in grads.items() if grad is not None and grad.any()]
    # PyG's layers hold weights for options that are off. Those for edges point at a real mistake.
    pyg = tuple(
        f"{name}."
        for name, module in encoder.named_modules()
        if type(module).__module__.startswith("torch_geometric.nn.conv")
        and any(key.startswith(f"{name}.") for key in live)
    )
    # Zeros are right for a bias before a norm, and for a list's layer that these graphs skip.
    unnumbered = partial(re.sub, r"\d+", "")
    kinds = set(map(unnumbered, live))
    return [
        name
        for name, grad in grads.items()
        if grad is None or (grad.squeeze().dim() > 1 and unnumbered(name) not in kinds)
        if "edge" in name or not name.startswith(pyg)
    ]


def empty_graphs(build: Build) -> None:
    """Stays finite on empty, edgeless and one-node graphs"""
    cases = {
        "isolated nodes": [(6, 1), (4, 0)],
        "graphs without edges": [(3, 0), (2, 0)],
        "a batch with empty graphs": [(0, 0), (4, 5), (0, 0)],
        "a single node": [(1, 0)],
        "only empty graphs": [(0, 0), (0, 0)],
    }
    model = build()
    for case, sizes in cases.items():
        for training in (True, False):
            try:
                (loss := _loss(model.train(training), _batch(*sizes))).backward()
            except Exception as error:
                raise Fault(f"on {case}: {_describe(error)}") from None
            values = [loss, *(p.grad for p in model.parameters() if p.grad is not None)]
            if not all(value.sum().isfinite() for value in values):
                raise Fault(f"NaN or infinity on {case}. Does it divide by a degree or a count?")


@torch.no_grad()
def batch_independence(build: Build) -> None:
    """A graph's result does not depend on the rest of its batch"""
    branch = build().branches[0].eval()
    if _is_random(branch):
        raise Fault("it is random in eval mode. Drop out and sample only if self.training.")
    for _ in range(_TRIALS):
        graph = _batch((4, 6), (0, 0), (7, 12), (2, 1), (3, 0))
        alone = [_rows(branch(SceneGraph.collate([part]))[1]) for part in graph.unbatch()]
        if not _differ(_rows(branch(graph)[1]), torch.cat(alone)):
            return
    raise Fault("graphs leak into each other. Pool, normalise and attend by graph.batch.")


@torch.no_grad()
def node_order(build: Build) -> None:
    """Reordering nodes and edges only reorders the result"""
    if _is_random(branch := build().branches[0].eval()):
        return  # The check before has said so.
    for _ in range(_TRIALS):
        seen = branch.seen(_batch((12, 24)))  # After the transforms: eigenvectors are not unique.
        cycle = torch.randperm(seen.num_nodes)
        order = cycle.roll(1)[cycle.argsort()]  # No set of nodes keeps its places.
        shuffled = seen.subgraph(order).edge_subgraph(torch.randperm(seen.num_edges))
        first, second = _encode(branch, seen), _encode(branch, shuffled)
        if not _differ(first.rows[order] if first.batch is None else _rows(first), _rows(second)):
            return
    raise Fault("it depends on the order of the nodes or edges, which is arbitrary.")


def devices(build: Build) -> None:
    """Makes every tensor on its input's device"""
    branch = build().branches[0]
    x, graph = branch.embed(branch.seen(_batch((5, 9), (3, 4))))
    held = [(own, *item) for own in branch.encoder.modules() for item in vars(own).items()]
    with PretendDevice() as device:
        rows, batch, _ = run_encoder(branch.encoder, x, graph)
    for module, name, value in held:  # One that each call makes anew needs no moving.
        if isinstance(value, Tensor) and value is getattr(module, name):
            raise Fault(f"`{name}` will not follow .to(device). Use register_buffer().")
    if rows in device.on_host or (batch is not None and batch in device.on_host):
        raise Fault("its output would be on the CPU. Pass device=x.device.")


def saving(build: Build) -> None:
    """Trains in bf16, and is the same once saved and loaded"""
    model, graph = build(), _batch((5, 9), (3, 4))
    optimizer = make_optimizer(model, model.config.train)
    for _ in range(2):  # A tensor that is kept from one step may break the next.
        with autocast("bf16", model.device):
            loss = _loss(model, graph)
        loss.backward()
        optimizer.step()
    loaded = build()
    with TemporaryDirectory() as folder:
        model.save_weights(Path(folder))
        loaded.load_weights(Path(folder))
    results = []
    for own in (model, loaded):
        with seeded(0):
            results.append(own.eval().encode(graph)[0])
    if _differ(*(tree_leaves(memory)[0] for memory in results)):
        raise Fault("some of its state is not saved. Keep it in a parameter or a buffer.")


CHECKS = (shapes, gradients, empty_graphs, batch_independence, node_order, devices, saving)


def _describe(error: Exception) -> str:
    """One line, with the last place in the user's own code."""
    text = str(error).strip().partition("\n")[0]
    if field := re.fullmatch(r"'GlobalStorage' object has no attribute '(\w+)'", text):
        text = f"the graph has no `{field[1]}`. If a transform adds it, give --set transforms=..."
    elif not isinstance(error, Fault | WrongDevice | GraphcapError):
        text = f"{type(error).__name__}: {text}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if not (
            file.is_relative_to(Path(__file__).parents[1]) or _LIBRARIES.search(file.as_posix())
        ):
            return f"{text} ({file.name}, line {frame.lineno})"
    return text


def _build(encoder: Any, settings: dict[str, Any]) -> Captioner:
    own = deepcopy(encoder) if isinstance(encoder, nn.Module) else encoder
    config = CaptioningConfig.resolve({}, settings | {"encoder.name": own})
    config.decoder = DecoderConfig.resolve(_SMALL_DECODER)
    manifest = RunManifest(task=config.task, feature_width=_FEATURES)
    model = Captioner(config, manifest, _NAMES, (*SPECIAL_WORDS, "a", "b"))
    for parameter in model.branches[0].encoder.parameters():
        # A gate that starts at zero would hide what it gates.
        if parameter.requires_grad and not nn.parameter.is_lazy(parameter) and not parameter.any():
            parameter.data += 0.05 * torch.randn_like(parameter)
    return model


@isolated()
def run_checks(encoder: Any, overrides: Overrides = ()) -> dict[str, str | None]:
    """Each check's title with its fault, or with None. A failure of the first ends them."""
    settings = _SETTINGS | parse_overrides(overrides)
    if isinstance(encoder, str) and names_code(encoder):  # Its file runs once.
        settings |= parse_overrides({"encoder": split_options(encoder)[1]})
        encoder = ENCODERS.find(encoder)
    build, results = partial(_build, encoder, settings), dict[str, str | None]()
    with seeded(0), torch.enable_grad():
        try:
            build()
        except GraphcapError:
            raise
        except Exception as error:
            return {"Can be built": _describe(error)}
        for check in CHECKS:
            results[str(check.__doc__)] = None
            try:
                check(build)
            except Exception as error:
                results[str(check.__doc__)] = _describe(error)
                if check is shapes:
                    break
    return results


def check_encoder(encoder: Any, *, overrides: Overrides = (), **options: Any) -> list[str]:
    """An encoder's faults. In your own tests: `assert not check_encoder(MyEncoder, layers=2)`.

    Args:
        encoder: As `--encoder` takes it, or a class or a module.
        overrides: Config keys of the run that it is meant for, such as `transforms` or `view`.
        options: The encoder's own.
    """
    results = run_checks(
        encoder, parse_overrides(overrides) | parse_overrides({"encoder": options})
    )
    return [f"{title}: {fault}" for title, fault in results.items() if fault]
