"""Adjustment sets against the effects of linear models, in every DAG that a graph stands for."""

import itertools
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.search.ConstraintBased.FCI import fci
from pgmpy.base import DAG, PDAG

import lowcit
from lowcit import find_adjustment_set
from lowcit.independence.decisions import Leak
from lowcit.independence.protocol import Outcome
from tests import naive
from tests.cases import base_table, random_dag

CONFOUNDED = nx.DiGraph(map(tuple, ["ax", "bx", "ac", "bc", "cy", "xm", "my"]))


def members(dag, known):
    """Every DAG with this skeleton, these colliders and the known arrows."""
    wanted = naive.colliders(dag)
    in_collider = {(tail, node) for tails, node in wanted for tail in tails}
    for flipped in naive.subsets(set(dag.edges) - set(known) - in_collider):
        other = nx.create_empty_copy(dag)
        other.add_edges_from((b, a) if (a, b) in flipped else (a, b) for a, b in dag.edges)
        if nx.is_directed_acyclic_graph(other) and naive.colliders(other) == wanted:
            yield other


def valid_sets(dags, xs, ys, rng):
    """The sets given which regression finds the true effect of a random model on each DAG."""
    nodes = len(dags[0])
    valid = list(naive.subsets(set(range(nodes)) - {*xs, *ys}))
    for dag in dags:
        slopes = nx.to_numpy_array(dag, range(nodes)) * rng.uniform(0.4, 1, (nodes, nodes))
        total = np.linalg.inv(np.eye(nodes) - slopes)
        covariance = total.T * rng.uniform(0.5, 1, nodes) @ total
        slopes[:, xs] = 0
        effect = np.linalg.inv(np.eye(nodes) - slopes)[np.ix_(xs, ys)]
        for given in valid.copy():
            rows = covariance[[*xs, *given]]
            fitted = np.linalg.solve(rows[:, [*xs, *given]], rows[:, ys])[: len(xs)]
            if abs(fitted - effect).max() > 1e-10:
                valid.remove(given)
    return list(map(set, valid))


def check_against_brute_force(dag, known, xs, ys, rng):
    dags = list(members(dag, known))
    eligible = {node for node in dag if rng.random() < 0.9}
    weight = dict(enumerate(rng.lognormal(0, 1, len(dag))))
    valid = [given for given in valid_sets(dags, xs, ys, rng) if given <= eligible]
    cheapest = min(valid, key=lambda given: sum(map(weight.get, given)), default=None)
    graph = nx.compose_all(dags)
    assert find_adjustment_set(graph, xs, ys, weight=weight, restricted=eligible) == cheapest
    smallest = find_adjustment_set(graph, xs, ys, restricted=eligible)
    if not valid:
        assert smallest is None
        return "none"
    assert smallest in valid
    assert len(smallest) == min(map(len, valid))
    return "some" if smallest else "empty"


def test_every_class_of_four_nodes():
    rng = np.random.default_rng(0)
    found = Counter(
        check_against_brute_force(dag, (), [x], [y], rng)
        for dag in naive.ordered_dags(4)
        for x, y in itertools.permutations(dag, 2)
    )
    assert len(found) == 3


@pytest.mark.parametrize("known_share", [0, 0.3, 0.6, 1])
def test_random_classes_with_knowledge_and_several_treatments(known_share):
    rng, found = np.random.default_rng(1), Counter()
    for _ in range(250):
        dag, order = random_dag(rng, 7, degree=2.8)
        known = [arrow for arrow in dag.edges if rng.random() < known_share]
        places = rng.permutation(7)[: rng.integers(2, 5)]
        chosen = [order[at] for at in (sorted(places) if rng.random() < 0.7 else places)]
        split = rng.integers(1, len(chosen))
        found[check_against_brute_force(dag, known, chosen[:split], chosen[split:], rng)] += 1
    assert min(found[kind] for kind in ("none", "empty", "some")) >= 10


def test_a_path_that_knowledge_keeps_from_being_causal():
    # x - v - w -> y follows no arrow backwards, but with w -> x it would close a cycle.
    graph = nx.DiGraph(["xv", "vx", "vw", "wv", "wx", "wy", "xy"])
    assert find_adjustment_set(graph, "x", "y") == {"w"}


def test_directions_that_follow_need_not_be_drawn():
    assert find_adjustment_set(nx.DiGraph(["ax", "xy", "yx"]), "x", "y") == set()


def test_among_equal_sets_it_is_the_nearest_to_the_outcome():
    assert find_adjustment_set(nx.DiGraph(["ax", "ab", "bc", "cy", "xy"]), "x", "y") == {"c"}


def test_a_latent_is_never_chosen():
    marked = CONFOUNDED.copy()
    marked.nodes["c"]["latent"] = True
    for graph in (marked, DAG(CONFOUNDED.edges, latents={"c"})):
        assert find_adjustment_set(graph, "x", "y") == {"a", "b"}
        assert find_adjustment_set(graph, "x", "y", restricted=["a", "c"]) is None
    pdag = PDAG(CONFOUNDED.edges, [("a", "z")], latents={"c"})
    assert find_adjustment_set(pdag, "x", "y") == {"a", "b"}


def test_a_result_stands_for_its_class():
    table = base_table()
    result = lowcit.learn(table)
    assert find_adjustment_set(result.to_causallearn(), "C", "E") == set()
    assert find_adjustment_set(result, "C", "E", weight=dict.fromkeys(table, 1)) == set()
    chain = table[["C", "D", "E"]]
    assert find_adjustment_set(lowcit.learn(chain), "C", "E") is None
    narrowed = lowcit.learn(chain, knowledge=lowcit.Knowledge(tiers=[["C"], ["D", "E"]]))
    assert find_adjustment_set(narrowed, "C", "E") == set()


