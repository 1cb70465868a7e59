"""Something to try graphcap on: two photos, and a generated data set."""

from graphcap.samples.generated import generate_dataset
from graphcap.samples.photos import sample_photo

__all__ = ["generate_dataset", "sample_photo"]
