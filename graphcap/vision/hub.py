"""Pretrained models from the Hugging Face hub, with or without a network.

Left alone, the hub's client retries for minutes where there is none, even if it has the model.
"""

import logging
from pathlib import Path

from graphcap.errors import GraphcapError

log = logging.getLogger(__name__)


def unavailable(model: str, flag: str, error: Exception) -> GraphcapError:
    reason = str(error).strip().partition("\n")[0][:160]
    return GraphcapError(
        f"Cannot load the model {model} ({reason}). Check its name. Without a network, download it "
        f"elsewhere (`hf download {model} --local-dir FOLDER`), and pass {flag}FOLDER."
    )


def is_local(model: str, *files: str) -> bool:
    """Whether these files need no download. Raises OSError at once if none can be had."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

    if Path(model).is_dir():
        return True
    cached = [isinstance(try_to_load_from_cache(model, file), str) for file in files]
    if not any(cached):
        try:
            get_hf_file_metadata(hf_hub_url(model, "config.json"))
        except Exception as error:  # Its HTTP library has changed between versions.
            raise OSError(error) from None
        log.info(f"Downloading {model}, once.")
    return all(cached)
