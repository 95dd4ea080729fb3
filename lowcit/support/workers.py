"""Spreading kernels over threads, and slow Python over joblib's workers.

Kernels release the GIL, so plain threads run them side by side. Python regains control after
each task, which is what lets Ctrl-C and the progress bar through.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import joblib

from lowcit.support.progress import progress

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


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

    def map(
        self, work: Callable[[Task], Outcome], tasks: Sequence[Task], label: str
    ) -> list[Outcome]:
        """The outcomes of the tasks, in their order."""
        if len(tasks) < 2 or (self.threads == 1 and not self.show_progress):
            return [work(task) for task in tasks]
        shown = partial(progress, label=label, show=self.show_progress, total=len(tasks))
        if self.threads == 1:
            return list(shown(map(work, tasks)))
        pool = ThreadPoolExecutor(self.threads)
        try:
            return list(shown(pool.map(work, tasks)))
        finally:
            pool.shutdown(cancel_futures=True)

    def drive(self, tasks: Sequence[Iterator[Any]]) -> None:
        """Run generators to their ends, side by side. Ctrl-C stops each at its next step."""
        if self.threads == 1 or len(tasks) < 2:
            for task in tasks:
                deque(task, maxlen=0)
            return
        stopped = threading.Event()
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                deque(pool.map(lambda task: any(stopped.is_set() for _ in task), tasks), maxlen=0)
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
    """Cut range(count) into tasks of about 20 ms, given a rough cost of one item."""
    step = max(1, int(0.02 / max(seconds_each, 1e-9)))
    return [(start, min(start + step, count)) for start in range(0, count, step)]
