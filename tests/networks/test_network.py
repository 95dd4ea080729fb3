"""`Result.fit`: predictions and likelihoods on raw rows, against exact references."""

import pickle
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination
from scipy import integrate, stats
from scipy.special import expit, rel_entr

import lowcit
from lowcit.data import read_dataset
from lowcit.networks import Schema, fit_network, inference
from lowcit.support.warnings import silenced
from tests.cases import BASE_ARROWS, base_table, gaussian_table, with_gaps

ROWS = 3000
X, Z, NOISE = np.random.default_rng(0).normal(size=(3, 2 * ROWS))
CHANCE = np.random.default_rng(1).random(2 * ROWS)
SHOP = np.random.default_rng(2).integers(300, size=2 * ROWS)


def fit(frame, arrows, *, counts=None, weights=None, **options):
    dag = nx.empty_graph(frame.columns.drop([counts, weights], errors="ignore"), nx.DiGraph)
    dag.add_edges_from(map(tuple, arrows))
    with silenced():
        schema = Schema.of(read_dataset(frame, counts=counts, weights=weights))
    return fit_network(dag, schema, frame, **options)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def flats():
    """t -> x -> y <- t, and y -> s."""
    south = CHANCE < 0.4
    x = X + south
    y = 2 * x + 3 * south + NOISE
    sold = np.random.default_rng(3).random(2 * ROWS) < expit(1 - y / 2)
    return pd.DataFrame({"t": np.where(south, "south", "north"), "x": x, "y": y, "s": sold})


@pytest.fixture(scope="module")
def rents():
    return fit(flats(), ["tx", "xy", "ty", "ys"])


def test_states_are_predicted_and_scored_as_pgmpy_would():
    frame = base_table()
    result, rows = lowcit.learn(frame), with_gaps(frame[:30], 0.4).set_axis(range(60, 0, -2))
    network, exact = result.fit(frame), VariableElimination(result.to_pgmpy(frame))
    chances, scores = network.predict_proba(rows, "C"), network.score_samples(rows)
    for at, row in rows.iterrows():
        known = row.dropna().astype(int).to_dict()
        others = {label: state for label, state in known.items() if label != "C"}
        assert chances.loc[at].to_numpy() == pytest.approx(exact.query(["C"], others).values)
        chance = exact.query(list(known)).get_value(**known) if known else 1
        assert scores[at] == pytest.approx(np.log(chance))
    assert network.predict(rows, "C").equals(chances.idxmax(axis=1).rename("C"))
    assert network.to_pgmpy().cpds == exact.model.cpds


def test_rows_too_entangled_to_sum_out_are_sampled(monkeypatch):
    network, rows = fit(base_table(), BASE_ARROWS), base_table(20)[["A", "E"]]
    chances, scores = network.predict_proba(rows, "C"), network.score_samples(rows)
    monkeypatch.setattr(inference, "_MAX_WORK_FOR_A_ROW", 4)
    assert 0 < abs(network.predict_proba(rows, "C") - chances).max(axis=None) < 0.04
    assert 0 < abs(network.score_samples(rows) - scores).max() < 0.05


def test_lines_with_normal_noise_are_answered_exactly():
    frame = gaussian_table()
    network, rows = fit(frame, BASE_ARROWS), frame[:20][["A", "E"]]
    exported = network.to_pgmpy()
    assert network.predict(rows, "C").to_numpy() == pytest.approx(
        exported.predict(rows).C, abs=1e-5
    )
    assert network.score_samples(frame).sum() == pytest.approx(exported.log_likelihood(frame))


