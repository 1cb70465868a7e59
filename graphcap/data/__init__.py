"""Joining, splits, the prepared store and batching."""
