"""Spreading kernels over threads, and slow Python over joblib's workers.

Kernels release the GIL, so plain threads run them side by side. Python regains control after
each task, which is what lets Ctrl-C and the progress bar through. joblib is slow to import,
so it is imported where it is used.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

from lowcit.support.progress import progress

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")
_thread = threading.local()
"""Marks the pools' threads, which would wait for ever if they handed work to their own pool."""
_TASK_SECONDS = 0.005
"""A task takes about so long: far longer than handing it to a thread, yet too short to notice."""


@dataclass(frozen=True)
class Workers:
    """The user's `n_jobs` and `show_progress`, as every stage needs them."""

    n_jobs: int | None = 1
    show_progress: bool = False

    @cached_property
    def threads(self) -> int:
        """As in joblib, -1 is every core and -2 all but one. None is every core too."""
        if self.n_jobs is not None and self.n_jobs > 0:
            return self.n_jobs
        import joblib  # its count heeds the limits of a container

        return max(1, joblib.cpu_count() + 1 + (self.n_jobs or -1))

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        """Its threads keep their scratch space from stage to stage, and end with this object."""
        return ThreadPoolExecutor(
            self.threads, thread_name_prefix="lowcit", initializer=_mark_thread
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, (self.n_jobs, self.show_progress)

    def map(
        self, work: Callable[[Task], Outcome], tasks: Sequence[Task], label: str
    ) -> list[Outcome]:
        """The outcomes of the tasks, in their order."""
        if len(tasks) < 2:
            return [work(task) for task in tasks]
        shown = partial(progress, label=label, show=self.show_progress, total=len(tasks))
        if self._is_serial():
            outcomes = map(work, tasks)
            return list(shown(outcomes) if self.show_progress else outcomes)
        futures = [self._pool.submit(work, task) for task in tasks]
        try:
            return [future.result() for future in shown(futures)]
        finally:
            # After an error or Ctrl-C, no task may go on writing to the caller's arrays.
            started = [future for future in futures if not future.cancel()]
            wait(started)

    def drive(self, tasks: Sequence[Iterator[Any]]) -> None:
        """Run generators to their ends, side by side. Ctrl-C stops each at its next step."""
        if len(tasks) < 2 or self._is_serial():
            for task in tasks:
                _exhaust(task)
            return
        stopped = threading.Event()

        def run_until_stopped(task: Iterator[Any]) -> None:
            for _ in task:
                if stopped.is_set():
                    return

        try:
            _exhaust(self._pool.map(run_until_stopped, tasks))
        finally:
            stopped.set()

    @property
    def processes(self) -> int:
        """How many calls `spread` runs at once."""
        import joblib

        return int(joblib.effective_n_jobs(self.n_jobs))

    def spread(
        self, work: Callable[..., Outcome], calls: Iterable[Sequence[Any]]
    ) -> Iterator[Outcome]:
        """The outcomes of the calls, in their order, from joblib's processes or cluster."""
        import joblib

        backend, _ = joblib.parallel.get_active_backend()
        return_as = "generator" if backend.supports_return_generator else "list"
        parallel = joblib.Parallel(self.n_jobs, return_as=return_as)
        return iter(parallel(joblib.delayed(work)(*arguments) for arguments in calls))

    def _is_serial(self) -> bool:
        """Whether tasks must run one after another, in the caller's thread."""
        return hasattr(_thread, "pooled") or self.threads == 1


ONE_THREAD = Workers()
"""The default of a stage that may also be called on its own: one thread, and no bar."""


def spans(count: int, seconds_each: float) -> list[tuple[int, int]]:
    """Cut range(count) into tasks of about `_TASK_SECONDS`, given a rough cost of one item."""
    step = max(1, int(_TASK_SECONDS / max(seconds_each, 1e-9)))
    return [(start, min(start + step, count)) for start in range(0, count, step)]


def _mark_thread() -> None:
    _thread.pooled = True


def _exhaust(steps: Iterator[Any]) -> None:
    deque(steps, maxlen=0)