def learn_with_oracle(dag, **options):
    def is_separated(x, y, given):
        return nx.is_d_separator(dag, x, y, set(given))

    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, len(dag))), columns=sorted(dag))
    return lowcit.learn(table, test=is_separated, score=None, show_progress=False, **options)


def test_the_safe_set_is_valid_in_every_dag_of_a_learned_class():
    rng, found = np.random.default_rng(0), Counter()
    for _ in range(40):
        dag, _ = random_dag(rng, 6, degree=2.4)
        result = learn_with_oracle(dag)
        dags = list(members(result.dag, ()))
        for x, y in rng.permutation(6).reshape(3, 2).tolist():
            safe = find_adjustment_set(result, x, y)
            found["none" if safe is None else bool(safe)] += 1
            if safe is not None:
                assert safe in valid_sets(dags, [x], [y], rng)
                assert not any(safe & nx.descendants(member, x) for member in dags)
    assert len(found) == 3 and min(found.values()) >= 5


def test_the_safe_set_allows_for_missed_arrows():
    # The graph lacks a -> y, b -> x, c -> x and x -> n, as if they were too weak to be found.
    dag = nx.DiGraph(["ax", "by", "cm", "xm", "my", "ny", "da", "yz"])
    result = learn_with_oracle(
        dag, knowledge=lowcit.Knowledge(tiers=map(list, ["abcd", "x", "mn", "y"]))
    )
    assert find_adjustment_set(result, "x", "y") == {"a", "b", "c", "d"}
    assert find_adjustment_set(result, "x", "y", restricted=list("abn")) == {"a", "b"}
    assert find_adjustment_set(result, ["x", "n"], "y") == {"a", "b", "c", "d"}
    assert find_adjustment_set(result, "x", "y", weight=dict.fromkeys(dag, 1)) == set()


def test_a_leak_is_a_back_door_whose_direction_is_open():
    def with_leak(result):
        index = result.evidence.index
        outcome = Outcome(0.0, 0.1, 30, degenerate=False, sign=1, independent=False)
        ends = sorted([index["z"], index["x"]], key=result.evidence.order.index)
        evidence = replace(result.evidence, leaks=(Leak(*ends, (), outcome),))
        return replace(result, evidence=evidence)

    dag = nx.DiGraph(["az", "bz", "zy", "xy"])
    result = learn_with_oracle(dag, order=list("abzxy"))
    costs = dict.fromkeys(dag, 1)
    assert find_adjustment_set(result, "x", "y", weight=costs) == set()
    assert find_adjustment_set(with_leak(result), "x", "y", restricted=["a"]) is None
    assert find_adjustment_set(learn_with_oracle(dag), "x", "y") == {"z"}
    assert find_adjustment_set(with_leak(learn_with_oracle(dag)), "x", "y") is None


def test_a_drawn_graph_claims_its_arrows_and_no_order_beyond_them():
    dag = nx.DiGraph(["ax", "am", "bm", "by", "xy"])
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 5)), columns=list("abmxy"))
    assert find_adjustment_set(lowcit.from_graph(dag, table), "x", "y") == {"a", "b"}


def test_a_given_order_settles_every_direction():
    dag = nx.DiGraph(["zx", "zy", "xy"])
    assert find_adjustment_set(learn_with_oracle(dag), "x", "y") is None
    assert find_adjustment_set(learn_with_oracle(dag, order=list("zxy")), "x", "y") == {"z"}
    assert find_adjustment_set(learn_with_oracle(dag, order=list("xzy")), "x", "y") == set()


def test_an_ignored_column_has_no_role():
    result = SimpleNamespace(cpdag=CONFOUNDED, kinds={"c": "ignored", "a": "nominal"})
    assert find_adjustment_set(result, "x", "y") == {"a", "b"}
    with pytest.raises(ValueError, match="ignored 'c'"):
        find_adjustment_set(result, "c", "y")


def test_a_pag_is_refused():
    pag, _ = fci(base_table().to_numpy(), "gsq", 0.01, show_progress=False)
    with pytest.raises(ValueError, match="PAG"):
        find_adjustment_set(pag, "X1", "X3")


@pytest.mark.parametrize(
    ("graph", "arguments", "message"),
    [
        (CONFOUNDED, {"treatment": "q"}, "treatment names nodes.*'q'"),
        (CONFOUNDED, {"outcome": ["x", "y"]}, "disjoint.*'x'"),
        (CONFOUNDED, {"outcome": []}, "at least one"),
        (CONFOUNDED, {"restricted": ["q"]}, "restricted names nodes.*'q'"),
        (CONFOUNDED, {"weight": {"c": 1}}, "no cost for 'a', 'b'"),
        (nx.DiGraph(["xy", "yz", "zx"]), {}, "cycle 'x' -> 'y'"),
        (nx.DiGraph(["xy", "yy"]), {}, "cycle 'y' -> 'y'"),
        (nx.cycle_graph("xyzw").to_directed(), {}, "stands for no DAG"),
        (nx.Graph(CONFOUNDED), {}, "directed graph"),
    ],
)
def test_misuse_is_named(graph, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        find_adjustment_set(graph, **{"treatment": "x", "outcome": "y"} | arguments)
