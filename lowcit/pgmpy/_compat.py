"""pgmpy's base classes, which lose their underscore after version 1.1.

Each is looked up when it is imported from here, so the loss of one leaves the others usable.
"""

import importlib
from typing import Any

import pgmpy

_PACKAGES = {
    "BaseCausalDiscovery": "causal_discovery",
    "BaseCITest": "ci_tests",
    "BaseUnsupervisedMetric": "metrics",
}


def __getattr__(name: str) -> Any:
    if name not in _PACKAGES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"pgmpy.{_PACKAGES[name]}._base")
    if base := getattr(module, name, None) or getattr(module, f"_{name}", None):
        return base
    raise ImportError(
        f"This part of lowcit needs {name}, which pgmpy {pgmpy.__version__} lacks. "
        "Install a version of pgmpy that lowcit's requirements allow."
    )
