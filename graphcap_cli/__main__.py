"""For `python -m graphcap_cli`, as `torchrun -m` and `accelerate launch -m` need."""

from graphcap_cli.app import run

run()
