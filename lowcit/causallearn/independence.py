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
"""`register_tests` offers the compiled tests under these names."""

_COMPILED = REGISTERED | {"mv_fisherz": "fisherz", "mc_fisherz": "fisherz"}
"""A compiled test answers for each of these names, since all allow for missing cells."""
_TEST_KEYWORDS = {
    "kci": "kernelX kernelY kernelZ null_ss approx use_gp est_width polyd kwidthx kwidthy kwidthz",
    "fastkci": "K J alpha use_gp",
    "rcit": "approx num_f num_f2 rcit",
    "d_separation": "true_dag",
}
"""These tests run in the host and take these keywords. The host would ignore a misspelt one."""
_READINGS: dict[type, Reading] = {
    cit.Chisq_or_Gsq: "nominal",
    cit.FisherZ: "continuous",
    cit.MV_FisherZ: "continuous",
    cit.KCI: "auto",
    cit.FastKCI: "auto",
    cit.RCIT: "auto",
}
"""The table is read in this way for each class of test. Any other class may be an oracle."""

_GLOBAL_GENERATOR_LOCK = threading.Lock()
"""A thread holds this while it has NumPy's global generator seeded for its own query."""


def names() -> list[str]:
    """The names that `choose` takes, those that the user registered included."""
    return [*_TEST_KEYWORDS, *_COMPILED, *cit._custom_ci_tests]


def choose(test: Any, **options: Any) -> TestChoice:
    """A test by its name and options, its class, or an object."""
    if isinstance(test, cit.MC_FisherZ):
        return choose_test("fisherz")  # The object answers only inside MVPC.
    if isinstance(test, type) and issubclass(test, cit.CIT_Base):
        build = partial(test, **options)
        return TestChoice(test.__name__, _reading_of(test), partial(_ask_new_test, build))
    if isinstance(test, str):
        return _choose_by_name(test, options)
    _refuse_unknown_keywords(test, options, known=[])
    if isinstance(test, cit.CIT_Base):
        return TestChoice(
            type(test).__name__,
            _reading_of(type(test)),
            partial(_ask_users_test, test),
            is_oracle=isinstance(test, cit.D_Separation),
        )
    if host_of(test) == "causallearn":
        raise TypeError(f"causal-learn's {test!r} is not an independence test.")
    return choose_test(test)


def _choose_by_name(name: str, options: dict[str, Any]) -> TestChoice:
    if name in cit._custom_ci_tests and name not in REGISTERED:
        return choose(cit._custom_ci_tests[name], **options)
    _refuse_unknown_keywords(name, options, known=_TEST_KEYWORDS.get(name, "").split())
    if name == "d_separation":
        return TestChoice(name, None, partial(_ask_oracle, options.get("true_dag")), is_oracle=True)
    if name in _TEST_KEYWORDS:
        build = partial(cit.CIT, method=name, **options)
        return TestChoice(name, "auto", partial(_ask_new_test, build))
    return choose_test(_COMPILED.get(name, name))


def _refuse_unknown_keywords(test: Any, options: dict[str, Any], known: list[str]) -> None:
    if unknown := [keyword for keyword in options if keyword not in known]:
        raise TypeError(f"Unknown keyword {listed(unknown)}: not an option of the test {test!r}.")


def warn_of_cache_path(cache_path: Any) -> None:
    if cache_path is not None:
        warn(
            "cache_path is not used: causal-learn's file of p-values can answer for other data "
            "or another test. Leave it out."
        )


def count_tests(learned: Any) -> dict[int, int] | None:
    """The distinct tests behind a `CausalGraph`, by order, from its test's cache."""
    test = getattr(learned, "test", None)
    by_order: Counter[int] = Counter()
    # A query's key reads "4;5|1.2" for 4 and 5 given 1 and 2. The other keys describe the cache.
    for key in getattr(test, "pvalue_cache", ()):
        if ";" in key:
            _, _, given = key.partition("|")
            order = len(given.split(".")) if given else 0
            by_order[order] += 1
    return dict(sorted(by_order.items())) or None


@dataclass(frozen=True)
class _CausalLearnAsk:
    """A causal-learn test, which numbers the columns as the user's table has them."""

    test: Any
    positions: list[int]
    alpha: float

    def __call__(self, x: int, y: int, given: list[int]) -> Answer:
        query = (self.positions[x], self.positions[y], [self.positions[node] for node in given])
        if isinstance(self.test, cit.KCI | cit.FastKCI | cit.RCIT):
            # A seed made from the query gives the same answer whenever and wherever it is asked.
            seed = zlib.crc32(repr((x, y, given)).encode())
            p_value = _run_seeded(self.test, query, seed)
        else:
            p_value = float(self.test(*query))
        return judged(p_value, self.alpha)


