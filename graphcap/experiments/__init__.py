"""Evaluation of a run, and threshold sweeps."""
