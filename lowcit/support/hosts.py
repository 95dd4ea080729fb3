"""The one seam through which the lower layers reach causal-learn and pgmpy.

A host takes seconds to import, so its adapters load only when one of its objects turns up.
"""

import importlib
from types import ModuleType

HOSTS = ("causallearn", "pgmpy")
"""The packages that lowcit plugs into, by the names under which they are imported."""


def host_of(thing: object) -> str | None:
    """The host that defines this object's class (or this class) or a base of it."""
    kind = thing if isinstance(thing, type) else type(thing)
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if package in HOSTS:
            return package
    return None


def adapter(host: str, module: str) -> ModuleType:
    """The module `lowcit.<host>.<module>`, imported now."""
    return importlib.import_module(f"lowcit.{host}.{module}")
