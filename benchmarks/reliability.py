"""The learner with an oracle, with noise and with true knowledge, and the level of its test."""

import itertools
import math
from collections.abc import Callable, Iterator

from timing import learn  # isort: skip

import networkx as nx
import numpy as np
import pandas as pd
import report
from causallearn.utils.cit import CIT
from generators import random_dag
from networks import discrete_network
from suites import SEEDS, SUITES

import lowcit
from lowcit.causallearn import register_tests

_HEADER = ["Question", "Answer"]


def _with_oracle(dag: nx.DiGraph, **options: object) -> lowcit.Result:
    def separated(x: str, y: str, given: list[str]) -> bool:
        return nx.is_d_separator(dag, x, y, set(given))

    return learn(pd.DataFrame(columns=list(dag)), test=separated, **options)


def oracle() -> str:
    rng = np.random.default_rng(1)
    sizes = itertools.product(range(6, 16), (2, 3), range(3))
    dags = [random_dag(nodes, degree, rng) for nodes, degree, _ in sizes]
    found = sum(_with_oracle(dag).cpdag.edges == lowcit.to_cpdag(dag).edges for dag in dags)
    question = "With an oracle and no ordering, is the true CPDAG found?"
    answer = f"On {found} of {len(dags)} DAGs of 6-15 nodes and mean degree 2 or 3"
    return report.markdown(_HEADER, [[question, answer]])


def noise() -> str:
    rng, shares = np.random.default_rng(1), []
    for states, rows, skew in itertools.product((2, 5, 20, 60, 200), (200, 1000, 3000), (1, 3)):
        tables = [(rng.random((rows, 20)) ** skew * states).astype(int) for _ in range(4)]
        arrows = sum(
            learn(table, kinds=dict.fromkeys(range(20), "nominal") if at % 2 else None).dag.size()
            for at, table in enumerate(tables)
        )
        shares.append(arrows / (len(tables) * math.comb(20, 2)))
    frame = pd.DataFrame({at: rng.integers(2 + at % 9, size=2000) for at in range(18)})
    found = lowcit.stability(frame, n_jobs=1, show_progress=False)
    mean = found.edges.frequency.sum() / math.comb(18, 2)
    rows = [
        [
            "How many false arrows among independent columns of 2-200 values?",
            f"On {np.mean(shares):.2%} of the pairs, and {max(shares):.2%} in the worst of "
            f"{len(shares)} settings",
        ],
        [
            "What does `stability` make of independent columns?",
            f"A mean frequency of {mean:.4f}, and {found.consensus.size()} edges in the consensus",
        ],
    ]
    return report.markdown(_HEADER, rows)


def knowledge() -> str:
    rng, errors = np.random.default_rng(1), []
    for case in (case for case in SUITES["standard"].cases if case.seed == SEEDS[0]):
        order, arrows = list(nx.topological_sort(case.dag)), case.dag.edges
        bans = [pair for pair in itertools.permutations(order, 2) if pair not in arrows]
        known = {
            "three tiers": {"tiers": np.array_split(np.array(order, object), 3)},
            "a fifth of the bans": {"forbidden": [pair for pair in bans if rng.random() < 0.2]},
            "a fifth of the arrows": {"required": [pair for pair in arrows if rng.random() < 0.2]},
        }
        options = {name: {"knowledge": lowcit.Knowledge(**own)} for name, own in known.items()}
        options = {"none": {}, **options, "an ordering": {"order": order}}
        errors.append({name: case.shd(learn(case.frame, **options[name]).dag) for name in options})
    sums = ", ".join(f"{total} with {name}" for name, total in pd.DataFrame(errors).sum().items())
    question = "What is true knowledge worth on the standard networks?"
    return report.markdown(_HEADER, [[question, f"Summed SHD {sums}"]])


_RECORDED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "binary": lambda x: np.where(x > 0.8, "yes", "no"),
    "nominal": lambda x: np.array(list("caebd"))[np.digitize(x, [-1, 0, 0.5, 1.5])],
    "rating": lambda x: np.digitize(x, np.linspace(-1.5, 1.5, 6)),
    "count": lambda x: np.exp(x).astype(int),
    "continuous": np.sinh,
}
_COPIES, _TABLES = 4, 4