def test_a_mixed_network_gives_the_true_posteriors(rents):
    rows = flats()[:8]
    mean, spread = np.array([0, 5]), 5**0.5
    y = np.linspace(-15, 20, 2000)
    sold = np.where(rows.s.to_numpy()[:, None], expit(1 - y / 2), expit(y / 2 - 1))
    joint = (sold[:, None] * stats.norm.pdf(y, mean[:, None], spread)) * [[0.6], [0.4]]
    totals = joint.sum(axis=(1, 2))
    assert rents.predict(rows[["s"]], "y").to_numpy() == pytest.approx(
        joint.sum(axis=1) @ y / totals, abs=0.2
    )
    south = rents.predict_proba(rows[["s"]], "t").south.to_numpy()
    assert south == pytest.approx(joint[:, 1].sum(axis=1) / totals, abs=0.03)
    scores = rents.score_samples(rows[["s"]]).to_numpy()
    assert scores == pytest.approx(np.log(totals * (y[1] - y[0])), abs=0.05)
    shift = (rows.t == "south").to_numpy()
    right = (shift + 2 * (rows.y - 3 * shift)) / 5
    assert rents.predict(rows, "x").to_numpy() == pytest.approx(right, abs=0.05)


def test_a_missing_measurement_is_integrated_out(rents):
    row, grid = flats()[:1], np.linspace(-7.5, 7.5, 1600)
    densities = np.exp(rents.score_samples(row.loc[[0] * len(grid)].assign(x=grid)).to_numpy())
    total = integrate.trapezoid(densities, grid)
    assert rents.score_samples(row.drop(columns="x"))[0] == pytest.approx(np.log(total), abs=1e-3)
    mean = integrate.trapezoid(densities * grid, grid) / total
    assert rents.predict(row, "x")[0] == pytest.approx(mean, abs=1e-3)


def test_an_answer_does_not_depend_on_the_other_rows(rents):
    rows = with_gaps(flats()[:50], 0.5)
    guesses = pickle.loads(pickle.dumps(rents)).predict(rows, "y")
    assert rents.predict(rows[::-7], "y").equals(guesses[::-7])
    assert rents.predict(rows[:0], "y").empty and rents.score_samples(rows[:0]).empty


def test_an_unseen_state_counts_as_missing(rents):
    rows = pd.DataFrame({"t": ["west"], "x": [1.0]})
    with pytest.warns(lowcit.LowcitWarning, match=r"made missing in 't' \('west'\)"):
        assert rents.predict(rows, "y").equals(rents.predict(rows[["x"]], "y"))
    assert rents.predict(rows, "t")[0] in ("north", "south")


def test_bad_questions_are_refused(rents):
    with pytest.raises(ValueError, match="no column 'rent'"):
        rents.predict(flats(), "rent")
    with pytest.raises(ValueError, match="'y' is a measurement"):
        rents.predict_proba(flats(), "y")
    with pytest.raises(ValueError, match="none of the network's columns"):
        rents.predict(flats().add_prefix("the "), "y")


def test_a_mixed_network_is_exported_over_bins(rents):
    exported = rents.to_pgmpy()
    shares = (
        exported.discretize(flats())
        .groupby("y", observed=False)
        .s.agg(lambda s: s.astype(bool).mean())
    )
    assert exported.check_model()
    assert exported.get_cpds("s").values[1] == pytest.approx(shares.to_numpy(), abs=0.05)


@pytest.mark.parametrize(
    ("z", "mean", "error"),
    [
        (Z, 2 * X - Z, 0.05),
        (Z, np.sin(2 * X) + abs(Z), 0.12),
        (Z, 2 * (X > 0.4) + Z, 0.08),
        (Z, X * Z, 0.06),
        (np.where(Z > 0, "a", "b"), np.where(Z > 0, X, -X), 0.06),
        (np.char.add("k", SHOP.astype(str)), X + 0.3 * Z[SHOP], 0.24),
    ],
    ids=["lines", "curves", "step", "product", "moderated", "shops"],
)
def test_each_mechanism_is_followed(z, mean, error):
    frame = pd.DataFrame({"x": X, "z": z, "y": mean + NOISE})
    guesses = fit(frame[:ROWS], ["xy", "zy"]).predict(frame[ROWS:], "y")
    assert rms(guesses - mean[ROWS:]) < error
    frame["y"] = np.where(expit(mean) > CHANCE, "yes", "no")
    chances = fit(frame[:ROWS], ["xy", "zy"]).predict_proba(frame[ROWS:], "y").yes
    assert rms(chances - expit(mean[ROWS:])) < 0.06


