"""lowcit inside causal-learn: searches that stand where `pc` and `fci` stood, and quick tests."""

from lowcit.causallearn.fci import lowcit_fci
from lowcit.causallearn.registry import register_tests
from lowcit.causallearn.search import lowcit_search

__all__ = ["lowcit_fci", "lowcit_search", "register_tests"]
