"""Devices, processes, prefetching, progress, outputs, limits and settings."""
