"""Graph encoders, and the registry that finds them by name.

An encoder is a module with this shape:

    class MyEncoder(torch.nn.Module):
        def __init__(self, channels: int, num_edge_types: int, **options): ...
        def forward(self, x: Tensor, graph: Batch) -> Tensor: ...  # [nodes, channels] in and out

It runs in float32, unless it sets the attribute `mixed_precision = True`.
"""
