"""The one tokenizer, and the vocabulary."""
