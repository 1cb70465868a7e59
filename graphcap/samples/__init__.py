"""Something to try graphcap on: two photos, and two generated data sets."""

from graphcap.samples.generated import generate_dataset
from graphcap.samples.photos import sample_photo
from graphcap.samples.regions import generate_factual

__all__ = ["generate_dataset", "generate_factual", "sample_photo"]
