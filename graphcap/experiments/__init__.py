"""The verbs: train, evaluate, tune, fuse and ablate."""
