"""causal-learn's independence tests, as the learner asks them."""

import threading
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib
import networkx as nx
import numpy as np
import pandas as pd
from causallearn.utils import cit

from lowcit.data import Kind, Table
from lowcit.independence.choice import TestChoice, choose_test
from lowcit.support.hosts import host_of
from lowcit.support.warnings import listed, warn

REGISTERED = {
    "lowcit": "auto",
    "lowcit_calibrated": "calibrated",
    "lowcit_gsq": "gsq",
    "lowcit_chisq": "chisq",
    "lowcit_fisherz": "fisherz",
}
"""The names under which `register_tests` offers the compiled tests."""

_COMPILED = REGISTERED | {"mv_fisherz": "fisherz"}
_OPTIONS = {
    "kci": "kernelX kernelY kernelZ null_ss approx use_gp est_width polyd kwidthx kwidthy kwidthz",
    "fastkci": "K J alpha use_gp",
    "rcit": "approx num_f num_f2 rcit",
    "d_separation": "true_dag",
}
_KINDS: dict[type, Kind] = {
    cit.Chisq_or_Gsq: "discrete",
    cit.FisherZ: "continuous",
    cit.MV_FisherZ: "continuous",
    cit.KCI: "any",
    cit.FastKCI: "any",
    cit.RCIT: "any",
}
"""Any other class may be an oracle, so the table is left unread for it."""

_GLOBAL_GENERATOR = threading.Lock()


def names() -> list[str]:
    return [*_OPTIONS, *_COMPILED, *cit._custom_ci_tests]


def choose(test: Any, **options: Any) -> TestChoice:
    """A test by its name and options, its class, or an object."""
    if isinstance(test, cit.MC_FisherZ):
        raise ValueError(
            "mc_fisherz works only inside MVPC. Use 'fisherz', which allows missing cells."
        )
    if isinstance(test, type) and issubclass(test, cit.CIT_Base):
        return _built(test.__name__, _kind_of(test), partial(test, **options))
    name = test if isinstance(test, str) else None
    if name in cit._custom_ci_tests and name not in REGISTERED:
        return choose(cit._custom_ci_tests[name], **options)
    if unknown := [key for key in options if key not in _OPTIONS.get(name or "", "").split()]:
        raise TypeError(f"Unknown keyword {listed(unknown)}: not an option of the test {test!r}.")
    if name == "d_separation":
        return TestChoice(name, "unread", partial(_oracle, options.get("true_dag")))
    if name in _OPTIONS:
        return _built(name, "any", partial(cit.CIT, method=name, **options))
    if isinstance(test, cit.CIT_Base):
        return TestChoice(type(test).__name__, _kind_of(type(test)), partial(_bound, test))
    if host_of(test) == "causallearn":
        raise TypeError(f"causal-learn's {test!r} is not an independence test.")
    return choose_test(_COMPILED.get(name or "", test))


def warn_of_cache_path(cache_path: Any) -> None:
    if cache_path is not None:
        warn(
            "cache_path is not used: causal-learn's file of p-values can answer for other data "
            "or another test. Leave it out."
        )


def count_tests(learned: Any) -> dict[int, int] | None:
    """The distinct tests behind a `CausalGraph`, by order, from its test's cache."""
    cache = getattr(getattr(learned, "test", None), "pvalue_cache", ())
    given = (key.partition("|")[2] for key in cache if ";" in key)
    return dict(sorted(Counter(len(s.split(".")) if s else 0 for s in given).items())) or None


@dataclass(frozen=True)
class _Question:
    """A causal-learn test, which numbers the columns as the user's table has them."""

    test: Any
    positions: list[int]
    alpha: float

    def __call__(self, x: int, y: int, given: list[int]) -> tuple[float, bool]:
        query = self.positions[x], self.positions[y], [self.positions[node] for node in given]
        if isinstance(self.test, cit.KCI | cit.FastKCI | cit.RCIT):
            p_value = _run_seeded(self.test, query, zlib.crc32(repr((x, y, given)).encode()))
        else:
            p_value = float(self.test(*query))
        return p_value, p_value > self.alpha


def _run_seeded(test: Any, query: tuple[Any, ...], seed: int) -> float:
    """Run a test that draws from NumPy's global generator, and leave that as it was.

    Threads share the generator, so they take turns. FastKCI would draw in processes of its own,
    which no seed reaches.
    """
    with _GLOBAL_GENERATOR, joblib.parallel_config(backend="sequential"):
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        try:
            return float(test(*query))
        finally:
            np.random.set_state(state)  # noqa: NPY002


