import pytest

from graphcap import GraphcapError
from graphcap.encoders.registry import EncoderConfig

SENSELESS = [
    *(("layers", value) for value in (-1, 1.5, True, "two")),
    *(("dropout", value) for value in (2, -0.1, False, float("nan"))),
]


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        *(
            (name, *option)
            for name in ("gat", "gated-gcn", "graph-transformer", "pyg:GATv2Conv")
            for option in SENSELESS
        ),
        *(
            (name, "heads", value)
            for name in ("gat", "graph-transformer", "pyg:GATv2Conv")
            for value in (0, 3, True)
        ),
        ("graph-transformer", "pair_channels", 0),
        ("gat", "residual", 1),
        ("gated-gcn", "residual", 1),
        ("gated-gcn", "residual", "outside"),
        ("gated-gcn", "norm", 0.5),
        ("pyg:GCNConv", "reverse", 2),
    ],
)
def test_a_senseless_option_is_refused_in_one_line_by_its_key(name, key, value):
    with pytest.raises(GraphcapError, match=rf"\A.*encoder\.{key}'? = {value!r}.*\Z"):
        EncoderConfig.build(EncoderConfig(name=name, **{key: value}), 8, 2)


def test_a_word_passes_where_the_annotation_has_it():
    encoder = EncoderConfig.build(EncoderConfig(name="gated-gcn[residual=inside]"), 8, 2)
    assert encoder.residual == "inside"


def test_a_whole_number_is_a_rate_and_no_layers_are_a_baseline():
    encoder = EncoderConfig.build(EncoderConfig(name="gated-gcn", layers=0, dropout=0), 8, 2)
    assert (len(encoder.layers), encoder.dropout.p) == (0, 0)
