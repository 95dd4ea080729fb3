"""Fitting a DAG's distributions to a table: smoothed tables, or linear Gaussian equations."""

from lowcit.fitting.discrete import DiscreteFit
from lowcit.fitting.gaussian import GaussianFit
from lowcit.fitting.networks import fit_network
from lowcit.fitting.schema import Schema

__all__ = ["DiscreteFit", "GaussianFit", "Schema", "fit_network"]