@dataclass(frozen=True)
class _CompleteRowsQuestion:
    """Builds the test anew for each query, on the rows that are complete for it."""

    build: Callable[[np.ndarray], Any]
    values: np.ndarray
    alpha: float

    def __call__(self, x: int, y: int, given: list[int]) -> tuple[float, bool]:
        values = self.values[:, [x, y, *given]]
        complete = values[~np.isnan(values).any(axis=1)]
        if len(complete) <= values.shape[1] + 1:
            return 1.0, True
        positions = list(range(values.shape[1]))
        return _Question(self.build(complete), positions, self.alpha)(0, 1, positions[2:])


def _kind_of(test_class: type) -> Kind:
    return next((kind for base, kind in _KINDS.items() if issubclass(test_class, base)), "unread")


def _built(name: str, kind: Kind, build: Callable[[np.ndarray], Any]) -> TestChoice:
    return TestChoice(name, kind, partial(_build_question, build))


def _build_question(build: Callable[[np.ndarray], Any], table: Table, alpha: float) -> Any:
    if not table.columns:
        return _Question(build(table.frame.to_numpy()), table.positions.tolist(), alpha)
    # In the order of the labels, since a test such as KCI is not quite symmetric.
    values = np.zeros((len(table.frame), len(table.labels)))
    for index in np.flatnonzero(table.active):
        values[:, index] = table.columns[index].as_numbers()
    if table.missing_share:
        return _CompleteRowsQuestion(build, values, alpha)
    return _Question(build(values), list(range(len(table.labels))), alpha)


def _bound(test: Any, table: Table, alpha: float) -> Any:
    """The user's own object if it holds this table; else the same test on this table."""
    if isinstance(test, cit.D_Separation):
        _check_oracle(test.true_dag, len(table.labels))
        return _Question(test, table.positions.tolist(), alpha)
    needs_care = table.tidied or (table.missing_share and not isinstance(test, cit.MV_FisherZ))
    if not needs_care and _holds(test, table.frame):
        return _Question(test, table.positions.tolist(), alpha)
    if type(test) in (cit.Chisq_or_Gsq, cit.FisherZ, cit.MV_FisherZ):
        return _build_question(partial(cit.CIT, method=test.method), table, alpha)
    raise ValueError(
        f"The {type(test).__name__} object is bound to other data than this table, or to blank "
        "or missing cells that it cannot allow for. Pass the test's name or class instead."
    )


def _holds(test: Any, frame: pd.DataFrame) -> bool:
    bound = getattr(test, "data", None)
    if bound is None or np.shape(bound) != frame.shape:
        return bound is None
    for own, (_, cells) in zip(np.transpose(bound), frame.items(), strict=True):
        own_codes, own_values = _factorize(own)
        codes, values = _factorize(cells.to_numpy())
        recoded = isinstance(test, cit.Chisq_or_Gsq)
        if (own_codes != codes).any() or not (recoded or np.array_equal(own_values, values)):
            return False
    return True


def _factorize(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return pd.factorize(cells.astype(cells.dtype.newbyteorder("="), copy=False))


def _oracle(true_dag: Any, table: Table, alpha: float) -> _Question:
    columns = list(table.frame.columns)
    if isinstance(true_dag, nx.DiGraph) and all(label in true_dag for label in columns):
        others = [node for node in true_dag if node not in columns]
        numbers = {node: at for at, node in enumerate(columns + others)}
        true_dag = nx.relabel_nodes(nx.DiGraph(true_dag), numbers)
    _check_oracle(true_dag, len(columns))
    test = cit.D_Separation(np.zeros((1, len(columns))), true_dag=true_dag)
    return _Question(test, table.positions.tolist(), alpha)


def _check_oracle(true_dag: Any, columns: int) -> None:
    if not isinstance(true_dag, nx.DiGraph) or any(n not in true_dag for n in range(columns)):
        raise ValueError(
            f"The d_separation test needs true_dag, a networkx DiGraph with the nodes 0 to "
            f"{columns - 1}. Pass it to lowcit_search, or pass "
            "CIT(data, 'd_separation', true_dag=...) as the test."
        )
