"""Linear models with hidden nodes, against exact ranks, closed forms and SciPy."""

import itertools
import pickle

import flint
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import lowcit
from lowcit import latent
from lowcit.latent import LinearModel
from lowcit.latent.linear.measurements import read_measurements
from lowcit.latent.linear.moments import moments_of
from lowcit.latent.linear.parameters import dimension
from lowcit.latent.linear.ratings import uncut
from lowcit.latent.linear.treks import Treks

TWO = LinearModel.factors({"F": list("abcd"), "G": list("efgh")})
ONE = LinearModel.factors({"F": list("abcdefgh")})


def two_factors(seed=0, rows=1000, noise="normal"):
    rng = np.random.default_rng(seed)
    f, g, *errors = getattr(rng, noise)(size=(10, rows))
    g = 0.6 * f + 0.8 * g
    return pd.DataFrame(
        {
            name: (f if name < "e" else g) + error
            for name, error in zip("abcdefgh", errors, strict=True)
        }
    )


def with_gaps(data):
    """Missing at random, but not completely: the gaps are in the rows where `a` is high."""
    blank = (np.random.default_rng(1).random(data.shape) < 0.4) & (data[["a"]].to_numpy() > 0)
    blank[:, 0] = False
    return data.mask(blank)


def random_model(seed, observed=5, hidden=2):
    rng = np.random.default_rng(seed)
    order = rng.permutation(observed + hidden).tolist()
    graph = nx.empty_graph(order, nx.DiGraph)
    graph.add_edges_from(pair for pair in itertools.combinations(order, 2) if rng.random() < 0.3)
    pairs = [pair for pair in itertools.combinations(order, 2) if rng.random() < 0.08]
    return LinearModel(graph, hidden=range(observed, observed + hidden), correlated=pairs)


def rational_covariance(model, seed=0):
    rng = np.random.default_rng(seed)
    nodes = len(model.nodes)
    system = flint.fmpq_mat(nodes, nodes)
    errors = flint.fmpq_mat(nodes, nodes)
    for node in range(nodes):
        system[node, node] = 1
        errors[node, node] = int(rng.integers(1, 10**9))
    for tail, head in model.numbered(model.arrows):
        system[head, tail] = flint.fmpq(int(rng.integers(1, 10**9)), 10**9)
    for first, second in model.numbered(model.correlated):
        errors[first, second] = errors[second, first] = int(rng.integers(1, 10**9))
    return system.inv() * errors * system.inv().transpose()


def exact_rank(covariance, left, right):
    return flint.fmpq_mat([[covariance[row, column] for column in right] for row in left]).rank()


@pytest.mark.parametrize("seed", range(12))
def test_a_trek_separator_has_the_size_of_the_exact_rank(seed):
    model = random_model(seed)
    covariance = rational_covariance(model)
    treks = Treks(model)
    sides = [side for size in (1, 2, 3, 4) for side in itertools.combinations(range(5), size)]
    for left, right in itertools.product(sides, repeat=2):
        assert len(treks.separator(left, right)) == exact_rank(covariance, left, right)


def test_the_constraints_of_a_wide_model_vanish_and_touch_every_column():
    groups = {f"F{at}": [f"x{at}{item}" for item in range(4)] for at in range(6)}
    model = LinearModel.factors(groups).extended(arrows=[("x00", "y"), ("y", "z")])
    covariance = rational_covariance(model)
    found = latent.constraints(model, max_constraints=300)
    assert len(found) == 300
    assert {column for one in found for column in one.variables} == set(model.observed)
    for one in found:
        left, right = (
            [model.position[column] for column in side] for side in (one.left, one.right)
        )
        assert exact_rank(covariance, left, right) == len(left) - 1


def test_spearmans_tetrads_and_a_partial_correlation():
    tetrads = latent.constraints(LinearModel.factors({"F": list("abcd")}))
    assert [one.kind for one in tetrads] == ["tetrad"] * 3
    assert str(tetrads[0]) == "(a, b) and (c, d) are related only through F"
    assert str(tetrads[0].polynomials()[0]) == "-s_0_3*s_1_2 + s_0_2*s_1_3"
    (chain,) = latent.constraints(LinearModel([("a", "b"), ("b", "c")]))
    assert str(chain) == "a is uncorrelated with c given b"


@pytest.mark.parametrize(
    ("columns", "factors", "expected"), [(2, 1, 3), (5, 2, 14), (6, 3, 21), (7, 3, 25)]
)
def test_unrestricted_factors_have_ledermanns_dimension(columns, factors, expected):
    hidden = [f"F{at}" for at in range(factors)]
    assert (
        dimension(LinearModel(list(itertools.product(hidden, range(columns))), hidden=hidden))
        == expected
    )


