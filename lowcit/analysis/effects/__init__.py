"""How much a treatment changes an outcome, estimated by adjustment in a learned graph."""

from lowcit.analysis.effects.effect import Effect
from lowcit.analysis.effects.estimation import estimate_effect

__all__ = ["Effect", "estimate_effect"]
