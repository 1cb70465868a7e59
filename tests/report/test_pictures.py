"""Pictures, judged by where their text really lands."""

import io
import json
import random
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import PdfPages
from PIL import Image

from graphcap import SceneGraph, draw
from graphcap.report.diagram import lay_out
from graphcap.report.excerpt import excerpt

WORDS = ["on", "man", "WWWWWWWW", "in front of", "Ångström", "$x^2$", "a <b>", "W" * 40, "gjpqy"]
WORDS += ["a label that goes on for far longer than any label should", 'a "b" \\N', "two\nlines"]


def random_graph(seed):
    """With loops, parallel and opposite edges, lone nodes, and boxes that crowd or are missing."""
    rng = random.Random(seed)
    size = 20 if seed % 2 else rng.randint(1, 20)
    pairs = [(rng.randrange(size), rng.randrange(size)) for _ in range(rng.randint(0, 24))]
    pairs += [pair[::-1] for pair in pairs[:3]] + pairs[:2] + [(0, 0)]
    boxes = [[(x := rng.random() / 5), x, x + rng.random() / 2, x + 0.1] for _ in range(size)]
    return SceneGraph.from_names(
        rng.choices(WORDS, k=size),
        [(subject, rng.choice(WORDS), target) for subject, target in pairs],
        [box if seed % 3 and rng.random() < 0.8 else [0] * 4 for box in boxes],
        [(rng.choice([0, rng.randrange(size)]), rng.choice(WORDS)) for _ in range(size)],
    )