def _p_values(given: str | None, rows: int, shared: float, tables: int) -> Iterator[tuple]:
    """Of columns that each follow a curve of the given one, and a `shared` hidden cause."""
    rng, kinds = np.random.default_rng([SEEDS[0], rows]), list(_RECORDED) * _COPIES
    for _ in range(tables):
        cause, hidden = (
            _RECORDED[given or "continuous"](rng.normal(size=rows)),
            rng.normal(size=rows),
        )
        rank = (pd.Series(cause).rank(pct=True).to_numpy() * 4 - 2) * (given is not None)
        curves = rng.choice([np.positive, np.abs, np.tanh], len(kinds))
        columns = [
            _RECORDED[kind](curve(rank) / 1.5 + shared * hidden + rng.normal(size=rows))
            for kind, curve in zip(kinds, curves, strict=True)
        ]
        test = CIT(pd.DataFrame(dict(enumerate([*columns, cause]))), "lowcit")
        for x, y in itertools.combinations(range(len(kinds)), 2):
            pair = " and ".join(sorted((kinds[x], kinds[y])))
            yield pair, test(x, y, [len(kinds)] if given else [])


def level() -> str:
    register_tests()
    rows, sizes = [], (300, 3_000)
    for given in (None, *_RECORDED):
        nulls = [
            pd.DataFrame(_p_values(given, n, 0, _TABLES), columns=["pair", "p"]) for n in sizes
        ]
        rates = [f"{(null.p <= alpha).mean():.1%}" for alpha in (0.05, 0.01) for null in nulls]
        power = np.mean([p <= 0.01 for _, p in _p_values(given, sizes[1], 0.33, 1)])
        by_pair = ((both := pd.concat(nulls)).p <= 0.05).groupby(both.pair).mean()
        worst = f"{by_pair.max():.1%} ({by_pair.idxmax()})"
        rows.append([given or "nothing", *rates, worst, f"{power:.0%}"])
    rejected = [f"At {alpha}%, {n:,} rows" for alpha in (5, 1) for n in sizes]
    return report.markdown(["Given", *rejected, "Worst pair of kinds, at 5%", "Power"], rows)


def paper() -> str:
    """de Campos and Huete's figures for ALARM, beside those of the paper's variant."""
    alarm, rng = discrete_network("alarm"), np.random.default_rng(1)

    def higher(*results: lowcit.Result) -> str:
        counts = [sum(n for k, n in own.tests_by_order.items() if k > 1) for own in results]
        span = " to ".join(map(str, sorted({min(counts), max(counts)})))
        return f"{span}, up to order {max(max(own.tests_by_order) for own in results)}"

    exact = []
    for _ in range(3):
        rank = dict(zip(alarm.dag, rng.permutation(len(alarm.dag)), strict=True))
        order = list(nx.lexicographical_topological_sort(alarm.dag, key=rank.get))
        exact.append(_with_oracle(alarm.dag, order=order, variant="paper"))
    frame = alarm.sample(10_000, random_state=1)
    plain, ruled = (
        learn(frame, order=alarm.order, variant="paper", choose_next=rule) for rule in (False, True)
    )
    true, found = set(alarm.dag.edges), set(ruled.dag.edges)
    wrong = lowcit.search_order(frame, fitness="paper", n_jobs=1, show_progress=False).fitness
    rows = [
        ["Oracle: arrows in the prior graph", 101, exact[0].prior_graph.size()],
        ["Oracle: tests above order 1, three true orderings", "55, up to order 4", higher(*exact)],
        ["Arrows missing and added", "2 and 0", f"{len(true - found)} and {len(found - true)}"],
        ["Arrows in the prior graph", 64, ruled.prior_graph.size()],
        [
            "Tests above order 1, with no rule for the next parent",
            "31, up to order 5",
            higher(plain),
        ],
        ["The same with the rule", "24, up to order 3", higher(ruled)],
        [
            "Statements that the best ordering preserves",
            "96.6%",
            f"{1 - wrong / (math.comb(37, 2) * 36):.1%}",
        ],
    ]
    return report.markdown(["On ALARM", "The paper", "The paper's variant here"], rows)


PARTS = report.by_name(oracle, noise, knowledge, level, paper)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
