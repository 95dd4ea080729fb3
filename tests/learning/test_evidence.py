"""What a result claims of each arrow and each pair."""

import io
import itertools
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.utils.cit import CIT

import lowcit
from lowcit.pgmpy import MixedTest, standard_network
from tests.cases import base_table, learn_and_listen, mixed_table, wide_table, with_gaps

X, NOISE = np.random.default_rng(0).normal(size=(2, 2000))
ORDERED = {
    "measurement": lambda x: x,
    "boolean": lambda x: x > 0.5,
    "common boolean": lambda x: x > -0.5,
    "grades": lambda x: pd.qcut(x, 4, labels=list("zbya")),
    "declared pair": lambda x: pd.qcut(x, 2, labels=["low", "high"]),
    "marks": lambda x: np.round(5 + 1.5 * x).astype(int),
    "dates": lambda x: pd.Timestamp(0) + pd.to_timedelta(x, unit="D"),
}


@pytest.mark.parametrize(
    "kinds", list(itertools.combinations_with_replacement(ORDERED, 2)), ids="+".join
)
def test_a_monotone_effect_has_its_sign(kinds):
    cause, effect = (ORDERED[kind] for kind in kinds)
    for sign in (1, -1):
        frame = pd.DataFrame({"x": cause(X), "y": effect(0.7 * (sign * X + NOISE))})
        assert learn_and_listen(frame)[0].edges.sign.item() == sign


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, X**2 + NOISE),
        (pd.qcut(X, 5), pd.qcut((X - 0.3) ** 2 + NOISE, 5)),
        (np.array(list("abc"))[np.digitize(X, [-0.5, 0.5])], X + NOISE),
    ],
    ids=["a curve", "graded curve", "nominal"],
)
def test_any_other_effect_has_none(x, y):
    assert lowcit.learn(pd.DataFrame({"x": x, "y": y})).edges.sign.item() == 0


def test_the_sign_is_that_given_the_other_parents():
    z = X + NOISE
    y = 2 * z - X + np.random.default_rng(1).normal(size=2000)
    result = lowcit.learn(pd.DataFrame({"x": X, "z": z, "y": y}), order=list("xzy"))
    assert np.corrcoef(X, y)[0, 1] > 0 and result.dag.edges["x", "y"]["sign"] == -1


@pytest.mark.parametrize("second", ["category", "measurement"])
def test_strength_is_not_bias(second):
    codes = np.random.default_rng(0).integers(30, size=(1000, 2)).astype(str)
    frame = ("s" + pd.DataFrame(codes, columns=list("ab"))).astype("category")
    frame = frame if second == "category" else frame.assign(b=X[:1000])
    result = lowcit.learn(frame, knowledge=lowcit.Knowledge(required=[("a", "b")]))
    assert result.edges.strength.item() < 0.02


@pytest.mark.parametrize("scale", [lambda x: x, np.exp], ids=["normal", "skewed"])
def test_strength_is_the_mutual_information(scale):
    result = lowcit.learn(scale(pd.DataFrame({"x": X, "y": X + NOISE})))
    assert result.edges.strength.item() == pytest.approx(np.log(2) / 2, abs=0.04)


def test_probabilities_grow_with_the_rows_and_an_open_direction_gets_a_half(make_table):
    few, many = (learn_and_listen(make_table(rows))[0].edges for rows in (40, 3000))
    assert few.edge_probability.min() < many.edge_probability.min()
    assert many.edge_probability.min() > 0.99 and many.direction_probability.min() > 0.7
    assert (lowcit.learn(make_table()[list("CDE")]).edges.direction_probability == 0.5).all()


def test_each_separating_set_is_accepted_by_the_named_test():
    frame = standard_network("hepar2").sample(3000, 1)
    test, place = CIT(frame.to_numpy(), "gsq"), frame.columns.get_loc
    sets = learn_and_listen(frame, test="gsq")[0].separating_sets()
    assert len(sets) > 2000
    assert all(test(*map(place, pair), list(map(place, sets[pair]))) > 0.01 for pair in sets)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.filterwarnings("ignore:.*cells are missing")
def test_each_separating_set_is_accepted_by_the_default_test(missing):
    frame = with_gaps(wide_table(800)[0], missing).assign(x14=lambda table: table.x14 > 0)
    result, test = lowcit.learn(frame), MixedTest(frame)
    sets, sepset = result.separating_sets(), result.to_causallearn().sepset
    assert len(sets) > 60
    assert all(test(*pair, sets[pair], significance_level=0.01) for pair in sets)
    assert sum(own is not None for own in sepset.flat) == 2 * len(sets)