def texts_of(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def assert_legible(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    extents = [(text.get_window_extent(renderer), text) for text in figure.axes[0].texts]
    for extent, text in extents:
        assert (extent.min >= 0).all() and (extent.max <= figure.bbox.max).all(), text
        assert text.get_fontsize() >= 6.5
    for (first, one), (second, other) in combinations(extents, 2):
        assert not first.overlaps(second), (one, other)


@pytest.mark.parametrize("seed", range(10))
def test_all_text_is_drawn_and_none_overlaps(seed):
    graph = random_graph(seed)
    figure = draw(graph, caption=" ".join(WORDS), width=3.25 if seed % 5 == 0 else 6.75)
    assert_legible(figure)
    drawn = "".join("".join(texts_of(figure)).split())
    labels = [*graph.object_names(), *(fact[1] for fact in graph.relations() + graph.attributes())]
    assert all("".join(label.split()) in drawn for label in labels) and "Shown" not in drawn


@pytest.mark.parametrize("seed", range(10, 40))
def test_each_arrow_runs_from_its_subject_over_its_predicate_to_its_object(seed):
    part = excerpt(random_graph(seed))
    diagram = lay_out(part, 300, 300)
    corners = np.array([(s.x, s.y, s.x + s.width, s.y + s.height) for s in diagram.shapes])

    def shape_at(point):
        gaps = np.maximum(corners[:, :2] - point, point - corners[:, 2:]).clip(0)
        return int(np.hypot(*gaps.T).argmin())

    def tip_at(end):
        return next((head[0] for head in diagram.heads if np.allclose(head[1:].mean(0), end)), None)

    subjects, targets = {}, {}
    for curve in diagram.curves:
        pointed = [tip_at(end) for end in curve[[0, -1]]]
        ends = [
            end if tip is None else tip for end, tip in zip(curve[[0, -1]], pointed, strict=True)
        ]
        relation, thing = sorted(
            map(shape_at, ends), key=lambda n: diagram.shapes[n].node is not None
        )
        has_head = any(tip is not None for tip in pointed)
        (targets if has_head else subjects)[relation] = diagram.shapes[thing].node
    drawn = {
        (subjects[n], targets[n]): "".join(line.text for line in diagram.shapes[n].text.lines)
        for n in subjects
    }
    assert {pair: "".join(text.split()) for pair, text in drawn.items()} == {
        pair: "".join(",".join(predicates).split()) for pair, predicates in part.links.items()
    }


def test_a_long_path_is_folded_to_fit_the_page():
    chain = [(node, "next to", node + 1) for node in range(19)]
    width, height = draw(SceneGraph.from_names(["house"] * 20, chain)).get_size_inches()
    assert width <= 6.75 and height < 3


def test_only_a_photo_or_a_box_gets_a_panel():
    bare = SceneGraph.from_text("(woman, feed, giraffe), (giraffe, is, tall)")
    figure = draw(bare)
    assert sorted(texts_of(figure)) == ["feed", "giraffe", "tall", "woman"]
    assert (figure.get_size_inches() < (2, 0.5)).all()
    assert len(draw(bare, Image.new("RGB", (40, 30))).axes[0].images) == 1
    boxed = SceneGraph.from_names(["dog", "sky"], boxes=[[0, 0, 0.5, 0.5], [0, 0, 0, 0]])
    assert sorted(texts_of(draw(boxed))) == ["dog", "dog", "sky"]
    assert texts_of(draw(SceneGraph())) == ["No objects."]


@pytest.fixture(scope="module")
def street():
    facts = [f"(window:{n}, on, building), (window:{n}, is, open)" for n in range(30)]
    facts += ["(man, near, building), (man, wear, hat), (woman, near, man), (horse, near, tree)"]
    facts += ["(man:1, on, horse:1), (man:1, ride, horse:1), (horse:1, is, brown)"]
    return SceneGraph.from_text(", ".join([*facts, "(horse:1, is, big), (horse:1, on, road)"]))


def test_a_large_graph_shows_what_its_caption_says(street):
    part = excerpt(street, ["A man riding a brown horse."])
    nodes = {node.name: (node.attributes, node.is_context) for node in part.nodes}
    assert nodes == {"man": ([], False), "horse": (["brown"], False), "road": ([], True)}
    names = [node.name for node in part.nodes]
    links = {(names[a], names[b]): predicates for (a, b), predicates in part.links.items()}
    assert links == {("man", "horse"): ["ride"], ("horse", "road"): ["on"]}
    note = "Shown: 3 of 39 objects, 2 of 37 relations, 1 of 32 attributes."
    assert note in " ".join(texts_of(draw(street, caption="A man riding a brown horse.")))


@pytest.mark.parametrize(
    ("caption", "named"),
    [
        ("windows", ["window"] * 3),
        ("a lady", ["man"]),
        ("two women", ["woman"]),
        ("a boy and a girl", ["man", "woman"]),
    ],
)
def test_plurals_and_synonyms_name_objects(street, caption, named):
    assert [node.label for node in excerpt(street, [caption]).nodes if not node.is_context] == named


def test_without_a_caption_every_kind_of_object_gets_its_turn(street):
    assert {node.label for node in excerpt(street).nodes} == set(street.object_names())


def test_a_pdf_has_truetype_fonts_whatever_the_callers_settings():
    graph = SceneGraph.from_text("(dog, on, bed), (dog, is, wet)")
    usual = draw(graph, caption="$5 or $6").get_size_inches()
    with mpl.rc_context({"pdf.fonttype": 3, "text.usetex": True, "font.size": 30}):
        before = dict(mpl.rcParams)
        figure = draw(graph, caption="$5 or $6")
        figure.savefig(pdf := io.BytesIO(), format="pdf")
        assert dict(mpl.rcParams) == before and (figure.get_size_inches() == usual).all()
    assert b"/FontFile2" in pdf.getvalue() and b"/Type3" not in pdf.getvalue()
    with mpl.rc_context({"pdf.fonttype": 42}), PdfPages(pages := io.BytesIO()) as book:
        book.savefig(figure)
    assert b"/FontFile2" in pages.getvalue()


def test_show_captions_a_graph_given_as_text(run, cli, tmp_path):
    text, output = "(dog, on, cup)", tmp_path / "picture.pdf"
    caption = cli("caption", "--graph", text, "--model", run, "--json")[1]
    status, out, _ = cli("show", "--graph", text, "--model", run, "--output", output, "--json")
    assert (
        status == 0 and json.loads(out)["caption"] == json.loads(caption)["captions"][0]["caption"]
    )
    assert output.read_bytes().startswith(b"%PDF")
    own = "--graph", text, "--caption", "mine", "--json", "--output", output
    assert cli("show", *own)[0] == 2
    assert json.loads(cli("show", *own, "--overwrite")[1])["caption"] == "mine"
    assert cli("show", "--output", tmp_path / "nothing.png")[0] == 2
