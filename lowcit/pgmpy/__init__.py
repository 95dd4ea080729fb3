"""lowcit inside pgmpy: an estimator, and checks of networks with hidden variables.

Each name loads at its first use, so a change in one part of pgmpy reaches only what needs it.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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

_MODULES = {
    "HiddenVariableCheck": "validation",
    "LowCIT": "estimator",
    "MixedTest": "registry",
    "register_validation_hook": "hooks",
    "standard_network": "networks",
    "validate": "validation",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
