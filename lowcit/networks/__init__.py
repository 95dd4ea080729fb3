"""Fitting a DAG's distributions to a table: smoothed tables, or linear Gaussian equations."""

from lowcit.networks.discrete import DiscreteFit
from lowcit.networks.fitting import fit_network
from lowcit.networks.gaussian import GaussianFit
from lowcit.networks.schema import Schema

__all__ = ["DiscreteFit", "GaussianFit", "Schema", "fit_network"]
