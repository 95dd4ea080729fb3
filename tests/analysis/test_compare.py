from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.ScoreBased.GES import ges
from pgmpy.causal_discovery import PC, HillClimbSearch
from scipy import stats

import lowcit
from lowcit.causallearn import lowcit_search
from lowcit.pgmpy import LowCIT
from tests.cases import BASE_ARROWS, base_table, gaussian_table

TRUTH = nx.DiGraph(sorted(BASE_ARROWS))


def fixed(*arrows):
    return lambda data: nx.DiGraph(map(tuple, arrows))


def test_learners_of_all_three_packages_run_on_one_table():
    frame = base_table()[list("EDBCA")].assign(A=lambda table: table.A.map({0: "no", 1: "yes"}))
    estimator = PC(variant="stable", show_progress=False)
    learners = {
        "learn": lowcit.learn,
        "lowcit_search": lowcit_search,
        "LowCIT": LowCIT,
        "pc": partial(pc, alpha=0.01, indep_test="gsq", show_progress=False),
        "ges": partial(ges, score_func="local_score_BDeu"),
        "PC": estimator,
        "fci": partial(fci, independence_test_method="gsq", alpha=0.01, show_progress=False),
        "climbing": HillClimbSearch(show_progress=False),
    }
    table = lowcit.compare(learners, frame, truth=TRUTH)
    assert table.error.isna().all(), table.error.dropna().tolist()
    assert (table.shd[:6] == 0).all()
    assert table.shd["fci"] == 2  # A o-> C and B o-> C claim no cause
    assert (table.seconds > 0).all()
    assert [table.tests_by_order[name][0] for name in ("learn", "LowCIT", "pc", "PC")] == [10] * 4
    assert np.isnan(table.tests["ges"])
    assert not hasattr(estimator, "causal_graph_")


def test_graphs_are_compared_as_classes():
    learners = {"chain": fixed("ED", "DC"), "collider": fixed("CD", "ED", "AB")}
    table = lowcit.compare(learners, base_table(), truth=[("C", "D"), ("D", "E")])
    assert table.shd.tolist() == [0, 3]
    assert table.precision.tolist() == [1, 2 / 3]
    assert table.recall.tolist() == [1, 1]
    assert table.arrow_precision["collider"] == 0


def test_a_failure_stays_in_its_row_and_the_table_is_not_changed():
    def vandal(data):
        data.iloc[:] = 0
        raise RuntimeError("out of ideas")

    frame = base_table()
    table = lowcit.compare({"bad": vandal, "odd": len, "good": lowcit.learn}, frame, truth=TRUTH)
    assert table.error["bad"] == "RuntimeError: out of ideas"
    assert "must be a directed graph" in table.error["odd"]
    assert table.shd["good"] == 0
    assert frame.equals(base_table())


@pytest.mark.parametrize(
    ("frame", "entropy"),
    [
        (base_table(20_000), 2 * np.log(2) + 3 * stats.entropy([13, 1, 1])),
        (gaussian_table(20_000), 5 * stats.norm.entropy()),
    ],
    ids=["discrete", "continuous"],
)
def test_the_held_out_likelihood_is_near_the_entropy(frame, entropy):
    seen = []

    def empty(data):
        seen.append(len(data))
        return nx.DiGraph()

    table = lowcit.compare({"lowcit": lowcit.learn, "empty": empty}, frame)
    assert table.log_likelihood["lowcit"] == pytest.approx(-entropy, abs=0.07)
    assert table.log_likelihood["empty"] < -entropy - 1
    assert seen == [16_000]


def test_the_truth_may_be_a_table():
    arrows = pd.DataFrame(sorted(BASE_ARROWS), columns=["from", "to"]).assign(type="directed")
    for truth in (arrows, arrows.to_numpy(), nx.to_pandas_adjacency(TRUTH)):
        assert lowcit.compare({"ours": lowcit.learn}, base_table(), truth=truth).shd["ours"] == 0
    arrows.loc[3, "type"] = "undirected"
    assert lowcit.compare({"ours": lowcit.learn}, base_table(), truth=arrows).shd["ours"] == 1


def test_a_truth_on_other_nodes_is_refused():
    with pytest.raises(ValueError, match="truth has nodes.*'Z'"):
        lowcit.compare({"lowcit": lowcit.learn}, base_table(), truth=[("A", "Z")])
