"""Using results: adjustment sets, stability over resamples, and learners side by side."""

from lowcit.analysis.adjustment import find_adjustment_set
from lowcit.analysis.comparison import compare
from lowcit.analysis.resampling import Stability, stability

__all__ = ["Stability", "compare", "find_adjustment_set", "stability"]
