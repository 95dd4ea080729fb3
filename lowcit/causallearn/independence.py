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

from lowcit.data import Dataset, Reading
from lowcit.independence.choice import TestChoice, choose_test
from lowcit.independence.outside import Answer, Ask, ask_on_cases, holds_all_rows, judged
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

_COMPILED = REGISTERED | {"mv_fisherz": "fisherz", "mc_fisherz": "fisherz"}
_OPTIONS = {
    "kci": "kernelX kernelY kernelZ null_ss approx use_gp est_width polyd kwidthx kwidthy kwidthz",
    "fastkci": "K J alpha use_gp",
    "rcit": "approx num_f num_f2 rcit",
    "d_separation": "true_dag",
}
_READINGS: dict[type, Reading] = {
    cit.Chisq_or_Gsq: "nominal",
    cit.FisherZ: "continuous",
    cit.MV_FisherZ: "continuous",
    cit.KCI: "auto",
    cit.FastKCI: "auto",
    cit.RCIT: "auto",
}
"""Any other class may be an oracle."""

_GLOBAL_GENERATOR = threading.Lock()


def names() -> list[str]:
    return [*_OPTIONS, *_COMPILED, *cit._custom_ci_tests]


def choose(test: Any, **options: Any) -> TestChoice:
    """A test by its name and options, its class, or an object."""
    if isinstance(test, cit.MC_FisherZ):
        return choose_test("fisherz")  # the object answers only inside MVPC
    if isinstance(test, type) and issubclass(test, cit.CIT_Base):
        return _built(test.__name__, _reading_of(test), partial(test, **options))
    name = test if isinstance(test, str) else None
    if name in cit._custom_ci_tests and name not in REGISTERED:
        return choose(cit._custom_ci_tests[name], **options)
    if unknown := [key for key in options if key not in _OPTIONS.get(name or "", "").split()]:
        raise TypeError(f"Unknown keyword {listed(unknown)}: not an option of the test {test!r}.")
    if name == "d_separation":
        return TestChoice(name, None, partial(_oracle, options.get("true_dag")), is_oracle=True)
    if name in _OPTIONS:
        return _built(name, "auto", partial(cit.CIT, method=name, **options))
    if isinstance(test, cit.CIT_Base):
        name, is_oracle = type(test).__name__, isinstance(test, cit.D_Separation)
        return TestChoice(name, _reading_of(type(test)), partial(_bound, test), is_oracle)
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
class _Ask:
    """A causal-learn test, which numbers the columns as the user's table has them."""

    test: Any
    positions: list[int]
    alpha: float

    def __call__(self, x: int, y: int, given: list[int]) -> Answer:
        query = self.positions[x], self.positions[y], [self.positions[node] for node in given]
        if isinstance(self.test, cit.KCI | cit.FastKCI | cit.RCIT):
            p_value = _run_seeded(self.test, query, zlib.crc32(repr((x, y, given)).encode()))
        else:
            p_value = float(self.test(*query))
        return judged(p_value, self.alpha)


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


def _reading_of(test_class: type) -> Reading | None:
    return next((own for base, own in _READINGS.items() if issubclass(test_class, base)), None)


def _built(name: str, reading: Reading | None, build: Callable[[np.ndarray], Any]) -> TestChoice:
    return TestChoice(name, reading, partial(_make_ask, build))


def _make_ask(build: Callable[[np.ndarray], Any], dataset: Dataset, alpha: float) -> Ask:
    if not len(dataset.design.counts):
        return _Ask(
            build(dataset.source.frame.to_numpy()), dataset.source.positions.tolist(), alpha
        )
    # In the order of the labels, since a test such as KCI is not quite symmetric.
    return ask_on_cases(partial(_ask_of_values, build, alpha), dataset)


def _ask_of_values(
    build: Callable[..., Any], alpha: float, values: np.ndarray, nodes: list[int]
) -> Ask:
    return _Ask(build(values), list(range(len(nodes))), alpha)


def _bound(test: Any, dataset: Dataset, alpha: float) -> Ask:
    """The user's own object if it holds this table; else the same test on this table."""
    source = dataset.source
    if isinstance(test, cit.D_Separation):
        _check_oracle(test.true_dag, len(source.labels))
        return _Ask(test, source.positions.tolist(), alpha)
    complete = not source.missing_share or isinstance(test, cit.MV_FisherZ)
    if (
        (not len(dataset.design.counts) or holds_all_rows(dataset))
        and complete
        and _holds(test, source.frame)
    ):
        return _Ask(test, source.positions.tolist(), alpha)
    if type(test) in (cit.Chisq_or_Gsq, cit.FisherZ, cit.MV_FisherZ):
        return _make_ask(partial(cit.CIT, method=test.method), dataset, alpha)
    raise ValueError(
        f"The {type(test).__name__} object is bound to other data than this table, or to blank, "
        "missing or repeated rows that it cannot allow for. Pass the test's name or class instead."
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


def _oracle(true_dag: Any, dataset: Dataset, alpha: float) -> Ask:
    columns = list(dataset.source.frame.columns)
    if isinstance(true_dag, nx.DiGraph) and all(label in true_dag for label in columns):
        others = [node for node in true_dag if node not in columns]
        numbers = {node: at for at, node in enumerate(columns + others)}
        true_dag = nx.relabel_nodes(nx.DiGraph(true_dag), numbers)
    _check_oracle(true_dag, len(columns))
    test = cit.D_Separation(np.zeros((1, len(columns))), true_dag=true_dag)
    return _Ask(test, dataset.source.positions.tolist(), alpha)


def _check_oracle(true_dag: Any, columns: int) -> None:
    if not isinstance(true_dag, nx.DiGraph) or any(n not in true_dag for n in range(columns)):
        raise ValueError(
            f"The d_separation test needs true_dag, a networkx DiGraph with the nodes 0 to "
            f"{columns - 1}. Pass it to lowcit_search, or pass "
            "CIT(data, 'd_separation', true_dag=...) as the test."
        )
