"""A BERT with random weights, saved as MiniLM is."""

import string

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from graphcap.vision.hub import quiet_loading


def write_bert(folder, words=(), *, seed=0):
    """Any other word falls into letters."""
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    pieces = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *words])
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.enable_padding(length=16)
    tokenizer.enable_truncation(16)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    config = transformers.BertConfig(
        vocab_size=len(vocabulary), num_hidden_layers=2, initializer_range=0.1, **sizes
    )
    with torch.random.fork_rng(), quiet_loading():
        torch.manual_seed(seed)
        transformers.BertModel(config).save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)