def test_without_hidden_nodes_the_fit_is_least_squares():
    data = two_factors() * np.logspace(-4, 5, 8) + 1e3
    line = stats.linregress(data.a, data.h)
    (row,) = latent.fit(LinearModel([("a", "h")]), data).coefficients.itertuples()
    assert row.estimate == pytest.approx(line.slope, rel=1e-4)
    assert row.standard_error == pytest.approx(line.stderr * np.sqrt(998 / 1000), rel=1e-4)
    assert row.standardised == pytest.approx(line.rvalue, rel=1e-4)


def test_survey_weights_give_the_sandwich():
    data = two_factors().assign(w=lambda table: np.exp(table.b / 2))
    terms = np.column_stack([np.ones(1000), data.a])
    bread = np.linalg.inv(terms.T * data.w.to_numpy() @ terms)
    line = bread @ terms.T @ (data.w * data.b)
    scores = terms * (data.w * (data.b - terms @ line)).to_numpy()[:, None]
    (row,) = latent.fit(LinearModel([("a", "b")]), data, weights="w").coefficients.itertuples()
    assert row.estimate == pytest.approx(line[1], rel=1e-4)
    assert row.standard_error == pytest.approx(
        np.sqrt((bread @ scores.T @ scores @ bread)[1, 1]), rel=1e-3
    )


def test_counts_are_repeated_rows():
    data = with_gaps(two_factors(rows=150)).assign(n=np.arange(150) % 3)
    counted = latent.fit(TWO, data, counts="n")
    repeated = latent.fit(TWO, data.loc[data.index.repeat(data.n)])
    assert counted.chi_square == pytest.approx(repeated.chi_square, abs=1e-3)
    pd.testing.assert_frame_equal(counted.coefficients, repeated.coefficients, rtol=1e-3)


def test_with_gaps_the_likelihood_is_that_of_the_known_cells_and_pgmpy_gets_it():
    data = with_gaps(two_factors(rows=120))
    fitted = latent.fit(TWO.extended(correlated=[("a", "e"), ("e", "b")]), data)
    network = fitted.to_pgmpy()
    mean, covariance = network.to_joint_gaussian()
    order = list(nx.topological_sort(network))
    total = 0
    for _, row in data.iterrows():
        known = [order.index(column) for column in row.dropna().index]
        total += stats.multivariate_normal(mean[known], covariance[np.ix_(known, known)]).logpdf(
            row.dropna()
        )
    assert fitted.log_likelihood == pytest.approx(total, abs=1e-2)
    assert network.latents == {"F", "G", "error of a", "error of b"}

    # These two are of the last row.
    slopes = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known, order.index("G")])
    assert fitted.scores(data).G.iloc[-1] == pytest.approx(
        slopes @ (row.dropna() - mean[known]), abs=1e-4
    )


def test_a_fit_that_is_not_clean_says_so():
    with pytest.warns(UserWarning, match="not identified: it has 1 parameter too many"):
        pair = latent.fit(LinearModel.factors({"F": ["a", "b"]}), two_factors())
    assert pair.coefficients.standard_error.isna().all()
    assert pair.degrees_of_freedom == 0
    correlation = [[1, 0.8, 0.7], [0.8, 1, 0.4], [0.7, 0.4, 1]]
    data = np.random.default_rng(0).multivariate_normal(np.zeros(3), correlation, 500)
    model = LinearModel.factors({"F": [0, 1, 2]})
    with pytest.warns(UserWarning, match="variance of 0 went to zero"):
        heywood = latent.fit(model, data)
    assert "Warning: The error variance of 0" in str(heywood)
    assert latent.check(model, data).rejected


def test_select_ranks_and_a_fit_pickles_and_draws():
    ranking = latent.select({"one": ONE, "two": TWO}, two_factors())
    assert ranking.index.tolist() == ["two", "one"]
    assert ranking.degrees_of_freedom.tolist() == [19, 20]
    fitted = pickle.loads(pickle.dumps(ranking.fit["two"]))
    assert fitted.children == {"F": set("abcd"), "G": set("efgh")}
    assert set("FGabcdefgh") <= {text.get_text() for text in fitted.plot().texts}


def as_ratings(data):
    shifts = np.resize([-1.5, 1.5], 8)
    return (data + shifts).apply(np.digitize, bins=[-1.5, -0.5, 0.5, 1.5])


@pytest.mark.parametrize(
    "spoil", [lambda data: data, with_gaps, as_ratings], ids=["skewed", "gaps", "ratings"]
)
def test_the_check_keeps_its_level_and_has_power(spoil):
    noise = "normal" if spoil is as_ratings else "exponential"
    tables = [spoil(two_factors(seed, 2000, noise) - (noise != "normal")) for seed in range(15)]
    assert sum(latent.check(TWO, table, max_constraints=20).rejected for table in tables) <= 2
    assert latent.check(ONE, tables[0], max_constraints=20).rejected


