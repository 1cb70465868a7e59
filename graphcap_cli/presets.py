from typing import Annotated

from typer import Argument

from graphcap_cli import printing


def presets(name: Annotated[str | None, Argument(help="Print this preset's file.")] = None) -> None:
    """List the presets of `train` and `prepare`, or print one."""
    from graphcap.presets import find_preset, preset_files, preset_summaries

    if name:
        command = "prepare" if name in preset_files("prepare") else "train"
        print(find_preset(name, command).read_text(encoding="utf-8"), end="")  # type: ignore[arg-type]
        return
    printing.print_table(["train --preset", ""], preset_summaries("train"))
    printing.output.print()
    printing.print_table(["prepare --preset", ""], preset_summaries("prepare"))
