"""A pretrained BERT, such as MiniLM, over texts that are packed without padding."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn

from graphcap.ops.products import (
    Linear,
    LinearGELU,
    fixed_linear,
    product_dtype,
    rounded_product,
    spare_rows,
)
from graphcap.runtime.errors import GraphcapError
from graphcap.vision.hub import is_local, unavailable

MINILM = "sentence-transformers/all-MiniLM-L6-v2"

_FILES = "config.json", "tokenizer.json", "model.safetensors"
_TOKENS_AT_ONCE = 1024


class AdaptedLinear(nn.Module):
    """A frozen weight plus a learned difference of low rank (Hu et al., 2022).

    Only the difference and the bias are in its state dict.
    """

    weight: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, rank: int, *, gelu: bool = False) -> None:
        super().__init__()
        self.gelu = gelu
        self.register_buffer("weight", weight, persistent=False)
        self.bias = nn.Parameter(bias.clone())
        self.down = nn.Parameter(torch.randn(rank, weight.size(1)) * weight.size(1) ** -0.5)
        self.up = nn.Parameter(torch.zeros(len(weight), rank))
        self._fixed: tuple[Any, Callable[[Tensor], Tensor]] | None = None

    def train(self, mode: bool = True) -> Self:
        self._fixed = None
        return super().train(mode)

    def forward(self, x: Tensor) -> Tensor:
        dtype = product_dtype(x)
        if self.training or torch.is_grad_enabled():
            x = rounded_product(x, self._merge().T).add_(self.bias.to(dtype))
            return F.gelu(x) if self.gelu else x
        state = self.up._version, self.up.device, dtype
        if self._fixed is None or self._fixed[0] != state:
            self._fixed = state, fixed_linear(self._merge(), self.bias.to(dtype), gelu=self.gelu)
        return self._fixed[1](x.to(dtype))

    def _merge(self) -> Tensor:
        return torch.addmm(self.weight, self.up, self.down)


class Layer(nn.Module):
    """BERT's: attention, then a feed-forward network, each followed by a residual and a norm."""

    def __init__(
        self, linears: Sequence[nn.Module], norms: Sequence[nn.Module], heads: int, dropout: float
    ) -> None:
        super().__init__()
        self.qkv, self.mix, self.expand, self.contract = linears
        self.attention_norm, self.output_norm = norms
        self.heads, self.dropout = heads, nn.Dropout(dropout)

    @classmethod
    def untrained(cls, width: int, heads: int, dropout: float) -> "Layer":
        linears = [Linear(width, 3 * width), Linear(width, width)]
        linears += [LinearGELU(width, 2 * width), Linear(2 * width, width)]
        return cls(linears, [nn.LayerNorm(width), nn.LayerNorm(width)], heads, dropout)

    def forward(self, x: Tensor, lengths: Sequence[int]) -> Tensor:
        """x: [tokens, width], text after text. Neighbours of one length share a product."""
        runs = [(length, len(list(texts))) for length, texts in groupby(lengths)]
        parts = self.qkv(x).split([length * count for length, count in runs])
        mixed = []
        for part, (length, count) in zip(parts, runs, strict=True):
            heads = part.view(count, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            mixed.append(_attend(heads).transpose(1, 2).reshape(len(part), -1))
        x = self.attention_norm(x + self.dropout(self.mix(torch.cat(mixed))))
        return self.output_norm(x + self.dropout(self.contract(self.expand(x))))


def _attend(qkv: Tensor) -> Tensor:
    """[texts, heads, length, channels], from three of these."""
    if qkv.requires_grad or not qkv.is_cpu:
        with torch.autocast(qkv.device.type, enabled=False):  # bf16 is slower at these sizes.
            return F.scaled_dot_product_attention(*qkv.float()).to(qkv.dtype)
    # On short texts plain products are faster, above all with the softmax down columns.
    q, k, v = qkv.contiguous()
    return (k @ q.mT).mul_(q.size(3) ** -0.5).softmax(2).mT @ v


class TextModel(nn.Module):
    """In eval mode. Its state dict holds nothing large that the download has.

    Args:
        name: A BERT on Hugging Face, or its folder.
        rank: Of the difference that each of its weights can learn.
        flag: How users name another, for the message if it cannot be had.
    """

    pieces: Tensor
    positions: Tensor

    def __init__(
        self, name: str = MINILM, *, rank: int = 0, dropout: float = 0.0, flag: str = ""
    ) -> None:
        super().__init__()
        config, self.tokenizer, weights = _read(name, flag)
        self.width: int = config["hidden_size"]
        self.ends = [self.tokenizer.token_to_id(mark) for mark in ("[CLS]", "[SEP]")]

        def linear(*keys: str, gelu: bool = False) -> AdaptedLinear:
            weight, bias = (
                torch.cat([weights[f"{key}.{part}"] for key in keys]) for part in ("weight", "bias")
            )
            return AdaptedLinear(weight, bias, rank, gelu=gelu)

        def norm(key: str) -> nn.LayerNorm:
            module = nn.LayerNorm(self.width, config["layer_norm_eps"])
            module.load_state_dict({p: weights[f"{key}.LayerNorm.{p}"] for p in ("weight", "bias")})
            return module

        def layer(key: str) -> Layer:
            qkv = linear(*(f"{key}.attention.self.{part}" for part in ("query", "key", "value")))
            linears = [qkv, linear(f"{key}.attention.output.dense")]
            linears += [
                linear(f"{key}.intermediate.dense", gelu=True),
                linear(f"{key}.output.dense"),
            ]
            norms = [norm(f"{key}.attention.output"), norm(f"{key}.output")]
            return Layer(linears, norms, config["num_attention_heads"], dropout)

        pieces, positions, types = (
            weights[f"embeddings.{kind}_embeddings.weight"]
            for kind in ("word", "position", "token_type")
        )
        self.register_buffer("pieces", pieces, persistent=False)
        self.register_buffer("positions", positions + types[0], persistent=False)
        self.norm, self.dropout = norm("embeddings"), nn.Dropout(dropout)
        layers = range(config["num_hidden_layers"])
        self.layers = nn.ModuleList(layer(f"encoder.layer.{index}") for index in layers)
        self.eval()

    def __contains__(self, word: object) -> bool:
        """Whether the word is one piece of the vocabulary."""
        return self.tokenizer.token_to_id(str(word)) is not None

    def fingerprint(self) -> Tensor:
        """A few pretrained weights, which tell this model from another of its shape."""
        return self.pieces[-1].clone()

    def tokenize(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def forward(self, texts: Sequence[Sequence[int]]) -> Tensor:
        """[tokens, width]: a row for each text's [CLS], pieces and [SEP]. Sort texts by length."""
        lengths, (first, last) = [len(text) + 2 for text in texts], self.ends
        ids = [piece for text in texts for piece in (first, *text, last)]
        places = list(chain.from_iterable(map(range, lengths)))
        x = self.dropout(self.norm(self.pieces[ids] + self.positions[places]))
        spare = spare_rows(len(x))  # Once here, as texts of one token, and not in every product.
        x = F.pad(x.to(product_dtype(x)), (0, 0, 0, spare))
        for layer in self.layers:
            x = layer(x, lengths + [1] * spare)
        return x[: len(ids)]

    @torch.no_grad()
    def embed(self, phrases: Sequence[str]) -> Tensor:
        """[phrases, width]: the mean of each one's rows at unit length, as in Sentence-BERT.

        Pieces beyond the model's positions, 510 in MiniLM, are not read.
        """
        texts = [self.tokenize(phrase)[: len(self.positions) - 2] for phrase in phrases]
        sums = self.pieces.new_zeros(len(texts), self.width)
        for batch in batches_by_length(range(len(texts)), lambda index: len(texts[index])):
            owners = [index for index in batch for _ in range(len(texts[index]) + 2)]
            rows = self([texts[index] for index in batch])
            sums.index_add_(0, torch.tensor(owners, device=sums.device), rows.float())
        return F.normalize(sums)


def batches_by_length[T](items: Iterable[T], length: Callable[[T], int]) -> Iterator[list[T]]:
    """Shortest first, in batches whose activations stay in a CPU's cache."""
    batch, tokens = list[T](), 0
    for item in sorted(items, key=length):
        if (tokens := tokens + length(item) + 2) > _TOKENS_AT_ONCE and batch:
            yield batch
            batch, tokens = [], length(item) + 2
        batch.append(item)
    if batch:
        yield batch


def _read(name: str, flag: str) -> tuple[dict[str, Any], Tokenizer, dict[str, Tensor]]:
    try:
        local = is_local(name, *_FILES)

        def find(file: str) -> Path:
            if Path(name).is_dir():
                return Path(name, file)
            return Path(hf_hub_download(name, file, local_files_only=local))

        config = json.loads(find("config.json").read_bytes())
        is_bert = (config.get("model_type"), config.get("hidden_act")) == ("bert", "gelu")
        weights = load_file(find("model.safetensors")) if is_bert else {}
        if "embeddings.LayerNorm.weight" not in weights:
            raise GraphcapError(f"{name} is not a plain BertModel. Give one like {MINILM}.")
        tokenizer = Tokenizer.from_buffer(find("tokenizer.json").read_bytes())
    except (OSError, ValueError, SafetensorError) as error:
        raise unavailable(name, flag, error) from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return config, tokenizer, {key: weight.float() for key, weight in weights.items()}
