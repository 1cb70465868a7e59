import pytest
import torch
import torch.nn.functional as F

from graphcap.ops import products
from graphcap.ops.step_product import StepProduct


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("shape", [(7, 5), (1, 5), (2, 3, 5)])
@pytest.mark.parametrize("bias", [True, False])
def test_the_fast_kernel_gives_torchs_results_and_gradients(shape, bias, monkeypatch):
    monkeypatch.setattr(products, "_HAS_KERNEL", True)
    monkeypatch.setattr(products, "_LARGE_PRODUCT", 1)
    layer, matrix = products.Linear(5, 4, bias), torch.randn(4, 6, requires_grad=True)
    x = torch.randn(*shape[:-1], 10, requires_grad=True)
    leaves = [x, matrix, *layer.parameters()]

    fast = products.product(layer(x[..., ::2]), matrix)
    plain = F.linear(x[..., ::2], layer.weight, layer.bias) @ matrix
    assert "_Product" in fast.grad_fn.name()
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), leaves) for y in (fast, plain)))


@pytest.mark.skipif(not products._HAS_KERNEL, reason="needs AVX-512")
@pytest.mark.parametrize("dtype", [torch.float, torch.bfloat16])
def test_a_time_loop_over_an_arranged_matrix_gives_torchs_gradients(dtype):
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
