"""Loads a language model and its tokenizer, without remote code or pickles."""

from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.activations import NewGELUActivation

from graphcap.runtime.errors import GraphcapError
from graphcap.vision.hub import is_local, load_weights, quiet_loading, unavailable

_FLAG = "--set decoder.name=hf:"
_FILES = ["*.json", "model*.safetensors", "*.model", "*.spm", "*.txt"]


def load_language_model(name: str) -> tuple[Any, Any]:
    """The model in float32, and its tokenizer. The hub is asked only for what is not here."""
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise GraphcapError(f"{name}: no such folder. Name the model's with {_FLAG}FOLDER.")
    try:
        with quiet_loading():
            try:
                return _read(name)
            except OSError:
                if Path(name).is_dir():
                    raise
                is_local(name)  # Fails at once where the download would keep trying.
                return _read(snapshot_download(name, allow_patterns=_FILES, ignore_patterns="*/*"))
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        raise unavailable(name, _FLAG, error) from None


def _read(name: str) -> tuple[Any, Any]:
    options = {"local_files_only": True, "trust_remote_code": False}
    config = AutoConfig.from_pretrained(name, **options)
    kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    # A config's own choice of attention may be a kernel on the hub, which is code.
    model = load_weights(kind, name, local=True, use_safetensors=True, attn_implementation=None)
    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    # Without its files, a tokenizer is made of the special tokens alone.
    if not tokenizer.decode(tokenizer.encode("a"), skip_special_tokens=True).strip():
        raise OSError("it lacks its tokenizer's files")
    _fuse_gelu(model)
    return model, tokenizer


def _fuse_gelu(model: nn.Module) -> None:
    """GPT-2 and T5 spell out in eight operations what torch has one for."""
    for name, module in list(model.named_modules()):
        if isinstance(module, NewGELUActivation):
            model.set_submodule(name, nn.GELU("tanh"))
