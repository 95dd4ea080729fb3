"""causal-learn's own workflows, with lowcit where `pc` stood."""

import copy
import inspect
import pickle

import joblib
import networkx as nx
import numpy as np
import pytest
from causallearn.graph.Dag import Dag
from causallearn.graph.GraphNode import GraphNode
from causallearn.graph.NodeType import NodeType
from causallearn.graph.SHD import SHD
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT, Chisq_or_Gsq
from causallearn.utils.DAG2CPDAG import dag2cpdag
from causallearn.utils.GraphUtils import GraphUtils
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge
from causallearn.utils.PDAG2DAG import pdag2dag

import lowcit
from lowcit.causallearn import lowcit_search, register_tests
from lowcit.causallearn.independence import _CausalLearnAsk
from lowcit.pgmpy import LowCIT, standard_network
from tests.cases import (
    BASE_ARROWS,
    base_table,
    gaussian_table,
    mixed_table,
    random_dag,
    with_gaps,
)

BASE = base_table()


def host_dag(dag):
    nodes = {label: GraphNode(str(label)) for label in dag}
    converted = Dag(list(nodes.values()))
    for head in nx.topological_sort(dag):
        for tail in dag.pred[head]:
            converted.add_directed_edge(nodes[tail], nodes[head])
    return converted


@pytest.mark.parametrize(("frame", "test"), [(BASE, "gsq"), (gaussian_table(), "fisherz")])
def test_it_returns_what_pc_returns(frame, test):
    data = frame.to_numpy()
    ours, theirs = lowcit_search(data, 0.01, test), pc(data, 0.01, test, show_progress=False)
    assert type(ours) is type(theirs)
    assert vars(ours).keys() >= vars(theirs).keys()
    assert vars(ours.G).keys() == vars(theirs.G).keys()
    assert ours.G.get_node_names() == theirs.G.get_node_names()
    assert (ours.G.graph == theirs.G.graph).all()
    assert SHD(theirs.G, ours.G).get_shd() == 0
    assert (ours.sepset[0, 2], ours.sepset[0, 1], ours.sepset[4, 2]) == (None, [()], [(3,)])
    assert ours.ci_test(2, 4, [3]) == pytest.approx(theirs.ci_test(2, 4, [3]))
    assert ours.test.method == test
    assert ours.PC_elapsed > 0
    assert ours.G.is_ancestor_of(ours.G.nodes[0], ours.G.nodes[4])
    assert not ours.G.is_ancestor_of(ours.G.nodes[4], ours.G.nodes[0])
    for clone in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        assert clone.ci_test(0, 4, [1]) == ours.ci_test(0, 4, [1])


def test_the_hosts_drawing_and_conversions_accept_it():
    cg = lowcit_search(standard_network("child").sample(5000))
    edges = cg.result.dag.number_of_edges()
    assert len(GraphUtils.to_pydot(cg.G).get_edges()) == edges
    assert SHD(dag2cpdag(host_dag(cg.result.dag)), cg.G).get_shd() == 0
    assert pdag2dag(cg.G).get_num_edges() == edges
    cg.to_nx_graph()
    assert cg.nx_graph.number_of_edges() == cg.result.cpdag.number_of_edges()
    assert (cg.result.to_causallearn().G.graph == cg.G.graph).all()


def test_it_takes_every_keyword_of_pc(capsys):
    defaults = {
        name: parameter.default
        for name, parameter in inspect.signature(pc).parameters.items()
        if parameter.default is not parameter.empty
    }
    assert lowcit_search(gaussian_table().to_numpy(), **defaults).G.get_num_edges() == 4
    assert max(lowcit_search(BASE, max_k=0, verbose=True).result.tests_by_order) == 0
    assert "C --> D: " in capsys.readouterr().out
    with pytest.warns(lowcit.LowcitWarning, match="uc_rule"):
        lowcit_search(BASE, uc_rule=1)
    assert set(lowcit_search(BASE, mvpc=True).result.dag.edges) == BASE_ARROWS
    with pytest.raises(TypeError, match="'max_kk'"):
        lowcit_search(BASE, max_kk=1)
    with pytest.raises(ValueError, match="node_names"):
        lowcit_search(BASE, node_names=list("ABCDD"))


def test_it_takes_the_arguments_of_pc_in_their_places(tmp_path):
    theirs = [name for name in inspect.signature(pc).parameters if name != "kwargs"]
    assert list(inspect.signature(lowcit_search).parameters)[: len(theirs)] == theirs
    register_tests()
    for search in (lowcit_search, pc):
        arguments = BASE.to_numpy(), 0.01, "lowcit_gsq", True, 0, 2
        assert search(*arguments, cache_path=None).G.get_num_edges() == 4
        with pytest.warns(lowcit.LowcitWarning, match="cache_path"):
            search(*arguments, cache_path=str(tmp_path / "cache.json"))


