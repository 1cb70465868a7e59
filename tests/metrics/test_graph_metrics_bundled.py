"""The graph metrics on the bundled parser, where MiniLM can be downloaded."""

import re

import pytest
import torch

from graphcap import score
from graphcap.metrics import faithfulness, graph_f1, graph_soft

CAPTIONS = ["A lady is feeding a tall giraffe.", "a tall giraffe feeding a woman", "a bus", ""]


def test_a_true_caption_beats_a_reversed_an_unrelated_and_an_empty_one(minilm):
    references, state = [["a woman feeds a tall giraffe"]] * 4, torch.get_rng_state()
    graphs = ["(woman, feed, giraffe), (giraffe, is, tall)"] * 4
    assert graph_f1(CAPTIONS, references) == pytest.approx([100, 75, 0, 0])
    assert faithfulness(CAPTIONS, graphs) == pytest.approx([100, 75, 0, 0])
    true, _, unrelated, empty = graph_soft(CAPTIONS, references)
    assert true > 80 > 50 > unrelated > empty == 0
    assert re.fullmatch(r"bundled \(\w{8}\)", score(CAPTIONS, references, "graph_f1").parser)
    assert torch.get_rng_state().equal(state)
