"""One HTML page: tables, curves, and for each image its graph and captions."""

import io
import json
import logging
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np
from PIL import Image

from graphcap.graph.labels import UNLABELLED
from graphcap.graph.scene_graph import SceneGraph
from graphcap.metrics.titles import TITLES
from graphcap.report.excerpt import COLOURS, excerpt
from graphcap.runs.folder import LOG_FILE
from graphcap.runtime.errors import GraphcapError
from graphcap.vision.photos import Photo, thumbnail

log = logging.getLogger(__name__)

MAX_IMAGES = 200
_CURVES = {"loss": "Training loss", "cider_d": "Validation CIDEr-D"}
_THUMBNAIL = 480

Card = dict[str, Any]


def _data_url(photo: Photo | None) -> str | None:
    """The photo as a data URL, without its metadata, if it can still be read."""
    try:
        image = thumbnail(photo, _THUMBNAIL) if photo else None
    except GraphcapError:
        return None
    if image is None:
        return None
    encoded = io.BytesIO()
    Image.frombytes("RGB", image.size, image.tobytes()).save(encoded, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{b64encode(encoded.getvalue()).decode()}"


def card(
    name: object,
    size: Sequence[float],
    photo: Photo | None,
    systems: Mapping[str, dict[str, Any]],
    references: Sequence[str] = (),
    *,
    graph: SceneGraph | None = None,
    embed: bool = True,
) -> Card:
    """One image. Each system has its `explain`, or its `caption` and `scores`, or both.

    Without `embed`, the page only links to the photo.
    """
    width, height = size if min(size) > 0 else (4, 3)
    accounts = [
        {"name": system, "caption": " ".join(account.get("words", ())), **account}
        for system, account in systems.items()
    ]
    link = Path(photo).absolute().as_uri() if isinstance(photo, str | Path) else None
    if graph is not None and not graph.num_edges and set(graph.object_names()) <= {UNLABELLED}:
        graph = None  # Bare regions tell a reader nothing.
    return {
        "name": str(name),
        "aspect": round(min(max(width / height, 0.4), 2.5), 3),
        "photo": _data_url(photo) if embed else link,
        "systems": accounts,
        "references": references,
        "graph": None if graph is None else _diagram(graph, [one["caption"] for one in accounts]),
    }


def _diagram(graph: SceneGraph, captions: Sequence[str]) -> dict[str, Any]:
    """As the page's script reads it."""
    from graphcap.report.diagram import lay_out  # Only a page needs matplotlib and Graphviz.

    def rounded(numbers: Iterable[float], digits: int = 1) -> list[float]:
        return [round(number, digits) for number in numbers]

    part = excerpt(graph, captions)
    diagram = lay_out(part, 480, 600)
    return {
        "size": rounded(diagram[:2]),
        "note": part.note,
        "objects": [
            [node.name, node.label, node.box and rounded(node.box, 3), colour, node.is_context]
            for node, colour in zip(part.nodes, part.colours(), strict=True)
        ],
        "shapes": [
            [
                *rounded(shape[:4]),
                shape.node,
                [
                    (line.text, line.y, line.style.size, line.style.italic)
                    for line in shape.text.lines
                ],
            ]
            for shape in diagram.shapes
        ],
        "curves": [curve.round(1).ravel().tolist() for curve in diagram.curves],
        "heads": [head.round(1).ravel().tolist() for head in diagram.heads],
    }


def _logged(run: Path) -> list[dict[str, float]]:
    """A run that was made elsewhere, or has taken no step, has no log."""
    file = run / LOG_FILE
    try:
        lines = file.read_bytes().splitlines() if file.exists() else []
        entries = msgspec.convert([json.loads(line) for line in lines], list[dict[str, float]])
        return [entry | {"step": entry["step"]} for entry in entries]
    except (ValueError, KeyError, msgspec.ValidationError):
        log.warning(f"{file} is damaged, so the page lacks its curves.")
        return []


def charts(runs: Mapping[str, Iterable[Path]]) -> list[dict[str, Any]]:
    """For each logged quantity, a line per run, in a unit square. A system has one colour."""
    logs = [(place, _logged(run)) for place, own in enumerate(runs.values()) for run in own]
    result = []
    for key, title in _CURVES.items():
        lines = [(n, np.array([(e["step"], e[key]) for e in own if key in e])) for n, own in logs]
        if not (lines := [(place, points) for place, points in lines if len(points)]):
            continue
        every = np.concatenate([points for _, points in lines])
        low, high = np.array([0, every[:, 1].min()]), every.max(0)
        span = np.where(high > low, high - low, 1)
        scaled = [(place, ((points - low) / span).round(4).tolist()) for place, points in lines]
        ticks = [(share, f"{low[1] + share * span[1]:.4g}") for share in (0, 0.5, 1)]
        result.append({"title": title, "lines": scaled, "ticks": ticks, "steps": int(high[0])})
    return result


def render_page(
    title: str,
    cards: Sequence[Card],
    runs: Mapping[str, Iterable[Path]],
    tables: Sequence[list[list[str]]] = (),
    notes: Sequence[str] = (),
    *,
    baseline: str | None = None,
    metric: str = "cider_d",
) -> bytes:
    """The cards can be sorted by their scores: at first by `metric`, against the `baseline`."""
    data = {"cards": cards, "baseline": baseline, "metric": metric, "titles": TITLES}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template("page.html").render(
        title=title,
        data=data,
        systems=list(runs),
        charts=charts(runs),
        tables=tables,
        notes=notes,
        colours=COLOURS,
    )
    return page.encode(errors="replace")
