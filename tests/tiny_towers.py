"""A SigLIP and an OWL-ViT with random weights, saved as the real ones are."""

import string

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from graphcap.vision.hub import quiet_loading

_TOWER = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
_TOWER |= {"num_hidden_layers": 1}


def _save(folder, kind, model_type, text_length, **options):
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    vocabulary = {piece: n for n, piece in enumerate(["<pad>", "<unk>", *letters])}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    config = getattr(transformers, f"{kind}Config")(
        text_config=_TOWER | {"vocab_size": 64, "max_position_embeddings": text_length},
        vision_config=_TOWER | {"image_size": 32, "patch_size": 8},
        **options,
    )
    processor = getattr(transformers, f"{kind}ImageProcessor")(size={"height": 32, "width": 32})
    with torch.random.fork_rng(), quiet_loading():
        torch.manual_seed(0)
        model = getattr(transformers, model_type)(config)
        for name, parameter in model.named_parameters():
            if "_head." in name:
                torch.nn.init.normal_(parameter, std=0.2)
        model.save_pretrained(folder)
        fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")
        fast.save_pretrained(folder)
        processor.save_pretrained(folder)
    return str(folder)


def write_siglip(folder):
    return _save(folder, "Siglip", "SiglipModel", 32)


def write_owl(folder, kind="OwlViT"):
    return _save(folder, kind, f"{kind}ForObjectDetection", 24, projection_dim=32)