def test_a_small_table_gets_one_graph_from_every_seed():
    rng, rows = np.random.default_rng(5), 10_000

    def event(logit):
        return (rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(int)

    group, background = rng.integers(2, size=rows), rng.integers(4, size=rows)
    support = event(0.9 * background - 1.6 + 0.6 * group)
    mark = np.digitize(0.25 * background + 0.6 * support + rng.normal(size=rows), [0, 0.7, 1.4])
    plan = event(0.4 * background + 2 * support + 0.55 * mark - 3.5 + 0.2 * group)
    table = np.column_stack([group, background, support, mark, plan])
    assert len({frozenset(lowcit.learn(table, random_state=s).cpdag.edges) for s in range(10)}) == 1


@pytest.mark.parametrize("options", [{}, {"score": None}, {"variant": "paper"}], ids=str)
def test_the_dag_carries_the_evidence_through_graphml(make_table, options):
    result, saved = lowcit.learn(make_table(), **options), io.BytesIO()
    nx.write_graphml(result.dag, saved)
    loaded = nx.to_pandas_edgelist(nx.read_graphml(io.BytesIO(saved.getvalue())))
    pd.testing.assert_frame_equal(loaded[result.edges.columns], result.edges, check_dtype=False)


@pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")
def test_a_result_pickles_whole_and_holds_no_rows():
    frame = with_gaps(mixed_table(20_000)).assign(id=range(20_000), n=2, copy=lambda t: t.A)
    result = lowcit.learn(frame, counts="n")
    saved = pickle.dumps(result)
    loaded = pickle.loads(saved)
    assert len(saved) < 100_000
    assert (repr(loaded), loaded.separating_sets()) == (repr(result), result.separating_sets())
    assert loaded.discretize(frame).equals(result.discretize(frame))


def awkward_table(rng):
    """A few rows of a few columns, of any kinds."""
    rows = int(rng.choice([2, 3, 4, 6, 10, 25, 60]))
    pool = mixed_table(rows, seed=rng.integers(99)).join(base_table(rows).add_prefix("n"))
    pool = pool.assign(copy=pool.C, total=pool.C + pool.D, same=1, zeros=pool.C.clip(2), text="a")
    frame = pool.sample(int(rng.integers(1, 9)), axis=1, random_state=rng)
    frame = with_gaps(frame, rng.choice([0, 0, 0.2, 0.7]), rng.integers(99))
    amounts = np.append(2, rng.integers(4, size=rows - 1))
    mask = pd.DataFrame({frame.columns[0]: rng.random(rows) < rng.choice([0.3, 1])})
    designs = [{}, {}, {"counts": "w"}, {"weights": "w"}, {"interventions": mask}]
    design = designs[rng.integers(len(designs))]
    return frame.assign(w=amounts), design | [{}, {}, {"score": None}, {"variant": "paper"}][
        rng.integers(4)
    ]


@pytest.mark.parametrize("seed", range(150))
@pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning", "error::RuntimeWarning")
def test_any_tiny_table_gives_a_usable_result(seed):
    frame, options = awkward_table(np.random.default_rng(seed))
    result = lowcit.learn(frame, **options)
    assert nx.is_directed_acyclic_graph(result.dag) and repr(result)
    assert all(result.explain(a, b) for a, b in itertools.combinations(result.dag, 2))
    assert not any(result.dag.has_edge(a, b) for a, b in result.separating_sets())
    assert result.to_pgmpy(frame).check_model()


@pytest.mark.parametrize("design", ["plain", "missing", "weights", "interventions"])
@pytest.mark.filterwarnings("ignore:.*cells are missing")
def test_a_mixed_result_ignores_column_order_row_order_and_threads(design):
    data, rng = wide_table(400, 20)[0], np.random.default_rng(0)
    data = data.assign(x3=data.x3 > 0, x7=pd.qcut(data.x7, 4).astype(str), x9=(5 * data.x9).round())
    data = with_gaps(data, 0.1 * (design == "missing")).assign(w=rng.uniform(1, 3, 400))
    mask = pd.DataFrame({"x2": rng.random(400) < 0.2})

    def learn(frame, n_jobs):
        options = {"weights": "w"} if design == "weights" else {}
        options |= {design: mask.loc[frame.index]} if design == "interventions" else {}
        edges = lowcit.learn(frame, n_jobs=n_jobs, **options).edges
        return edges.sort_values(["source", "target"], ignore_index=True)

    shuffled = data.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    pd.testing.assert_frame_equal(learn(data, 1), learn(shuffled, 3))


@pytest.mark.parametrize("threshold", [0, 1, -1.5])
def test_a_step_is_no_stronger_than_its_column_can_be_and_has_a_sign(threshold):
    x = np.random.default_rng(0).normal(size=2000)
    share = (x > threshold).mean()
    entropy = -share * np.log(share) - (1 - share) * np.log(1 - share)
    edge = lowcit.learn(pd.DataFrame({"x": x, "high": x > threshold})).edges.iloc[0]
    assert edge.strength == pytest.approx(entropy)
    assert edge.sign == 1