@pytest.mark.parametrize(("missing", "divergence"), [(0, 0.004), (0.15, 0.008)])
def test_a_child_of_ten_parents_is_fitted_well(missing, divergence):
    rng = np.random.default_rng(0)
    factors = pd.DataFrame(rng.integers(2, size=(2 * ROWS, 10)))
    risk = expit((factors - 0.5) @ rng.uniform(0.5, 1.5, 10))
    train = with_gaps(factors.assign(y=(risk > CHANCE).astype(int))[:ROWS], missing)
    chances = fit(train, [(factor, "y") for factor in factors]).predict_proba(factors, "y")[1]
    assert (rel_entr(risk, chances) + rel_entr(1 - risk, 1 - chances)).mean() < divergence


def test_a_skewed_column_with_a_pile_of_zeros_has_its_mean_and_its_density():
    visits = np.where(expit(X) > CHANCE, np.exp(X / 2 + NOISE / 2), 0)
    frame = pd.DataFrame({"x": X, "y": visits})
    network, rows = fit(frame, ["xy"]), pd.DataFrame({"x": [-1.0, 0, 1]})
    right = expit(rows.x) * np.exp(rows.x / 2 + 1 / 8)
    assert network.predict(rows, "y").to_numpy() == pytest.approx(right, rel=0.07)
    gains = network.score_samples(frame) - network.score_samples(frame[["x"]])
    density = expit(X) * stats.lognorm.pdf(visits, 0.5, scale=np.exp(X / 2))
    assert rms(gains - np.log(np.where(visits > 0, density, expit(-X)))) < 0.06


def test_a_parent_that_sets_the_spread_is_inferred():
    frame = pd.DataFrame({"t": CHANCE < 0.5, "y": NOISE * np.where(CHANCE < 0.5, 3, 1)})
    y = np.array([0, 1.5, 3])
    right = expit(stats.norm.logpdf(y, scale=3) - stats.norm.logpdf(y))
    chances = fit(frame, ["ty"]).predict_proba(pd.DataFrame({"y": y}), "t")[True]
    assert chances.to_numpy() == pytest.approx(right, abs=0.04)


def test_cells_missing_at_random_do_not_bias_a_mixed_network():
    full = flats()
    frame = full.assign(x=full.x.mask((full.y > 2) & (Z < 0.5)))
    network, north = fit(frame, ["tx", "xy", "ty", "ys"]), pd.DataFrame({"t": ["north", "south"]})
    assert frame.groupby("t").x.mean().north < -0.1
    assert network.predict(north, "x").to_numpy() == pytest.approx([0, 1], abs=0.06)
    shuffled = fit(frame.iloc[::-1, ::-1], ["tx", "xy", "ty", "ys"])
    assert shuffled.predict(north, "x").to_numpy() == pytest.approx(network.predict(north, "x"))


def test_counts_weights_and_set_cells_reach_a_mixed_network(rents):
    full, arrows, row = flats(), ["tx", "xy", "ty", "ys"], pd.DataFrame({"t": ["south"]})
    chance = np.where(full.y > 4, 0.25, 1)
    kept = full.assign(w=1 / chance)[stats.norm.cdf(Z) < chance]
    for design in ({"counts": "w"}, {"weights": "w"}):
        assert fit(kept, arrows, **design).predict(row, "y")[0] == pytest.approx(5, abs=0.2)
    mask = pd.DataFrame({"y": Z > 0})
    trial = full.assign(y=full.y.mask(mask.y, 20 + Z))
    assert fit(trial, arrows, interventions=mask).predict(row, "y")[0] == pytest.approx(5, abs=0.2)


