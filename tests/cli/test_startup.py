"""A command imports PyG without torch's compiler and transformers, which still load on demand."""

import subprocess
import sys

PROGRAM = """
import gc, sys
from graphcap_cli.startup import start_torch

start_torch()
assert gc.isenabled() and "torch_geometric" in sys.modules
assert not {"torch._dynamo", "transformers"} & sys.modules.keys()

import torch, torch_geometric, transformers

layer = torch.nn.Linear(1, 1)
assert torch_geometric.is_torch_instance(layer, torch.nn.Linear) and transformers.__version__
assert "torch._dynamo" in sys.modules
"""


def test_what_was_put_off_loads_when_it_is_used():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
