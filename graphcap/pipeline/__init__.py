"""`Pipeline`, and photos or files into graphs."""

from graphcap.pipeline.pipeline import Pipeline, Result

__all__ = ["Pipeline", "Result"]
