"""`Pipeline`, and photos or files into graphs."""

from graphcap.pipeline.pipeline import Pipeline, PipelineOptions
from graphcap.pipeline.result import Result

__all__ = ["Pipeline", "PipelineOptions", "Result"]
