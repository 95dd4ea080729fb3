"""lowcit's own warning, and the wording that messages share."""

import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"
"""How the path of each of lowcit's files begins."""
_MAX_LISTED = 12
"""A message names at most so many things, so that it stays readable on a wide table."""
_SILENT = ContextVar("silent", default=False)
"""Whether this thread is inside `silenced`."""
_HEARD: ContextVar[list[str] | None] = ContextVar("heard", default=None)
"""The list that `recorded` is filling in this thread, if any."""


class LowcitWarning(UserWarning):
    """The result stands, but something in the input deserves a look."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside lowcit."""
    if _SILENT.get():
        return
    heard = _HEARD.get()
    if heard is not None:
        heard.append(message)
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(message, LowcitWarning, stacklevel=level)


@contextmanager
def silenced() -> Iterator[None]:
    """Hold back lowcit's warnings in this thread only, which `catch_warnings` cannot do."""
    token = _SILENT.set(True)
    try:
        yield
    finally:
        _SILENT.reset(token)


@contextmanager
def recorded() -> Iterator[list[str]]:
    """Give a list that gathers this thread's warnings, which are still raised."""
    heard: list[str] = []
    token = _HEARD.set(heard)
    try:
        yield heard
    finally:
        _HEARD.reset(token)


def abridged(phrases: Iterable[str], separator: str = ", ") -> str:
    """The phrases joined for a message, a long list cut short."""
    every = list(phrases)
    shown = separator.join(every[:_MAX_LISTED])
    hidden = len(every) - _MAX_LISTED
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def counted(count: int, noun: str) -> str:
    """Such as "0 edges", "1 edge" or "1,200 edges"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(labels: Iterable[object]) -> str:
    """The labels quoted for a message."""
    return abridged(map(repr, labels))
