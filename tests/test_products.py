import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from graphcap.ops import products
from graphcap.ops.step_product import StepProduct

needs_avx512 = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() != "AVX512" or sys.platform != "linux",
    reason="needs AVX-512 and Linux",
)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("shape", [(7, 5), (1, 5), (2, 3, 5)])
@pytest.mark.parametrize("bias", [True, False])
def test_the_fast_kernel_gives_torchs_results_and_gradients(shape, bias, monkeypatch):
    monkeypatch.setattr(products, "_kernel_wins", True)
    monkeypatch.setattr(products, "_LARGE_PRODUCT", 1)
    layer, matrix = products.Linear(5, 4, bias), torch.randn(4, 6, requires_grad=True)
    x = torch.randn(*shape[:-1], 10, requires_grad=True)
    leaves = [x, matrix, *layer.parameters()]

    fast = products.product(layer(x[..., ::2]), matrix)
    plain = F.linear(x[..., ::2], layer.weight, layer.bias) @ matrix
    assert "_Product" in fast.grad_fn.name()
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), leaves) for y in (fast, plain)))


@needs_avx512
@pytest.mark.parametrize("dtype", [torch.float, torch.bfloat16])
def test_a_time_loop_over_an_arranged_matrix_gives_torchs_gradients(dtype, monkeypatch):
    monkeypatch.setattr(products, "_kernel_wins", True)
    torch.manual_seed(0)
    weight, x = (torch.randn(rows, 512, requires_grad=True) for rows in (512, 70))

    def loop(multiply):
        result = multiply(multiply(x.to(dtype))[:3].tanh()).float()
        return result, *torch.autograd.grad(result.square().sum(), [weight, x])

    fast, plain = (
        loop(StepProduct(weight.T / 23, dtype)),
        loop(lambda y: y @ (weight.T / 23).to(dtype)),
    )
    torch.testing.assert_close(fast, plain, atol=20 * torch.finfo(dtype).resolution, rtol=0.02)


def linear(x, weight, bias, after, *_):
    result = x @ weight.T if bias is None else x @ weight.T + bias
    return F.gelu(result) if after == "gelu" else result


@pytest.fixture
def operators(monkeypatch):
    """Stand-ins for oneDNN's operators, not yet probed, that take half of torch's time."""
    fake = SimpleNamespace(
        _linear_pointwise=mock.Mock(side_effect=linear),
        _reorder_linear_weight=mock.Mock(side_effect=lambda weight, _: weight),
        seconds=lambda: 0.5,
    )
    monkeypatch.setattr(torch.ops, "mkldnn", fake)
    monkeypatch.setattr(products, "_kernel_wins", None)
    monkeypatch.setattr(products, "_LARGE_PRODUCT", 64)
    monkeypatch.setattr(products, "_LARGE_MATRIX", 16)
    monkeypatch.setattr(products, "_seconds", lambda f, *_: 1 if f is F.linear else fake.seconds())
    return fake


def kernel_is_used():
    """Also checks the results of every way to multiply."""
    torch.manual_seed(0)
    x, layer = torch.randn(8, 4), products.Linear(4, 4, bias=False)
    matrix = layer.weight.detach().T
    results = [layer(x), products.product(x, matrix), products.multiplier(matrix)(x)]
    torch.testing.assert_close(results, [x @ matrix] * 3)
    return "_Product" in results[0].grad_fn.name()


@needs_avx512
@pytest.mark.parametrize(("seconds", "used"), [(0.5, True), (0.9, False), (1, False), (3, False)])
def test_the_kernel_must_win_clearly(operators, seconds, used):
    operators.seconds = lambda: seconds
    assert kernel_is_used() == used


@needs_avx512
def test_interrupted_timings_do_not_change_the_verdict(operators):
    timings = iter([50] * 10 + [0.5] + [50] * 100)
    operators.seconds = lambda: next(timings)
    assert kernel_is_used()


@pytest.mark.parametrize("name", ["_linear_pointwise", "_reorder_linear_weight"])
@pytest.mark.parametrize("fault", ["missing", "broken", "changed", "wrong", "nan", "wrong in bf16"])
def test_a_faulty_operator_is_not_used(operators, name, fault):
    operator = getattr(operators, name)
    right = operator.side_effect
    operator.side_effect = {
        "broken": RuntimeError("could not create a primitive"),
        "changed": lambda only_argument: None,
        "wrong": lambda *args: right(*args) * 1.01,
        "nan": lambda *args: right(*args) * torch.nan,
        "wrong in bf16": lambda x, *args: right(x, *args) * (1 if x.dtype == torch.float else 2),
    }.get(fault)
    if fault == "missing":
        delattr(operators, name)
    assert not kernel_is_used()


@needs_avx512
def test_the_probe_runs_once_on_first_need(operators):
    operators.seconds = timing = mock.Mock(return_value=0.5)
    products.product(torch.ones(2, 2), torch.ones(2, 2))
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        assert not kernel_is_used()
    assert not operators._linear_pointwise.called
    assert kernel_is_used()
    timing.reset_mock()
    assert kernel_is_used()
    assert not timing.called


@needs_avx512
def test_turning_mkldnn_off_stops_work_that_has_begun(operators):
    x, matrix = torch.ones(8, 4, requires_grad=True), torch.ones(4, 4)
    multiply, result = products.multiplier(matrix), products.product(x, matrix)
    operators._linear_pointwise.reset_mock()
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        result.sum().backward()
        assert multiply(x.detach()).eq(4).all()
    assert x.grad.eq(4).all()
    assert not operators._linear_pointwise.called
    multiply(x.detach())
    assert operators._linear_pointwise.called


@needs_avx512
def test_the_real_operators_pass_the_probe_whatever_the_callers_modes(monkeypatch):
    monkeypatch.setattr(products, "_MIN_SPEEDUP", 0)
    state = torch.get_rng_state()
    with torch.autocast("cpu"), torch.device("meta"), FlopCounterMode(display=False) as counter:
        assert products._probe()
        assert torch.is_autocast_enabled("cpu")
    assert counter.get_total_flops() == 0
    assert torch.equal(torch.get_rng_state(), state)


def test_importing_does_not_probe_and_probing_keeps_the_threads():
    script = """
import torch
from concurrent.futures import ThreadPoolExecutor
from graphcap.ops import products
assert products._kernel_wins is None
torch.set_num_threads(2)
threads = torch.__config__.parallel_info()
products._probe()
assert torch.__config__.parallel_info() == threads
assert ThreadPoolExecutor().submit(torch.get_num_threads).result() == 2
"""
    subprocess.run([sys.executable, "-c", script], check=True)
