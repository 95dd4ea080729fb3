"""Using results: adjustment sets, effects, stability over resamples, and learners side by side."""

from lowcit.analysis.adjustment import find_adjustment_set
from lowcit.analysis.comparison import compare
from lowcit.analysis.effects import Effect, estimate_effect
from lowcit.analysis.resampling import Stability, stability

__all__ = ["Effect", "Stability", "compare", "estimate_effect", "find_adjustment_set", "stability"]
