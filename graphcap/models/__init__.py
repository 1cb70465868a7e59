"""A captioner: branches that feed a decoder."""
