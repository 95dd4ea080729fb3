"""The cache of compiled kernels, and the notices of what it lacks.

The cache only saves time, so no fault in it stops a run. Nothing here touches numba's global
state, which belongs to every library in the process.
"""

import contextlib
import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, NullCache

_ROOT = Path(__file__).parents[2]
"""The folder that holds the package."""
_IMPORT = re.compile(r"\n *(?:from|import) (lowcit[\w.]*)(?: import (\([^)]*|.*))?")
"""An import from lowcit. Its groups are the module and the names that are taken from it."""

_COMPILING = (
    "lowcit is compiling for this machine. The result is cached, so only the first use of each "
    "feature waits for it."
)
_COMPILING_UNCACHED = (
    "lowcit is compiling for this machine, and will in every run, because no cache folder is "
    "writable. Set NUMBA_CACHE_DIR to one that is."
)
_NOT_SAVED = (
    "lowcit could not write to its cache, so the next run will compile again. Set NUMBA_CACHE_DIR "
    "to a writable folder with free space."
)


@cache
def fingerprint(module: str) -> str:
    """A hash of all the code that can be compiled into this module's kernels.

    numba notices a change to a kernel's own file only. After an upgrade it would go on running
    the old form of a kernel that this one calls.
    """
    texts = (_source(name) or "" for name in sorted(imported_by(module)))
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:8]


def imported_by(module: str) -> set[str]:
    """The module, and those of lowcit that it imports, directly or not."""
    imported = set()
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in imported and _source(name) is not None:
            imported.add(name)
            waiting += _imports(name)
    return imported


def open_cache(function: Callable[..., Any]) -> Any:
    """The kernel's cache on disk, or none if numba finds no writable folder."""
    # The name is also that of the cache file.
    function.__qualname__ += f"_{fingerprint(function.__module__)}"
    try:
        return _DiskCache(function)
    except (RuntimeError, OSError):
        return _NoCache()


class _DiskCache(FunctionCache):
    """numba's cache, except that a file that cannot be read or written costs only time."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            loaded = super().load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise anything
            loaded = None
            with contextlib.suppress(OSError):
                self.flush()
        if loaded is None:
            _notify_once(_COMPILING)
        return loaded

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:  # saving reads the index first, which may be damaged and read-only
            _notify_once(_NOT_SAVED)


class _NoCache(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _notify_once(_COMPILING_UNCACHED)


@cache
def _notify_once(message: str) -> None:
    logging.getLogger("lowcit").warning(message)


@cache
def _source(module: str) -> str | None:
    """The text of a module or a package, or None if the name is neither."""
    stem = _ROOT.joinpath(*module.split("."))
    for file in (stem.with_suffix(".py"), stem / "__init__.py"):
        if file.is_file():
            return file.read_text("utf-8")
    return None


@cache
def _imports(module: str) -> list[str]:
    """Whatever may be a module in the import statements. Parsing would slow `import lowcit`."""
    names = []
    for package, members in _IMPORT.findall(f"\n{_source(module)}"):
        names.append(package)
        names += [f"{package}.{member}" for member in re.findall(r"\w+", members)]
    return names
