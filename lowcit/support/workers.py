"""Spreading kernels over threads, and slow Python over joblib's workers.

Kernels release the GIL, so plain threads run them side by side. Python regains control after
each task, which is what lets Ctrl-C and the progress bar through.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import joblib

from lowcit.support.progress import progress

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")
_thread = threading.local()
"""Marks the pools' threads, which would wait for ever if they handed work to their own pool."""


@dataclass(frozen=True)
class Workers:
    """The user's `n_jobs` and `show_progress`, as every stage needs them."""

    n_jobs: int | None = 1
    show_progress: bool = False

    @cached_property
    def threads(self) -> int:
        if self.n_jobs is not None and self.n_jobs > 0:
            return self.n_jobs
        return max(1, joblib.cpu_count() + 1 + (self.n_jobs or -1))

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        """Its threads keep their scratch space from stage to stage, and end with this object."""
        return ThreadPoolExecutor(self.threads, "lowcit", setattr, (_thread, "pooled", True))

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, (self.n_jobs, self.show_progress)

    def map(
        self, work: Callable[[Task], Outcome], tasks: Sequence[Task], label: str
    ) -> list[Outcome]:
        """The outcomes of the tasks, in their order."""
        alone = self.threads == 1 or hasattr(_thread, "pooled")
        if len(tasks) < 2 or (alone and not self.show_progress):
            return [work(task) for task in tasks]
        shown = partial(progress, label=label, show=self.show_progress, total=len(tasks))
        if alone:
            return list(shown(map(work, tasks)))
        futures = [self._pool.submit(work, task) for task in tasks]
        try:
            return [future.result() for future in shown(futures)]
        finally:
            wait([future for future in futures if not future.cancel()])

    def drive(self, tasks: Sequence[Iterator[Any]]) -> None:
        """Run generators to their ends, side by side. Ctrl-C stops each at its next step."""
        if self.threads == 1 or len(tasks) < 2 or hasattr(_thread, "pooled"):
            for task in tasks:
                deque(task, maxlen=0)
            return
        stopped = threading.Event()
        try:
            deque(self._pool.map(lambda task: any(stopped.is_set() for _ in task), tasks), maxlen=0)
        finally:
            stopped.set()

    def spread(
        self, work: Callable[..., Outcome], calls: Iterable[Sequence[Any]]
    ) -> Iterator[Outcome]:
        """The outcomes of the calls, in their order, from joblib's processes or cluster."""
        backend, _ = joblib.parallel.get_active_backend()
        return_as = "generator" if backend.supports_return_generator else "list"
        parallel = joblib.Parallel(self.n_jobs, return_as=return_as)
        return iter(parallel(joblib.delayed(work)(*arguments) for arguments in calls))


def spans(count: int, seconds_each: float) -> list[tuple[int, int]]:
    """Cut range(count) into tasks of about 5 ms, given a rough cost of one item."""
    step = max(1, int(0.005 / max(seconds_each, 1e-9)))
    return [(start, min(start + step, count)) for start in range(0, count, step)]