def test_times_are_predicted_as_times():
    wait = pd.to_timedelta(100 + 10 * X + NOISE, unit="D")
    frame = pd.DataFrame({"x": X, "wait": wait, "day": pd.Timestamp("2020-01-01") + wait})
    network = fit(frame, [("x", "wait"), ("x", "day")])
    for label in ("wait", "day"):
        errors = network.predict(frame[["x"]], label) - frame[label]
        assert rms(errors / pd.Timedelta(days=1)) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("rows", [3, 12, 40])
@pytest.mark.parametrize("missing", [0, 0.5])
def test_a_few_rows_give_finite_answers(rows, missing):
    full = flats()[:200].assign(total=lambda table: table.x + table.y)
    with silenced():
        result = lowcit.learn(full)
    train = pd.concat([full[:1], with_gaps(full[1:rows], missing)])
    network, new = result.fit(train), with_gaps(full[150:], 0.3).assign(x=lambda t: 100 * t.x)
    assert np.isfinite(network.score_samples(new)).all()
    assert np.isfinite(network.predict(new, "y")).all()
    assert network.predict_proba(new, "t").sum(axis=1).to_numpy() == pytest.approx(1)


def test_new_rows_are_read_as_the_learned_ones_were():
    meant = flats()[:500].assign(y=lambda table: (1000 * table.y).round())
    written = meant.assign(y=meant.y.map("{:,.0f} kg".format), x=meant.x.mask(Z[:500] > 1.5, -999))
    meant["x"] = meant.x.mask(Z[:500] > 1.5)
    with silenced():
        networks = [lowcit.learn(table).fit(table) for table in (written, meant)]
    for row in (0, meant.x.isna().idxmax()):
        answers = [
            n.predict_proba(t.loc[[row]], "t")
            for n, t in zip(networks, (written, meant), strict=True)
        ]
        assert answers[0].equals(answers[1])


def test_a_family_too_large_for_a_table_keeps_its_parents():
    factors = pd.DataFrame(np.random.default_rng(0).integers(2, size=(2 * ROWS, 30)))
    risk = expit((factors - 0.5).sum(axis=1) / 2)
    network = fit(factors.assign(y=risk > CHANCE), [(factor, "y") for factor in factors])
    assert network.dag.in_degree("y") == 30
    assert rms(network.predict_proba(factors, "y")[True] - risk) < 0.04


@pytest.mark.parametrize("shops", [1, 6])
def test_a_series_is_predicted_from_its_past(shops):
    frame = pd.DataFrame({"week": np.arange(1200) // shops, "shop": np.arange(1200) % shops})
    frame["ads"] = X[:1200]
    mean = 2 * frame.ads.shift(2 * shops).fillna(0)
    frame["sales"] = mean + NOISE[:1200]
    frame, options = (frame, {"groups": "shop"}) if shops > 1 else (frame.drop(columns="shop"), {})
    result = lowcit.learn(frame[:900], time="week", **options)
    network, rows = result.fit(frame[:900]), frame[900:].sample(frac=1, random_state=0)
    later = frame.index[900 + 2 * shops :]
    assert list(network.dag.edges) == [("ads[t-2]", "sales")] and len(network.dag) == 3
    assert rms((network.predict(rows, "sales") - mean)[later]) < 0.15
    right = stats.norm.logpdf([X[later], NOISE[later]]).sum(axis=0)
    assert rms(network.score_samples(rows)[later] - right) < 0.2
    assert network.predict(pd.DataFrame({"ads[t-2]": [1.0]}), "sales")[0] == pytest.approx(
        2, abs=0.2
    )
    binned = result.discretize(rows).sort_index()
    assert binned["ads[t-2]"].equals(binned.ads.shift(2 * shops).rename("ads[t-2]"))
    with warnings.catch_warnings(action="ignore"):  # pgmpy cannot hold the shops' levels.
        assert result.to_pgmpy(frame).get_cpds("sales").beta[1] == pytest.approx(2, abs=0.1)
    with pytest.raises(ValueError, match="lacks the columns 'week'"):
        result.fit(frame.drop(columns="week"))
