"""Runs on the Hugging Face hub, named as `OWNER/NAME` or `OWNER/NAME@REVISION`."""

import logging
import re
from contextlib import suppress
from pathlib import Path

from graphcap.runtime.errors import GraphcapError
from graphcap.runtime.outputs import RUN

log = logging.getLogger(__name__)

_HUB_ID = re.compile(r"(hf:)?(?P<id>(?P<owner>\w[\w-]*)/\w[\w.-]*)(@(?P<revision>[\w.-]+))?", re.A)
_USUAL_FOLDERS = {"runs", "run", "data", "models", "checkpoints", "out", "output", "outputs"}
_SECONDS_TO_ANSWER = 3


class NotOnHub(GraphcapError):
    """The hub has no such run, or cannot be reached."""


def hub_id(run: str | Path) -> tuple[str, str | None] | None:
    """The repository and revision that a name stands for, unless it looks like a local path.

    `hf:` in front of it removes the doubt.
    """
    if not (match := _HUB_ID.fullmatch(run.as_posix() if isinstance(run, Path) else run)):
        return None
    is_local = match["owner"] in _USUAL_FOLDERS or Path(match["owner"]).exists()
    if is_local and not match[1]:
        return None
    from huggingface_hub.utils import validate_repo_id

    with suppress(ValueError):
        validate_repo_id(match["id"])
        return match["id"], match["revision"]
    return None


def cached_file(repository: str, revision: str | None, name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    file = try_to_load_from_cache(repository, name, revision=revision)
    return Path(file) if isinstance(file, str) else None


def download_run(repository: str, revision: str | None) -> Path:
    """Its folder in the hub's cache. Once it is there, no network is needed."""
    import huggingface_hub as hub

    if manifest := cached_file(repository, revision, RUN.marker):
        return manifest.parent
    try:
        # This fails at once, where a download would retry for minutes.
        url = hub.hf_hub_url(repository, RUN.marker, revision=revision)
        hub.get_hf_file_metadata(url, timeout=_SECONDS_TO_ANSWER)
        log.info(f"Downloading the run {repository} from the Hugging Face hub, once.")
        hub.snapshot_download(repository, revision=revision, ignore_patterns=[RUN.marker])
        # The manifest comes last, so that a download that was cut short never passes for a run.
        return Path(hub.hf_hub_download(repository, RUN.marker, revision=revision)).parent
    except Exception as error:  # The hub's HTTP library has changed between versions.
        reason = str(error).strip().partition("\n")[0][:80]
        raise NotOnHub(
            f"{repository} is not a run: there is no such folder, and the Hugging Face hub gives "
            f"none of that name ({reason}). Check the path."
        ) from None
