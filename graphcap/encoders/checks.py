"""Finds in seconds the faults in an encoder that would otherwise waste a training run.

In your own tests: `assert not check_encoder(MyEncoder, layers=2)`.
"""

import copy
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from graphcap.encoders.pretend_device import PretendDevice, WrongDevice
from graphcap.encoders.registry import EncoderConfig
from graphcap.graph.labels import Labels
from graphcap.graph.scene_graph import SceneGraph
from graphcap.runtime.errors import GraphcapError, some

CHANNELS = 48
NAMES = Labels(tuple("abcde"), tuple("uvwxyz"))
_LIBRARIES = ("/torch/", "/torch_geometric/", "/graphcap/encoders/")


class Fault(Exception):
    pass


def _graph(nodes: int, edges: int) -> SceneGraph:
    """Its `features` are the encoder's input."""
    return SceneGraph(
        label=torch.randint(len(NAMES.objects), (nodes,)),
        box=torch.rand(nodes, 2, 2).sort(1).values.flatten(1),
        features=torch.randn(nodes, CHANNELS),
        edge_index=torch.randint(max(nodes, 1), (2, edges)),
        edge_type=torch.arange(edges) % len(NAMES.predicates),
        names=NAMES,
    )


def _batch(*sizes: tuple[int, int]) -> SceneGraph:
    return SceneGraph.collate([_graph(*size) for size in sizes])


def _run(encoder: nn.Module, graph: SceneGraph) -> Tensor:
    x = graph.features.clone().requires_grad_().clone()
    result = encoder(x, graph.clone())
    if getattr(result, "shape", None) != x.shape:
        found = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise Fault(f"given {tuple(x.shape)}, it returned {found}. Return [nodes, channels].")
    return result


def _differ(a: Tensor, b: Tensor) -> bool:
    return not torch.allclose(a, b, rtol=1e-3, atol=1e-3, equal_nan=True)


def shapes(encoder: nn.Module) -> None:
    """Returns [nodes, channels], and leaves its graph as it was"""
    graph = _batch((5, 9), (3, 4))
    _run(encoder, graph)
    given = graph.clone()
    encoder(graph.features.clone(), given)
    if changed := [key for key, value in graph.fields().items() if not value.equal(given[key])]:
        raise Fault(f"it changed graph.{changed[0]}, which other branches read. Work on a copy.")


def gradients(encoder: nn.Module) -> None:
    """Every parameter gets a gradient"""
    result = _run(encoder.eval(), _batch((9, 30), (7, 18), (4, 12)))
    if not result.requires_grad:
        raise Fault("its output has no gradient. Remove detach(), no_grad() or numpy().")
    result.backward(torch.randn_like(result))
    trained = [(name, p.grad) for name, p in encoder.named_parameters() if p.requires_grad]
    if idle := [name for name, gradient in trained if gradient is None or not gradient.any()]:
        raise Fault(f"none reaches {some(idle)}. Use them in forward(), or remove them.")
    for module in encoder.modules():
        for name, value in vars(module).items():
            if not name.startswith("_") and isinstance(value, list | tuple | dict):
                known = set(encoder.modules())
                if any(isinstance(x, nn.Module) and x not in known for x in tree_leaves(value)):
                    raise Fault(f"the layers in `{name}` are never trained. Use nn.ModuleList.")


def empty_graphs(encoder: nn.Module) -> None:
    """Stays finite on empty, edgeless and one-node graphs"""
    cases = {
        "isolated nodes": [(6, 1), (4, 0)],
        "graphs without edges": [(3, 0), (2, 0)],
        "a batch that ends with an empty graph": [(0, 0), (4, 5), (0, 0)],
        "a single node": [(1, 0)],
        "only empty graphs": [(0, 0), (0, 0)],
    }
    for case, sizes in cases.items():
        # A training batch has at least two nodes, as batch norms need.
        for training in (True, False) if sum(nodes for nodes, _ in sizes) > 1 else (False,):
            try:
                result = _run(encoder.train(training), _batch(*sizes))
                if training and result.requires_grad:
                    result.backward(torch.randn_like(result))
            except Exception as error:
                raise Fault(f"on {case}: {_describe(error)}") from None
            values = [result, *(p.grad for p in encoder.parameters() if p.grad is not None)]
            if not all(value.isfinite().all() for value in values):
                raise Fault(f"NaN or infinity on {case}. Does it divide by a degree or a count?")


