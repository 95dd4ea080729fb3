"""Discrete and linear networks with hidden variables: dimensions, constraints, tests and fits."""

from lowcit.latent.algebra.codimension import Coverage, coverage
from lowcit.latent.algebra.constraint import InstrumentalInequality, RankConstraint
from lowcit.latent.algebra.derivation import constraints
from lowcit.latent.algebra.dimension import Dimensions, dimensions, effective_dimension
from lowcit.latent.algebra.implicitization import implicitize
from lowcit.latent.checks.checking import check
from lowcit.latent.checks.report import Report
from lowcit.latent.estimation.fitting import fit
from lowcit.latent.estimation.result import Fit
from lowcit.latent.estimation.selection import select
from lowcit.latent.linear.finding import find_factors
from lowcit.latent.linear.model import LinearModel
from lowcit.latent.linear.result import LinearFit
from lowcit.latent.linear.treks import VanishingMinor
from lowcit.latent.model import LatentModel
from lowcit.latent.suggestions import Suggestion, adopt, plot_suggestions, suggest

__all__ = [
    "Coverage",
    "Dimensions",
    "Fit",
    "InstrumentalInequality",
    "LatentModel",
    "LinearFit",
    "LinearModel",
    "RankConstraint",
    "Report",
    "Suggestion",
    "VanishingMinor",
    "adopt",
    "check",
    "constraints",
    "coverage",
    "dimensions",
    "effective_dimension",
    "find_factors",
    "fit",
    "implicitize",
    "plot_suggestions",
    "select",
    "suggest",
]