@pytest.mark.parametrize(
    ("data", "names", "order"),
    [
        (BASE.to_numpy(), None, [4, 3, 2, 1, 0]),
        (BASE.to_numpy(), None, ["X5", "X4", "X3", "X2", "X1"]),
        (BASE.to_numpy(), list("vwxyz"), list("zyxwv")),
        (BASE.to_numpy(), list("vwxyz"), np.arange(5)[::-1]),
        (BASE, None, [4, 3, 2, 1, 0]),
        (BASE.set_axis([4, 3, 2, 1, 0], axis="columns"), None, [0, 1, 2, 3, 4]),
    ],
)
def test_order_holds_positions_or_names(data, names, order):
    result = lowcit_search(data, order=order, node_names=names).result
    assert result.order == list(result.dag)[::-1]


def test_the_oracle_never_reads_the_table():
    dag, order = random_dag(np.random.default_rng(0), 12, degree=3)
    for variant in ("paper", "robust"):
        options = {"order": order, "variant": variant, "node_names": list("lkjihgfedcba")}
        cg = lowcit_search(np.full((1, 12), np.inf), 0.01, "d_separation", true_dag=dag, **options)
        assert (cg.G.graph == dag2cpdag(host_dag(dag)).graph).all()
        oracle = CIT(np.zeros((5, 12)), "d_separation", true_dag=dag)
        assert lowcit.learn(np.zeros((5, 12)), test=oracle, order=order).dag.edges == dag.edges
    with pytest.raises(ValueError, match="true_dag"):
        lowcit_search(np.zeros((5, 12)), indep_test="d_separation")


def test_an_object_is_really_called_and_less_often_than_by_pc():
    frame = standard_network("child").sample(2000)
    test = CIT(frame.to_numpy(), "gsq")
    cg = lowcit_search(frame, indep_test=test)
    calls = sum(";" in key for key in test.pvalue_cache)
    assert cg.test is test
    assert calls == sum(cg.result.tests_by_order.values())
    assert 2 * calls < len(pc(frame.to_numpy(), 0.01, "gsq", show_progress=False).test.pvalue_cache)
    assert cg.result.dag.edges == lowcit.learn(frame, test="gsq").dag.edges


def test_an_object_bound_to_other_data_is_rebuilt_or_refused():
    noise = np.random.default_rng(0).integers(3, size=BASE.shape)
    assert set(lowcit.learn(BASE, test=CIT(noise, "chisq")).dag.edges) == BASE_ARROWS

    class Custom(Chisq_or_Gsq):
        pass

    with pytest.raises(ValueError, match="bound to other data"):
        lowcit.learn(BASE, test=Custom(noise, "gsq"))


@pytest.mark.parametrize("name", ["gsq", "chisq", "fisherz", "mv_fisherz"])
@pytest.mark.filterwarnings("ignore:.*cells are missing")
def test_the_compiled_tests_give_the_hosts_p_values(name):
    rng = np.random.default_rng(0)
    if "fisherz" in name:
        data = with_gaps(gaussian_table(60), 0.1 * (name == "mv_fisherz")).to_numpy()
    else:  # thin and partly deterministic, which is where degrees of freedom differ
        data = standard_network("insurance").sample(150).to_numpy()
        data = data[:, np.ptp(data, axis=0) > 0]
    assert f"lowcit_{name.removeprefix('mv_')}" in register_tests()
    ours, theirs = CIT(data, f"lowcit_{name.removeprefix('mv_')}"), CIT(data, name)
    for _ in range(400):
        x, y, *given = rng.permutation(data.shape[1])[: rng.integers(2, 6)].tolist()
        assert ours(x, y, given) == pytest.approx(theirs(x, y, given), abs=1e-6)


def test_pc_runs_on_the_registered_tests():
    register_tests()
    data = standard_network("sachs").sample(2000).to_numpy()
    ours, theirs = (pc(data, 0.01, name, show_progress=False) for name in ("lowcit_gsq", "gsq"))
    assert (ours.G.graph == theirs.G.graph).all()
    assert pc(BASE.to_numpy(), 0.01, "lowcit", show_progress=False).G.get_num_edges() == 4


def test_a_kernel_test_finds_what_a_linear_one_cannot():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    data = np.column_stack([x, np.cos(2 * x) + 0.1 * rng.normal(size=200), rng.normal(size=200)])
    assert lowcit_search(data, 0.01, "fisherz").G.get_num_edges() == 0
    assert lowcit_search(data, 0.01, "kci", kernelX="Gaussian").G.get_num_edges() == 1


@pytest.mark.parametrize(("name", "options"), [("fastkci", {"K": 2, "J": 2}), ("rcit", {})])
def test_random_tests_repeat_on_threads_and_spare_the_global_generator(name, options):
    data = np.random.default_rng(0).normal(size=(80, 4))
    queries = [(0, 1, []), (0, 2, [1]), (1, 3, [0]), (2, 3, []), (0, 3, [2]), (1, 2, [3])]

    def p_values(n_jobs):
        ask = _CausalLearnAsk(CIT(data, name, **options), list(range(4)), 0.05)
        calls = (joblib.delayed(ask)(*query) for query in queries)
        return joblib.Parallel(n_jobs, backend="threading")(calls)

    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    assert p_values(1) == p_values(3)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_a_node_moved_between_tiers_is_in_its_last():
    c, d, e = map(GraphNode, "CDE")
    moved = BackgroundKnowledge().add_node_to_tier(e, 5).add_node_to_tier(d, 1)
    moved.add_node_to_tier(c, 5).forbid_within_tier(5).add_node_to_tier(e, 0)
    assert moved.is_forbidden(d, e)
    result = lowcit.learn(BASE[["C", "D", "E"]], knowledge=moved)
    assert set(result.cpdag.edges) == {("E", "D"), ("D", "C")}


