"""What a launcher told this process, for the parts of graphcap that run without torch."""

import os

# `torchrun`'s names, then MPI's, through which `accelerate launch` starts CPU processes.
_VARIABLES = {
    "WORLD_SIZE": "RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "PMI_SIZE": "PMI_RANK",
}


def launched_rank() -> int | None:
    """This process's rank among several that were started to work together, if it is one."""
    if "MASTER_ADDR" in os.environ:
        for size, rank in _VARIABLES.items():
            if os.environ.get(size, "1") != "1":
                return int(os.environ.get(rank, "0"))
    return None
