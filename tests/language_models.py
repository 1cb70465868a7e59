"""Tiny language models with random weights, and a tokenizer for the toy captions."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from graphcap.vision.hub import quiet_loading

TEXT = "a photo of the dog cat man woman horse ball is on near rides holds and with red\n\n"
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
CONFIGS = {
    "gpt2": SIZES | {"max_position_embeddings": 96, "initializer_range": 0.3},
    "llama": SIZES | {"num_key_value_heads": 2, "intermediate_size": 48, "initializer_range": 0.3},
    "t5": {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
    | {"feed_forward_proj": "gated-gelu", "decoder_start_token_id": 1},
    # Its attention is its own code, so it takes the plain path.
    "bloom": SIZES | {"initializer_range": 0.3},
    "bert": SIZES | {"intermediate_size": 48, "initializer_range": 0.3},
}


def make_tokenizer(text=TEXT):
    """GPT-2's kind. Its ids 0, 1 and 2 are the end, the padding and a sentinel."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["</s>", "<pad>", "<extra_id_0>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([text], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="</s>", eos_token="</s>", pad_token="<pad>"
    )


def write_language_model(folder, kind, *, text=TEXT, dtype=torch.float, seed=0, **changes):
    """Its logits are wider than its tokenizer, as T5's are."""
    tokenizer = make_tokenizer(text)
    ids = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1}
    values = CONFIGS.get(kind, {}) | ids | changes
    with torch.random.fork_rng(), quiet_loading():
        torch.manual_seed(seed)
        config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer) + 5, **values)
        auto = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
        getattr(transformers, auto).from_config(config).to(dtype).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return str(folder)
