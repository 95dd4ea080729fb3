"""Progress bars that appear on long work only."""

import time
from collections.abc import Iterable, Iterator
from operator import length_hint
from typing import Any

_QUIET_SECONDS = 1.0
"""Work that ends within so many seconds shows no bar, which would only flicker."""


class progress:
    """A bar over `steps`, or one to `update` by hand, that is not even made in its first second."""

    def __init__(
        self, steps: Iterable[Any] = (), *, label: str, show: bool, total: int | None = None
    ) -> None:
        self._steps = steps
        self._label = label
        self._show = show
        self._done = 0
        self._total = total or length_hint(steps) or None
        self._started = time.monotonic()
        self._bar: Any = None

    def update(self, steps: int = 1) -> None:
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif self._show and time.monotonic() - self._started >= _QUIET_SECONDS:
            from tqdm import tqdm  # here, so that short work does not wait for the import

            self._bar = tqdm(desc=self._label, total=self._total, initial=self._done, leave=False)

    def __iter__(self) -> Iterator[Any]:
        with self:
            for step in self._steps:
                yield step
                self.update()

    def __enter__(self) -> "progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
