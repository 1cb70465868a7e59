"""What no task owns: a run's folder, the training loop, checkpoints and optimizers."""
