"""One self-contained HTML page: curves, tables, and captions with their attention."""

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

from graphcap.runs.folder import LOG_FILE
from graphcap.runtime.errors import GraphcapError
from graphcap.vision.photos import Photo, thumbnail

log = logging.getLogger(__name__)

MAX_IMAGES = 200
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#666666")
_CURVES = {"loss": "Training loss", "cider_d": "Validation CIDEr-D"}
_THUMBNAIL = 480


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
    size: tuple[float, float],
    photo: Photo | None,
    systems: Mapping[str, dict[str, Any]],
    references: Sequence[str] = (),
) -> dict[str, Any]:
    """One image, with each system's `explain`."""
    width, height = size if min(size) > 0 else (4, 3)
    return {
        "name": str(name),
        "aspect": min(max(width / height, 0.4), 2.5),
        "photo": _data_url(photo),
        "systems": [{"name": system, **account} for system, account in systems.items()],
        "references": references,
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
        ticks = [(share, f"{low[1] + share * span[1]:.3g}") for share in (0, 0.5, 1)]
        result.append({"title": title, "lines": scaled, "ticks": ticks, "steps": int(high[0])})
    return result


def render_page(
    title: str,
    cards: Sequence[dict[str, Any]],
    runs: Mapping[str, Iterable[Path]],
    tables: Sequence[list[list[str]]] = (),
    notes: Sequence[str] = (),
) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("page.html").render(
        title=title,
        cards=cards,
        systems=list(runs),
        charts=charts(runs),
        tables=tables,
        notes=notes,
        colours=COLOURS,
    )
    return page.encode(errors="replace")
