import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lowcit
from lowcit import Knowledge
from lowcit.pgmpy import standard_network
from tests.cases import BASE_ARROWS, base_table, gaussian_table, with_gaps

BASE = base_table()
AWKWARD = base_table(500).assign(F=1, G=lambda table: table.C)
TABLES = [AWKWARD, with_gaps(AWKWARD), gaussian_table(300).assign(F=1.0, G=np.nan)]


@st.composite
def consistent_knowledge(draw):
    """Knowledge that has no clash, but has nothing to do with the data."""
    order = draw(st.permutations("ABCDEFG"))
    required = draw(st.sets(st.sampled_from(list(itertools.combinations(order, 2))), max_size=4))
    forbidden = draw(st.sets(st.sampled_from(list(itertools.permutations(order, 2))), max_size=12))
    tiered = [label for label in order if draw(st.booleans())]
    cut = draw(st.integers(0, len(tiered)))
    knowledge = Knowledge(
        sorted(required), sorted(forbidden - required), [tiered[:cut], tiered[cut:]]
    )
    return knowledge, order if draw(st.booleans()) else None


def assert_holds(knowledge, graph):
    backward = itertools.product(knowledge.tiers[1], knowledge.tiers[0])
    assert not set(graph.edges) & {*knowledge.forbidden, *backward}
    assert all(graph.has_edge(a, b) and not graph.has_edge(b, a) for a, b in knowledge.required)


@given(consistent_knowledge(), st.sampled_from(range(3)), st.sampled_from(["robust", "paper"]))
@pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")
def test_knowledge_holds_in_every_result(drawn, table, variant):
    knowledge, order = drawn
    result = lowcit.learn(TABLES[table], knowledge=knowledge, order=order, variant=variant)
    assert_holds(knowledge, result.dag)
    assert_holds(knowledge, result.cpdag)
    assert sorted(result.order) == list("ABCDEFG")
    assert all(result.order.index(a) < result.order.index(b) for a, b in result.dag.edges)
    assert all(result.explain(a, b) for a, b in itertools.combinations("ABCDEFG", 2))


@given(consistent_knowledge())
@pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")
def test_knowledge_holds_in_a_consensus(drawn):
    knowledge, order = drawn
    consensus = lowcit.stability(AWKWARD, resamples=3, knowledge=knowledge, order=order).consensus
    assert_holds(knowledge, consensus)
    assert nx.is_directed_acyclic_graph(consensus)


def test_a_required_arrow_without_support_says_so():
    edges = lowcit.learn(BASE, knowledge=Knowledge(required=[("A", "E")])).edges
    row = edges[(edges.source == "A") & (edges.target == "E")].iloc[0]
    assert row.p_value > 0.01
    assert row.reason.startswith("required, without support: independent given")


def test_one_ban_turns_an_arrow_and_orients_what_follows():
    chain = BASE[["C", "D", "E"]]
    assert len(lowcit.learn(chain).cpdag.edges) == 4
    for knowledge in (Knowledge(forbidden=[("D", "E")]), Knowledge(tiers=["E", ["D"]])):
        result = lowcit.learn(chain, knowledge=knowledge)
        assert set(result.cpdag.edges) == {("E", "D"), ("D", "C")}
        assert "follows from the knowledge" in result.explain("C", "D")


@pytest.mark.parametrize("variant", ["robust", "paper"])
def test_a_true_ban_invents_no_collider(variant):
    knowledge = Knowledge(forbidden=[("C", "E"), ("E", "C")])
    result = lowcit.learn(BASE, knowledge=knowledge, variant=variant)
    assert set(result.cpdag.edges) == BASE_ARROWS
    assert result.explain("E", "C").startswith("separated: forbidden in both directions")


def test_the_ordering_follows_the_tiers():
    alarm = standard_network("alarm")
    tiers = [alarm.order[:12], alarm.order[12:25], alarm.order[25:]]
    order = lowcit.learn(alarm.sample(3000), knowledge=Knowledge(tiers=tiers)).order
    assert [set(order[:12]), set(order[12:25])] == [set(tier) for tier in tiers[:2]]


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"required": [("A", "B")], "forbidden": [("A", "B")]}, "'A' -> 'B' is also forbidden"),
        ({"required": [("A", "B"), ("B", "C"), ("C", "A")]}, "cycle: 'A' -> 'B' -> 'C' -> 'A'"),
        ({"required": [("A", "A")]}, "cycle: 'A' -> 'A'"),
        ({"required": [("A", "B")], "tiers": [["B"], ["A"]]}, "'A' -> 'B' runs against the tiers"),
        ({"required": [("B", "A")]}, "'B' -> 'A' runs against order"),
        ({"tiers": [["E"], ["A"]]}, "'A' before 'E', against the tiers"),
        ({"tiers": [["A"], ["A", "B"]]}, "'A' in more than one tier"),
        ({"forbidden": [("A", "Z")]}, "unknown columns: 'Z'"),
        ({"required": ("A", "B")}, "pairs"),
        ({"tiers": {"A": 0}}, "list of tiers"),
    ],
)
def test_a_clash_is_refused_and_shown(knowledge, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lowcit.learn(BASE, knowledge=Knowledge(**knowledge), order=list("ABCDE"))