def test_a_tetrachoric_correlation_and_its_error_are_those_of_the_likelihood():
    cells = np.array([[400, 100], [200, 300]])
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": cells.ravel()})

    def tetrachoric(shares):
        cuts = stats.norm.ppf([shares[0].sum(), shares[:, 0].sum()])
        below = lambda r: stats.multivariate_normal(cov=[[1, r], [r, 1]]).cdf(cuts)  # noqa: E731
        return optimize.brentq(lambda r: below(r) - shares[0, 0], 0, 0.9)

    rows = read_measurements(table, ["x", "y"], counts="n")
    moments = uncut(rows, moments_of(rows), [0, 1])
    shares = cells / 1000
    assert moments.covariance[0, 1] == pytest.approx(tetrachoric(shares), abs=1e-5)
    moved = [tetrachoric(0.999 * shares + 0.001 * cell.reshape(2, 2)) for cell in np.eye(4)]
    influence = (np.array(moved) - tetrachoric(shares)) / 0.001
    variance = moments.squares @ moments.influence[:, 0, 1] ** 2
    assert variance == pytest.approx(shares.ravel() @ influence**2 / 1000, rel=0.02)


def test_the_report_says_what_to_change():
    data = two_factors()
    wrong = LinearModel.factors({"F": list("abc"), "G": list("defgh")})
    assert latent.check(wrong, data).advice[0].startswith("'d' also measures 'F'")
    shared = np.random.default_rng(9).normal(size=1000)
    report = latent.check(TWO, data.assign(b=data.b + shared, g=data.g + shared))
    assert "add ('b', 'g') to correlated" in str(report)
    assert len(report.advice) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.assign(a=1), "'a' is constant"),
        (lambda data: data.assign(h=data.a - data.b), "'h' is a linear function of 'a', 'b'"),
        (lambda data: data.assign(a=np.resize(list("xyz"), 1000)), "needs numbers, but column 'a'"),
        (lambda data: data.assign(a=data.a[:500], b=data.b[500:]), "never known together"),
        (lambda data: data.head(8), "more cases than columns"),
        (lambda data: data.drop(columns="c"), "no column 'c'"),
    ],
)
def test_bad_data_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        latent.fit(TWO, change(two_factors()))


def test_a_bad_model_is_named():
    with pytest.raises(ValueError, match="needs a list of columns"):
        LinearModel.factors({"F": "abc"})
    with pytest.raises(ValueError, match="correlated names 'z'"):
        LinearModel([("a", "b")], correlated=[("a", "z")])
    with pytest.raises(ValueError, match="pairs of different nodes"):
        LinearModel([("a", "b")], correlated=("a", "b"))


@pytest.mark.filterwarnings("ignore:.*of the cells are missing")
def test_factors_are_found_whatever_the_order_of_rows_and_columns():
    data = with_gaps(two_factors())
    found = latent.find_factors(data)
    assert sorted(map(sorted, found.children.values())) == [list("abcd"), list("efgh")]
    assert "The evidence is very strong" in str(found)
    assert latent.find_factors(data.iloc[::-1, ::-1]).model == found.model


def test_a_recorded_cause_is_not_hidden():
    rng = np.random.default_rng(0)
    hub = rng.normal(size=(1000, 1))
    found = latent.find_factors(np.hstack([hub, hub + rng.normal(size=(1000, 6))]))
    assert not found.children
    assert {frozenset(arrow) for arrow in found.model.arrows} == {
        frozenset([0, leaf]) for leaf in range(1, 7)
    }
    assert "No hidden cause" in str(found)


def test_knowledge_holds_and_categories_are_left_out():
    data = two_factors()
    rng = np.random.default_rng(5)
    treated = rng.integers(2, size=1000)
    data[list("abcd")] += treated[:, None]
    data = data.assign(treated=np.array(["no", "yes"])[treated], site=rng.choice(list("xyz"), 1000))
    with pytest.warns(UserWarning, match="'site' are left out"):
        found = latent.find_factors(data, knowledge=lowcit.Knowledge(exogenous="treated"))
    (first,) = (node for node, children in found.children.items() if children == set("abcd"))
    assert ("treated", first) in found.model.arrows
    banned = lowcit.Knowledge(forbidden=[("treated", "a")], required=[("e", "f")])
    graph = latent.find_factors(data.drop(columns="site"), knowledge=banned).model.graph
    assert graph.has_edge("e", "f")
    assert not any(
        graph.has_edge("treated", parent) for parent in graph.pred["a"] if parent[0] == "H"
    )


def test_suggest_points_here_for_ratings():
    ratings = two_factors(rows=200)[list("abcd")].apply(np.digitize, bins=[-1.5, -0.5, 0.5, 1.5])
    with pytest.warns(UserWarning, match="find_factors"):
        latent.suggest(ratings, kinds=dict.fromkeys(ratings, "ordinal"))


@pytest.mark.parametrize("tiers", [["abcd", "efgh"], ["efgh", "abcd"]])
def test_the_tiers_direct_an_arrow_between_hidden_nodes(tiers):
    found = latent.find_factors(two_factors(), knowledge=lowcit.Knowledge(tiers=map(list, tiers)))
    name_of = {"".join(sorted(children)): node for node, children in found.children.items()}
    assert (name_of[tiers[0]], name_of[tiers[1]]) in found.model.arrows
