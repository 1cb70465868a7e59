"""Pretrained models from the Hugging Face hub, with or without a network.

Left alone, the hub's client retries for minutes where there is none, even if it has the model.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graphcap.runtime.errors import GraphcapError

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


@contextmanager
def quiet_loading() -> Iterator[None]:
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_pretrained(auto_class: Any, name: str, *, unused: str | None = None) -> tuple[Any, Any]:
    """The image processor and the model."""
    from transformers import AutoImageProcessor

    local = is_local(name, "config.json", "preprocessor_config.json", "model.safetensors")
    options = {"local_files_only": local, "trust_remote_code": False}
    with quiet_loading():
        processor = AutoImageProcessor.from_pretrained(name, **options)
    return processor, load_weights(auto_class, name, local=local, unused=unused)


def load_weights(
    auto_class: Any, name: str, *, local: bool, unused: str | None = None, **options: Any
) -> Any:
    """The model in float32. Only its part called `unused` may lack weights."""
    options |= {"local_files_only": local, "trust_remote_code": False}
    with quiet_loading():
        model, loading = auto_class.from_pretrained(
            name, dtype="float32", output_loading_info=True, **options
        )
    if missing := [key for key in loading["missing_keys"] if unused not in key.split(".")]:
        raise ValueError(f"its files lack {len(missing)} of its weights")
    return model


def pixel_statistics(processor: Any) -> tuple[list[float], list[float]]:
    """The mean and the deviation by which a processor normalises bytes."""
    scale = processor.rescale_factor if processor.do_rescale else 1
    given = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0], [1])
    mean, std = ([value / scale for value in part] for part in given)
    return mean, std
