"""Reads what a run left in its folder."""

import json

import torch
from safetensors.torch import load_file


def last_weights(run):
    tensors = load_file(run / "last.safetensors")
    weights = {key[6:]: value for key, value in tensors.items() if key.startswith("model.")}
    assert weights
    return weights


def assert_same_weights(first, second, tolerance=0):
    torch.testing.assert_close(last_weights(first), last_weights(second), atol=tolerance, rtol=0)


def logged(run, key):
    entries = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    return [(entry["step"], entry[key]) for entry in entries if key in entry]
