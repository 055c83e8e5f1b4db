"""`raypipe render`: datasets of labelled views, in several formats."""

from raypipe.datasets.output import redraw

__all__ = ["redraw"]
