"""The config, and a run's folder."""
