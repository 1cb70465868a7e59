"""The task of predicting relations between objects."""
