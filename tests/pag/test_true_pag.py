"""With an oracle, the result is the true PAG: the marks that equivalent ancestral graphs share."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lowcit
from lowcit.causallearn import lowcit_fci
from lowcit.pag import skeleton

KINDS = [("tail", "arrow"), ("arrow", "tail"), ("arrow", "arrow")]


def separators(dag, a, b, observed):
    others = [node for node in observed if node not in (a, b)]
    sets = (s for size in range(len(others) + 1) for s in itertools.combinations(others, size))
    return (given for given in sets if nx.is_d_separator(dag, a, b, set(given)))


def ancestral_marks(dag, observed):
    """The maximal ancestral graph, by its definition."""
    return {
        (a, b): "tail" if nx.has_path(dag, b, a) else "arrow"
        for x, y in itertools.combinations(observed, 2)
        if next(separators(dag, x, y, observed), None) is None
        for a, b in ((x, y), (y, x))
    }


def true_pag(dag, observed):
    """Try every way to mark the edges, and keep those that make the same statements."""
    true = ancestral_marks(dag, observed)
    edges = [(a, b) for a, b in true if a < b]
    apart = [ends for ends in itertools.combinations(observed, 2) if ends not in true]
    statements = {ends: list(separators(dag, *ends, observed)) for ends in apart}
    triples = [(a, m, b) for a, b in apart for m in observed if {(a, m), (b, m)} <= true.keys()]

    def markings(marks, left):
        if any(
            (marks[a, m] == marks[b, m] == "arrow") != (true[a, m] == true[b, m] == "arrow")
            for a, m, b in triples
            if (a, m) in marks and (b, m) in marks
        ):
            return
        if not left:
            yield marks
            return
        a, b = left[0]
        for at_a, at_b in KINDS:
            yield from markings(marks | {(b, a): at_a, (a, b): at_b}, left[1:])

    def is_equivalent(marks):
        other = nx.empty_graph(observed, nx.DiGraph)
        other.add_edges_from((a, b) for (b, a), mark in marks.items() if mark == "tail")
        if any(mark == "arrow" and nx.has_path(other, b, a) for (a, b), mark in marks.items()):
            return False
        for a, b in edges:
            if marks[a, b] == marks[b, a]:
                other.add_edges_from([((a, b), a), ((a, b), b)])
        return all(list(separators(other, *ends, observed)) == statements[ends] for ends in apart)

    shared = dict(true)
    for marks in markings({}, edges):
        differing = [ends for ends in marks if shared[ends] not in ("circle", marks[ends])]
        if differing and is_equivalent(marks):
            shared |= dict.fromkeys(differing, "circle")
    return shared


def graph_of(text):
    """ "ab" is a -> b, and "a=b" is a hidden cause of the two."""
    dag = nx.DiGraph()
    for edge in text.split():
        dag.add_edges_from([(edge, edge[0]), (edge, edge[2])] if "=" in edge else [tuple(edge)])
    return dag, sorted(node for node in dag if len(node) == 1)


def random_graph(seed, nodes, edges):
    rng = np.random.default_rng(seed)
    pairs = list(itertools.combinations(rng.permutation(list("abcdefghijkl"[:nodes])), 2))
    chosen = [pairs[at] for at in rng.permutation(len(pairs))[:edges]]
    return graph_of(" ".join(a + "=" * (rng.random() < 0.35) + b for a, b in chosen))


def with_oracle(dag, observed, data=None, **options):
    def separated(x, y, given):
        return nx.is_d_separator(dag, x, y, set(given))

    table = pd.DataFrame(columns=observed) if data is None else data
    return lowcit.learn_pag(table, test=separated, show_progress=False, **options)


DISCRIMINATED_COLLIDER = "xq qy q=b b=y"
DISCRIMINATED_CAUSE = "xq qy bq by"
LONG_PATH = "xp py p=q qy q=b b=y"
DISTANT_SEPARATOR = "a=b be e=d da cb cd"
"""The set that separates a and e needs c, which is adjacent to neither."""
NAMED = [
    DISCRIMINATED_COLLIDER,
    DISCRIMINATED_CAUSE,
    LONG_PATH,
    DISTANT_SEPARATOR,
    "xa a=b yb",
    "ta tc ab cb tb",  # R3
    "ab ac bd cd",  # R9
    "ab ac ad bd cd de",
    "ab ac bd ce df ef af",  # R10
]


@pytest.mark.parametrize("text", NAMED)
def test_graphs_that_need_each_rule(text):
    dag, observed = graph_of(text)
    assert with_oracle(dag, observed).marks == true_pag(dag, observed)


def test_a_discriminating_path_tells_a_hidden_cause_from_a_cause():
    for text, mark in ((DISCRIMINATED_COLLIDER, "arrow"), (DISCRIMINATED_CAUSE, "tail")):
        pag = with_oracle(*graph_of(text))
        assert pag.marks["y", "b"] == mark
        assert "discriminating path" in pag.explain("b", "y")


def test_a_separator_may_need_a_node_that_is_adjacent_to_neither_end():
    dag, observed = graph_of(DISTANT_SEPARATOR)
    assert list(separators(dag, "a", "e", observed)) == [("b", "c", "d")]
    pag = with_oracle(dag, observed)
    assert not {("a", "e"), ("a", "c"), ("e", "c")} & pag.marks.keys()
    assert "independent given b, c and d" in pag.explain("a", "e")


@pytest.mark.parametrize(("nodes", "edges"), [(4, 4), (5, 5), (5, 6), (6, 6), (6, 7)])
def test_random_graphs(nodes, edges):
    for seed in range(15):
        dag, observed = random_graph(seed, nodes, edges)
        assert with_oracle(dag, observed).marks == true_pag(dag, observed), seed


def test_an_oracle_is_not_misled_by_a_table_that_mostly_agrees_with_it():
    dag, observed = graph_of(DISTANT_SEPARATOR + " ef")
    rng, values = np.random.default_rng(0), {}
    for node in nx.topological_sort(dag):
        values[node] = sum(values[parent] for parent in dag.pred[node]) + rng.normal(size=60)
    pag = with_oracle(dag, observed, pd.DataFrame(values)[observed])
    assert pag.marks == true_pag(dag, observed)


@pytest.mark.parametrize("variant", ["robust", "paper"])
def test_causal_learns_oracle(variant):
    dag, observed = graph_of(DISTANT_SEPARATOR)
    numbered = nx.relabel_nodes(dag, {node: at for at, node in enumerate(observed)})
    graph, _ = lowcit_fci(
        np.zeros((9, 5)), "d_separation", true_dag=numbered, node_names=observed, variant=variant
    )
    assert graph.result.marks == true_pag(dag, observed)


def test_true_knowledge_adds_only_true_marks():
    added = 0
    for seed in range(10):
        dag, observed = random_graph(seed, 6, 7)
        true, plain = ancestral_marks(dag, observed), with_oracle(dag, observed).marks
        order = [node for node in nx.topological_sort(dag) if node in observed]
        knowledge = lowcit.Knowledge(
            required=[edge for edge in dag.edges if edge[0] in observed][:1],
            tiers=[order[:3], order[3:]],
            exogenous=[node for node in observed if not dag.pred[node]][:1],
        )
        for options in ({"knowledge": knowledge}, {"order": order}):
            marks = with_oracle(dag, observed, **options).marks
            assert marks.keys() == true.keys()
            assert all(marks[ends] in (true[ends], plain[ends]) for ends in true)
            added += sum(marks[ends] != plain[ends] for ends in true)
    assert added > 25


def test_limits_on_paths_and_sets_leave_marks_open():
    dag, observed = graph_of(LONG_PATH)
    table, oracle = pd.DataFrame(columns=observed), {"true_dag": dag, "show_progress": False}
    for length, mark in ((3, "circle"), (4, "arrow")):
        graph, _ = lowcit_fci(table, "d_separation", max_path_length=length, **oracle)
        assert graph.result.marks["y", "b"] == mark
    shallow = lowcit_fci(table, "d_separation", depth=0, **oracle)[0].result
    assert list(shallow.tests_by_order) == [0]
    assert shallow.marks["x", "p"] == "arrow"


def test_a_search_that_is_cut_short_warns(monkeypatch):
    monkeypatch.setattr(skeleton, "MAX_SETS_PER_EDGE", 1)
    with pytest.warns(lowcit.LowcitWarning, match="a larger set may separate them"):
        with_oracle(*graph_of(DISTANT_SEPARATOR))
