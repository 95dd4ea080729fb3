"""One thread for linear algebra, where the work is many products of small matrices.

numpy and SciPy each bring a pool of threads. In a loop that calls both in turn, the pools wait on
each other, and the loop takes several times as long as on one thread.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_limiting = threading.Lock()
"""Held by the one block that set the limit. A second would take that limit for the user's own, and
might put it back for good."""


@cache
def _pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Its pool is found only once it is loaded.

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Within this block, or a function that it decorates, linear algebra runs on one thread."""
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()
