"""The bundled weights, where MiniLM can be downloaded."""

import pytest

from graphcap import Parser
from graphcap.graph.notation import read_notation
from graphcap.parsing.scoring import tuples

GRAPHS = {
    "Two women are feeding a tall giraffe at the zoo.": "(women, feed, giraffe) (women, at, zoo) "
    "(women, is, 2) (giraffe, is, tall)",
    "the leg of a man in a red shirt": "(man, have, leg) (man, wear, shirt) (shirt, is, red)",
    "a wombat nibbling a mossy log": "(wombat, nibble, log) (log, is, mossy)",
    "two zebras standing next to each other": "(zebras, stand next to, zebras) (zebras, is, 2)",
    "a table on a dog": "(table, on, dog)",
    "a dog with no collar": "(dog, without, collar)",
    "a close up of some birds": "(birds)",
}


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_it_parses_captions(minilm, precision):
    parser = Parser.load("bundled", "cpu", overrides={"model.precision": precision})
    parses = parser.facts(list(GRAPHS))
    assert [*map(tuples, parses)] == [tuples(read_notation(text)) for text in GRAPHS.values()]
    assert parses == [parser.facts([text])[0] for text in GRAPHS]
