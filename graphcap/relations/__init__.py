"""Models that predict the relations between objects."""