def _run_seeded(test: Any, query: tuple[Any, ...], seed: int) -> float:
    """Run a test that draws from NumPy's global generator, and leave that as it was.

    Threads share the generator, so they take turns. FastKCI would draw in processes of its own,
    which no seed reaches.
    """
    with _GLOBAL_GENERATOR_LOCK, joblib.parallel_config(backend="sequential"):
        state = np.random.get_state()  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        try:
            return float(test(*query))
        finally:
            np.random.set_state(state)  # noqa: NPY002


def _reading_of(test_class: type) -> Reading | None:
    for base, reading in _READINGS.items():
        if issubclass(test_class, base):
            return reading
    return None


def _ask_new_test(build: Callable[[np.ndarray], Any], dataset: Dataset, alpha: float) -> Ask:
    """Ask a test that `build` makes from this table's cells."""
    is_unread = dataset.is_blank
    if is_unread:
        test = build(dataset.source.frame.to_numpy())
        return _CausalLearnAsk(test, dataset.source.positions.tolist(), alpha)
    # The columns come in the order of their labels, since KCI, for one, is not quite symmetric.
    return ask_on_cases(partial(_ask_of_values, build, alpha), dataset)


def _ask_of_values(
    build: Callable[..., Any], alpha: float, values: np.ndarray, nodes: list[int]
) -> Ask:
    return _CausalLearnAsk(build(values), list(range(len(nodes))), alpha)


def _ask_users_test(test: Any, dataset: Dataset, alpha: float) -> Ask:
    """Ask the user's own object if it holds this table, or else the same test on this table."""
    source = dataset.source
    if isinstance(test, cit.D_Separation):
        _check_oracle(test.true_dag, len(source.labels))
        return _CausalLearnAsk(test, source.positions.tolist(), alpha)
    is_unread = dataset.is_blank
    takes_rows = is_unread or holds_all_rows(dataset)
    takes_gaps = not source.missing_share or isinstance(test, cit.MV_FisherZ)
    if takes_rows and takes_gaps and _holds_table(test, source.frame):
        return _CausalLearnAsk(test, source.positions.tolist(), alpha)
    # Only these have no options, which a test that is built anew would lose.
    if type(test) in (cit.Chisq_or_Gsq, cit.FisherZ, cit.MV_FisherZ):
        return _ask_new_test(partial(cit.CIT, method=test.method), dataset, alpha)
    raise ValueError(
        f"The {type(test).__name__} object is bound to other data than this table, or to blank, "
        "missing or repeated rows that it cannot allow for. Pass the test's name or class instead."
    )


def _holds_table(test: Any, frame: pd.DataFrame) -> bool:
    """Whether the test was built on these cells. One that keeps no data is taken on trust."""
    held = getattr(test, "data", None)
    if held is None:
        return True
    if np.shape(held) != frame.shape:
        return False
    keeps_only_codes = isinstance(test, cit.Chisq_or_Gsq)
    for held_cells, (_, cells) in zip(np.transpose(held), frame.items(), strict=True):
        held_codes, held_values = _factorize(held_cells)
        codes, values = _factorize(cells.to_numpy())
        if (held_codes != codes).any():
            return False
        if not keeps_only_codes and not np.array_equal(held_values, values):
            return False
    return True


def _factorize(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `pandas.factorize`, which refuses cells in another byte order than the machine's."""
    return pd.factorize(cells.astype(cells.dtype.newbyteorder("="), copy=False))


def _ask_oracle(true_dag: Any, dataset: Dataset, alpha: float) -> Ask:
    """Ask d-separation in a DAG whose nodes are the columns' labels or their positions."""
    columns = list(dataset.source.frame.columns)
    if isinstance(true_dag, nx.DiGraph) and all(label in true_dag for label in columns):
        latents = [node for node in true_dag if node not in columns]
        positions = {node: place for place, node in enumerate(columns + latents)}
        true_dag = nx.relabel_nodes(nx.DiGraph(true_dag), positions)
    _check_oracle(true_dag, len(columns))
    test = cit.D_Separation(np.zeros((1, len(columns))), true_dag=true_dag)
    return _CausalLearnAsk(test, dataset.source.positions.tolist(), alpha)


def _check_oracle(true_dag: Any, columns: int) -> None:
    if not isinstance(true_dag, nx.DiGraph) or any(n not in true_dag for n in range(columns)):
        raise ValueError(
            f"The d_separation test needs true_dag, a networkx DiGraph with the nodes 0 to "
            f"{columns - 1}. Pass it to lowcit_search, or pass "
            "CIT(data, 'd_separation', true_dag=...) as the test."
        )
