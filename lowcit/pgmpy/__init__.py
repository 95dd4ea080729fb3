"""lowcit inside pgmpy: an estimator, and checks of networks with hidden variables."""

from lowcit.pgmpy.estimator import LowCIT
from lowcit.pgmpy.hooks import register_validation_hook
from lowcit.pgmpy.networks import standard_network
from lowcit.pgmpy.registry import MixedTest
from lowcit.pgmpy.validation import HiddenVariableCheck, validate

__all__ = [
    "HiddenVariableCheck",
    "LowCIT",
    "MixedTest",
    "register_validation_hook",
    "standard_network",
    "validate",
]
