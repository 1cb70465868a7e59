"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a config key. Repeatable.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier work at the output.")]
Device = Annotated[
    str | None, Option(help="cpu, cuda, cuda:1... By default CUDA, if there is one.")
]
Encoder = Annotated[
    str | None,
    Option(help="A name, file.py:Class, module:Class or pyg:Layer. See `graphcap encoders`."),
]
Detector = Annotated[
    str | None, Option(help="A Hugging Face detection model, its folder, or a detector run.")
]
Relations = Annotated[str | None, Option(help="A relation run, or 'bundled', to predict edges.")]
Concepts = Annotated[
    str | None,
    Option(help="A concept run, 'bundled' or 'none'. It adds names, places and facts."),
]
Prompts = Annotated[
    str | None,
    Option(metavar="WORDS,...", help="What an open-vocabulary --detector looks for."),
]
Model = Annotated[
    str | None, Option(help="A captioning run's folder or hub id. By default, 'bundled'.")
]
Preset = Annotated[str | None, Option(help="A name from `graphcap presets`, or a TOML file.")]
Init = Annotated[Path | None, Option(help="Start from the best weights of this run, or 'bundled'.")]
Columns = Annotated[
    str | None,
    Option(
        metavar="ROLE=NAME,...",
        help="Names a table's columns where graphcap cannot tell, as in image=photo,caption=3. The "
        "roles are image, caption, graph and split.",
    ),
]
Metrics = Annotated[
    str, Option(help="Some of bleu, meteor, rouge, cider, spice, graph and file.py:function.")
]
Metric = Annotated[str, Option(help="The metric to decide by: a name, or file.py:function.")]
Values = Annotated[
    list[float] | None, Option("--value", help="A value to try. Repeatable. By default, tenths.")
]

DEFAULT_METRICS = "bleu,meteor,rouge,cider"

_OF_PIPELINE = {
    "model": Model,
    "detector": Detector,
    "relations": Relations,
    "concepts": Concepts,
    "prompts": Prompts,
    "encoder": Encoder,
    "overrides": Set,
    "device": Device,
}


def with_pipeline(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `Pipeline`. Those that are set come in its `**` parameter."""

    @wraps(command)
    def call(**values: Any) -> None:
        command(**{k: v for k, v in values.items() if v is not None or k not in _OF_PIPELINE})

    *own, _ = signature(command).parameters.values()
    for name, kind in _OF_PIPELINE.items():
        own.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind))
    vars(call)["__signature__"] = signature(command).replace(parameters=own)
    return call
