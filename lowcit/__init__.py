"""Bayesian network structure from independence tests of low order.

Importing this package loads neither causal-learn nor pgmpy, and changes nothing in them.
"""

import importlib
from typing import Any

from lowcit.analysis import (
    Effect,
    Stability,
    compare,
    estimate_effect,
    find_adjustment_set,
    stability,
)
from lowcit.graphs import Knowledge, find_minimum_d_separator, to_cpdag
from lowcit.learning import Ordering, Result, learn, search_order
from lowcit.learning.drawn import from_graph
from lowcit.networks import Network
from lowcit.pag import PAG, learn_pag
from lowcit.saving import load
from lowcit.scores.protocol import LocalScore
from lowcit.support.warnings import LowcitWarning

__version__ = "0.3.0"

__all__ = [
    "PAG",
    "Effect",
    "Knowledge",
    "LocalScore",
    "LowcitWarning",
    "Network",
    "Ordering",
    "Result",
    "Stability",
    "compare",
    "estimate_effect",
    "find_adjustment_set",
    "find_minimum_d_separator",
    "from_graph",
    "learn",
    "learn_pag",
    "load",
    "search_order",
    "stability",
    "to_cpdag",
]


def __getattr__(name: str) -> Any:
    if name in ("latent", "causallearn", "pgmpy"):
        return importlib.import_module(f"lowcit.{name}")
    raise AttributeError(f"module 'lowcit' has no attribute {name!r}")