def test_only_an_edge_with_a_tail_is_read_as_a_cause():
    pag, edges = fci(BASE.to_numpy(), "gsq", 0.01, show_progress=False, node_names=list(BASE))
    assert {"A o-> C", "C --> D"} <= set(map(str, edges))
    read = lowcit.to_cpdag(pag)
    assert set(read.edges) == BASE_ARROWS | {("C", "A"), ("C", "B")}
    assert (read.edges["A", "C"], read.edges["C", "A"]) == ({"mark": "arrow"}, {"mark": "circle"})


def test_background_knowledge_means_the_same_in_every_entry_point():
    chain = BASE[["C", "D", "E"]]

    def background(names):
        c, d, e = map(GraphNode, names)
        yield BackgroundKnowledge().add_required_by_node(e, d)
        yield BackgroundKnowledge().add_forbidden_by_node(d, e).add_forbidden_by_node(c, e)
        yield BackgroundKnowledge().add_forbidden_by_pattern(".*", names[2])
        yield BackgroundKnowledge().add_node_to_tier(e, 2).add_node_to_tier(d, 7)

    for data, names in ((chain, "CDE"), (chain.to_numpy(), ["X1", "X2", "X3"])):
        for knowledge in background(names):
            for result in (
                lowcit.learn(data, knowledge=knowledge),
                lowcit_search(data, background_knowledge=knowledge).result,
                LowCIT(expert_knowledge=knowledge).fit(data).result_,
            ):
                c, d, e = result.dag
                assert set(result.cpdag.edges) == {(e, d), (d, c)}
    within = BackgroundKnowledge().add_node_to_tier(GraphNode("C"), 0)
    within.add_node_to_tier(GraphNode("D"), 0).forbid_within_tier(0)
    assert "forbidden" in lowcit.learn(chain, knowledge=within).explain("C", "D")
    with pytest.raises(ValueError, match="unknown columns: 'X1'"):
        lowcit.learn(chain, knowledge=next(background(["X0", "X1", "E"])))


def test_the_search_space_narrows_pc():
    data = standard_network("child").sample(2000).to_numpy()
    result = lowcit.learn(data)
    space = result.search_space("causallearn")
    cg = pc(data, 0.01, "gsq", background_knowledge=space, show_progress=False)
    for a, b in np.ndindex(20, 20):
        allowed = a == b or result.prior_graph.has_edge(a, b)
        assert space.is_forbidden(cg.G.nodes[a], cg.G.nodes[b]) != allowed
        assert allowed or cg.G.graph[a, b] == 0


def test_separators_on_the_hosts_graphs():
    dag = host_dag(nx.DiGraph(map(tuple, ["ra", "rb", "rc", "rd", "ax", "bx", "cy", "dy"])))
    assert lowcit.find_minimum_d_separator(dag, "x", dag.get_node("y")) == {"r"}
    dag.get_node("r").set_node_type(NodeType.LATENT)
    assert lowcit.find_minimum_d_separator(dag, "x", "y") == {"a", "b"}
    with pytest.raises(ValueError, match="undirected"):
        lowcit.find_minimum_d_separator(lowcit_search(BASE[["C", "D", "E"]]), "C", "E")


@pytest.mark.parametrize("source", ["simulated", "array"])
def test_the_three_entry_points_give_one_graph(source):
    data = standard_network("child").sample(500)
    data = data.to_numpy() if source == "array" else data
    arcs = nx.to_numpy_array(lowcit.learn(data).cpdag)
    assert arcs.sum() > 10
    assert ((lowcit_search(data).G.graph == -1) == arcs).all()
    assert (LowCIT(return_type="pdag").fit(data).adjacency_matrix_.to_numpy() == arcs).all()


@pytest.mark.parametrize("extra", [{}, {"id": range(2000), "same": "a"}], ids=["plain", "useless"])
@pytest.mark.parametrize("missing", [0, 0.05])
@pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")
def test_pc_and_fci_run_on_a_mixed_array(extra, missing):
    register_tests()
    frame = with_gaps(mixed_table(), missing).assign(**extra)
    frame["E"] = frame.E.cat.codes.replace(-1, np.nan)
    data, options = frame.to_numpy(), {"node_names": list(frame), "show_progress": False}
    assert data.dtype == object
    assert set(lowcit.to_cpdag(pc(data, 0.01, "lowcit", **options)).edges) == BASE_ARROWS
    _, edges = fci(data, "lowcit", 0.01, **options)
    assert set(map(str, edges)) == {"A o-> C", "B o-> C", "C --> D", "D --> E"}
