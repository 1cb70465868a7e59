"""Ablations: a grid of systems times seeds, and its statistics."""
