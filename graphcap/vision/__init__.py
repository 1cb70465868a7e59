"""Photo loading, detectors, and region and grid features."""
