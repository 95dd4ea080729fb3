"""Checks of the arguments that several public functions share."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from lowcit.support.warnings import listed

RandomState = int | np.random.Generator | np.random.RandomState | None


def check_alpha(alpha: Any, name: str = "alpha") -> float:
    """A significance level, as a float. `name` is what the message calls the argument."""
    if isinstance(alpha, bool) or not isinstance(alpha, Real):
        raise TypeError(f"{name} must be a number between 0 and 1, such as 0.01, not {alpha!r}.")
    if not 0 < float(alpha) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, such as 0.01, not {alpha!r}.")
    return float(alpha)


def check_count(value: Any, name: str, least: int = 1) -> int:
    """A whole number that is `least` or more, as an int."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}.")
    return int(value)


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {listed(choices)}, not {value!r}.")
    return value


def check_jobs(n_jobs: Any) -> int | None:
    if n_jobs is None:
        return None
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None, a positive count or -1 for all, not {n_jobs!r}.")
    return int(n_jobs)


def generator(random_state: RandomState) -> np.random.Generator:
    """The generator that a `random_state` argument stands for; None is unseeded."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_count(random_state, "random_state", least=0))
