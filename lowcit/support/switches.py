"""A name and a switch for each special case, so that a benchmark can measure what it is worth.

Users have no way to turn one off. `benchmarks/rules.py` does, and writes the table in
docs/rules.md.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

SWITCHES: dict[str, "Switch"] = {}
"""Those of every module that has been imported, by name."""
# These two are not context variables, since the threads of a run must see them too.
_off: set[str] = set()
_asked: set[str] = set()


@dataclass(frozen=True)
class Switch:
    """Stands beside its rule, which asks `is_on` last, when it is about to act."""

    name: str
    summary: str
    """One sentence on what the rule does."""

    def __post_init__(self) -> None:
        if SWITCHES.setdefault(self.name, self) != self:
            raise ValueError(f"Two switches are named {self.name!r}.")

    def is_on(self) -> bool:
        _asked.add(self.name)
        return self.name not in _off


@contextmanager
def switched_off(*names: str) -> Iterator[None]:
    """Leave these rules out, in every thread of this process."""
    if unknown := set(names) - SWITCHES.keys():
        raise ValueError(f"There is no switch named {min(unknown)!r}.")
    newly_off = set(names) - _off
    _off.update(newly_off)
    try:
        yield
    finally:
        _off.difference_update(newly_off)


@contextmanager
def switches_asked() -> Iterator[set[str]]:
    """Give a set that holds, once the block has ended, the rules that were about to act in it."""
    names: set[str] = set()
    _asked.clear()
    yield names
    names.update(_asked)
