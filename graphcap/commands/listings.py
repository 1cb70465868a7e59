"""`encoders` and `presets`, whose own names are those of packages."""

from graphcap.presets import Command, find_preset, preset_files


def list_encoders() -> dict[str, str]:
    """The names that `encoder` takes, each with a line on what it is."""
    from graphcap.encoders.registry import ENCODERS  # Listing presets needs no torch.

    return ENCODERS.summaries()


def list_presets(command: Command = "train") -> dict[str, str]:
    """The presets of "train" or "prepare", each with the comment that opens its file."""
    return {
        name: file.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
        for name, file in preset_files(command).items()
    }


def read_preset(name: str) -> str:
    """The TOML of a preset of either command."""
    command: Command = "prepare" if name in preset_files("prepare") else "train"
    return find_preset(name, command).read_text(encoding="utf-8")