def batch_independence(encoder: nn.Module) -> None:
    """A graph's result does not depend on the rest of its batch"""
    graph = _batch((4, 6), (7, 12), (2, 1), (0, 0))
    together = _run(encoder.eval(), graph)
    if _differ(together, _run(encoder, graph)):
        raise Fault("it is random in eval mode. Pass training=self.training to dropout.")
    alone = [_run(encoder, SceneGraph.collate([part])) for part in graph.to_data_list()[:-1]]
    if _differ(together, torch.cat(alone)):
        raise Fault("graphs leak into each other. Pool, normalise and attend by graph.batch.")


def node_order(encoder: nn.Module) -> None:
    """Reordering nodes and edges only reorders the result"""
    graph, order = _batch((8, 14)), torch.tensor([3, 7, 0, 5, 1, 6, 2, 4])
    shuffled = graph.subgraph(order).edge_subgraph(torch.randperm(14))
    expected = _run(encoder.eval(), graph)
    if not _differ(expected, _run(encoder, graph)) and _differ(
        expected[order], _run(encoder, shuffled)
    ):
        raise Fault("it depends on the order of the nodes or edges, which is arbitrary.")


def devices(encoder: nn.Module) -> None:
    """Makes every tensor on its input's device"""
    for module in encoder.modules():
        if loose := [name for name, value in vars(module).items() if isinstance(value, Tensor)]:
            raise Fault(f"`{loose[0]}` will not follow .to(device). Use register_buffer().")
    graph = _batch((5, 9), (3, 4))
    with PretendDevice() as device:
        result = encoder(graph.features, graph)
    if result in device.on_host:
        raise Fault("its output would be on the CPU. Pass device=x.device.")


CHECKS: tuple[Callable[[nn.Module], None], ...] = (
    shapes,
    gradients,
    empty_graphs,
    batch_independence,
    node_order,
    devices,
)


def _describe(error: Exception) -> str:
    """One line, with the last place in the user's own code."""
    text = str(error).strip().partition("\n")[0]
    text = text if isinstance(error, Fault | WrongDevice) else f"{type(error).__name__}: {text}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not any(part in Path(f.filename).as_posix() for part in _LIBRARIES)]
    return f"{text} ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else text


def run_checks(encoder: Any, **options: Any) -> dict[str, str | None]:
    """Each check's title with its fault, or with None. A failure of the first ends them."""
    config = EncoderConfig(name=encoder, **options)
    results: dict[str, str | None] = {}
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        try:
            built = config.build(CHANNELS, len(NAMES.predicates))
        except GraphcapError:
            raise
        except Exception as error:
            return {"Can be built": _describe(error)}
        for parameter in built.parameters():  # A gate that starts at zero would hide what it gates.
            if not nn.parameter.is_lazy(parameter):
                parameter.data += 0.05 * torch.randn_like(parameter)
        for check in CHECKS:
            results[str(check.__doc__)] = None
            try:
                check(copy.deepcopy(built))
            except Exception as error:
                results[str(check.__doc__)] = _describe(error)
                if check is shapes:
                    break
    return results


def check_encoder(encoder: Any, **options: Any) -> list[str]:
    """The faults of an encoder, given as a class or as `--encoder` takes it. Empty if sound."""
    return [f"{title}: {fault}" for title, fault in run_checks(encoder, **options).items() if fault]
