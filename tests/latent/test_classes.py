"""A latent class analysis: posteriors, errors, profiles, residuals, weights and the summary."""

import io
import itertools
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lowcit import LowcitWarning, latent
from lowcit.latent import LatentModel
from tests.latent import naive


def items(rows=1000, columns=5, seed=0, flip=0.2):
    rng = np.random.default_rng(seed)
    hidden = rng.random(rows) < 0.35
    cells = hidden[:, None] ^ (rng.random((rows, columns)) < flip)
    return pd.DataFrame(cells.astype(int)).add_prefix("q")


def blanked(data, share=0.15):
    return data.mask(np.random.default_rng(0).random(data.shape) < share)


def fit(data, classes=2, **options):
    features = data.drop(columns=["w", "n"], errors="ignore").nunique()
    return latent.fit(LatentModel.naive_bayes(classes, features), data, restarts=8, **options)


def full_table(fitted):
    """The fitted distribution of all the nodes, the hidden ones included."""
    model = fitted.model
    tables = {
        node: fitted.table(node).to_numpy().reshape([len(fitted.states[n]) for n in family])
        for node, family in naive.families(model).items()
    }
    return naive.joint(LatentModel(model.graph, model.cardinalities), tables)


def given(table, model, row):
    for node, state in row.dropna().items():
        shape = [-1 if axis == node else 1 for axis in model.nodes]
        table = table * (np.arange(model.cardinalities[node]) == state).reshape(shape)
    return table / table.sum()


def margin(table, model, *nodes):
    return np.einsum(table, range(table.ndim), [model.nodes.index(node) for node in nodes])


def random_fits(count):
    rng = np.random.default_rng(2)
    for _ in range(count):
        model = naive.random_model(rng)
        law = naive.joint(model, naive.random_tables(model, rng, concentration=4))
        rows = blanked(naive.as_rows(naive.draw(model, law, 120, rng))).dropna(how="all")
        yield latent.fit(model, rows, restarts=2, max_iter=30), rows


def test_class_probabilities_and_profiles_are_those_of_brute_force_on_random_dags():
    profiles = 0
    for fitted, rows in random_fits(10):
        model, table = fitted.model, full_table(fitted)
        rows = rows.reindex([*rows.index[::10], -1])
        for hidden in model.hidden:
            expected = [margin(given(table, model, r), model, hidden) for _, r in rows.iterrows()]
            found = fitted.predict_proba(rows, hidden=hidden)
            assert found.to_numpy() == pytest.approx(np.array(expected), abs=1e-9)
            for item in set(model.graph.succ[hidden]).intersection(model.observed):
                both, profiles = margin(table, model, item, hidden), profiles + 1
                found = fitted.profile(hidden).loc[item].to_numpy()
                assert found == pytest.approx(both / both.sum(axis=0))
    assert profiles > 10


def test_residuals_are_those_of_brute_force_on_random_dags_with_missing_cells():
    for fitted, rows in random_fits(4):
        model, table = fitted.model, full_table(fitted)
        completed = sum(given(table, model, row) for _, row in rows.iterrows())
        residuals = fitted.bivariate_residuals().set_index(["first", "second"])
        for pair in itertools.combinations(model.observed, 2):
            seen, expected = margin(completed, model, *pair), margin(table, model, *pair)
            for axis in (0, 1) * 50:
                expected = (
                    expected * seen.sum(axis, keepdims=True) / expected.sum(axis, keepdims=True)
                )
            pearson = ((seen - expected) ** 2 / expected).sum()
            assert residuals.chi_squared[pair] == pytest.approx(pearson, abs=1e-4)


def test_with_one_class_a_residual_is_pearsons_statistic():
    data = items(columns=2)
    pair = fit(data, 1).bivariate_residuals().iloc[0]
    test = stats.chi2_contingency(pd.crosstab(data.q0, data.q1), correction=False)
    assert (pair.chi_squared, pair.df) == (pytest.approx(test.statistic), 1)


def test_a_dependent_pair_has_the_largest_residual_and_an_unseen_pair_has_none():
    data = items(2000, 8).astype(float)
    data.loc[:599, "q6"] = data.q2
    data.loc[::2, "q0"] = data.loc[1::2, "q1"] = np.nan
    residuals = fit(data).bivariate_residuals()
    assert list(residuals.iloc[0][:2]) == ["q2", "q6"]
    assert residuals.p_value[0] < 1e-4
    assert list(residuals[residuals.residual.isna()].iloc[0][:2]) == ["q0", "q1"]


def test_class_probabilities_and_entropy_agree_with_stepmix():
    stepmix = pytest.importorskip("stepmix")
    data = blanked(items(400))
    fitted = fit(data)
    options = {"abs_tol": 1e-13, "random_state": 0, "progress_bar": 0}
    theirs = stepmix.StepMix(2, measurement="binary_nan", **options).fit(data)
    shares = theirs.predict_proba(data)[:, np.argsort(-theirs.weights_)]
    assert fitted.predict_proba(data).to_numpy() == pytest.approx(shares, abs=1e-4)
    assert fitted.entropy() == pytest.approx(theirs.relative_entropy(data), abs=1e-4)


def test_new_rows_are_read_in_the_states_of_the_fit():
    data = items().assign(age=pd.cut(np.arange(1000) % 40 + 1, [0, 5, 10, 100]))
    fitted = fit(data)
    new = data.iloc[[7, 3]].set_axis(["x", "x"])
    expected = fitted.predict_proba(data).iloc[[7, 3]].set_axis(["x", "x"])
    as_text = pd.read_csv(io.StringIO(new.to_csv()), index_col=0, dtype=str)
    for rows in (new, new.iloc[:, ::-1].assign(other=0.5), new.astype({"q0": float}), as_text):
        pd.testing.assert_frame_equal(fitted.predict_proba(rows), expected)
    blank = pd.DataFrame(np.nan, [0], data.columns)
    assert fitted.predict_proba(blank).to_numpy() == pytest.approx(fitted.table("H").to_numpy())
    assert fitted.predict_proba(data[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match="'q1' holds 7"):
        fitted.predict_proba(new.assign(q1=7))
    with pytest.raises(ValueError, match="no column 'q1'"):
        fitted.predict_proba(new.drop(columns="q1"))


def test_one_of_several_hidden_nodes_must_be_named():
    data = items(columns=6).set_axis(list("ABCXYZ"), axis=1)
    fitted = latent.fit(naive.spelled("HA HB HC GX GY GZ", hidden="GH"), data)
    for hidden in (None, "A"):
        with pytest.raises(ValueError, match="hidden must name one of 'G', 'H'"):
            fitted.predict_proba(data, hidden=hidden)
    with pytest.raises(ValueError, match="no hidden node"):
        latent.fit(naive.spelled("AB", hidden=""), data).entropy()


def test_classes_are_numbered_from_the_largest_down():
    shares = [fit(items(), random_state=seed).class_shares().to_numpy() for seed in range(6)]
    assert np.array(shares) == pytest.approx(np.tile(sorted(shares[0])[::-1], (6, 1)), abs=1e-4)


def test_with_nothing_hidden_errors_are_binomial_and_weighted_ones_are_linearised():
    data = items().assign(w=np.random.default_rng(0).lognormal(size=1000))
    model = LatentModel([("q0", "q1")], {"q0": 2, "q1": 2})
    part = data[data.q0 == 1]
    plain = np.sqrt(part.q1.var(ddof=0) / len(part))
    assert latent.fit(model, data).standard_errors("q1").iloc[1, 0] == pytest.approx(plain)
    deviations = part.w * (part.q1 - np.average(part.q1, weights=part.w))
    weighted = latent.fit(model, data, weights="w").standard_errors("q1").iloc[1, 0]
    assert weighted == pytest.approx(np.linalg.norm(deviations) / part.w.sum())


@pytest.mark.parametrize("weights", [None, "w"])
def test_standard_errors_agree_with_a_bootstrap(weights):
    data = blanked(items(1500, 4)).assign(w=lambda rows: np.where(rows.q0 == rows.q1, 4, 1))
    fitted = fit(data, weights=weights)
    draws = [
        fit(data.sample(frac=1, replace=True, random_state=seed), weights=weights)
        for seed in range(120)
    ]
    for node in ("H", "q0", "q3"):
        spread = np.std([draw.table(node) for draw in draws], axis=0)
        assert fitted.standard_errors(node).to_numpy() == pytest.approx(spread, rel=0.2)
    assert fitted.standard_errors("q0").axes[0].equals(fitted.table("q0").axes[0])


def test_errors_hold_for_a_model_that_is_not_true():
    data = items(1500)
    data.loc[:899, "q1"] = data.q0
    draws = [fit(data.sample(frac=1, replace=True, random_state=seed)) for seed in range(100)]
    spread = np.std([draw.table("q0") for draw in draws], axis=0)
    assert fit(data).standard_errors("q0").to_numpy() == pytest.approx(spread, rel=0.2)


def rival_groups(rng, rows=1000):
    """Three nearly equal groups, each marked by two items. Two classes can merge any two."""
    groups = rng.choice(3, rows, p=[0.35, 0.33, 0.32])
    chances = 0.2 + 0.6 * np.eye(3).repeat(2, axis=1)
    return pd.DataFrame((rng.random((rows, 6)) < chances[groups]).astype(int)).add_prefix("q")


@pytest.mark.filterwarnings("ignore:Probabilities of")
def test_intervals_cover_the_truth_where_maxima_compete():
    rng, covered = np.random.default_rng(0), []
    truth = fit(rival_groups(rng, 200_000)).profile().to_numpy()
    for _ in range(30):
        fitted = fit(rival_groups(rng))
        profile = fitted.profile().to_numpy()
        errors = np.vstack([fitted.standard_errors(item).T for item in fitted.model.observed])
        misses = min(profile - truth, profile - truth[:, ::-1], key=np.linalg.norm)
        covered.append(np.abs(misses) <= 1.96 * errors)
    assert np.mean(covered) > 0.9  # the sandwich alone covers 0.6


def test_errors_are_widened_only_while_the_rows_cannot_choose_between_maxima():
    rng = np.random.default_rng(0)
    few, many = (fit(rival_groups(rng, rows)) for rows in (1000, 200_000))
    assert "widened" in str(few) and "widened" not in str(many)
    assert many.standard_errors("q0").to_numpy().max() < 0.005


def test_renumbering_the_classes_of_linked_hidden_nodes_is_no_rival():
    model = naive.spelled("GH GA GB GC HD HE HF", hidden="GH")
    rng = np.random.default_rng(0)
    first = rng.random(3000) < 0.5
    causes = np.column_stack([first, first ^ (rng.random(3000) < 0.3)]).repeat(3, axis=1)
    data = pd.DataFrame(causes ^ (rng.random(causes.shape) < 0.15), columns=list("ABCDEF"))
    fitted = latent.fit(model, data, restarts=8)
    assert max(fitted.standard_errors(node).max(axis=None) for node in model.nodes) < 0.025


def test_a_probability_on_the_boundary_has_no_error():
    data = items(flip=0.1)
    fitted = fit(data.assign(q0=data.q0 * (data.iloc[:, 1:].sum(axis=1) > 2)))
    with pytest.warns(LowcitWarning, match="2 on the boundary"):
        errors = fitted.standard_errors("q0")
    assert errors.isna().to_numpy().tolist() == [[True, True], [False, False]]
    assert fitted.standard_errors("q1").notna().all(axis=None)
    assert "0.000 (bound)" in str(fitted)


@pytest.mark.parametrize(("classes", "columns"), [(2, 2), (3, 4), (4, 3)])
def test_a_model_that_is_not_identifiable_has_no_errors(classes, columns):
    fitted = fit(items(columns=columns), classes)
    with pytest.warns(LowcitWarning, match=f"{classes} not identifiable"):
        assert fitted.standard_errors("H").isna().all(axis=None)
    assert "not identifiable" in str(fitted)


def test_what_these_data_leave_open_has_no_error_but_the_rest_has():
    data = items(2000).set_axis(list("ABCDE"), axis=1)
    data["E"] *= data.D  # the parents of H never take the states (0, 1)
    fitted = latent.fit(naive.spelled("DH EH HA HB HC"), data)
    with pytest.warns(LowcitWarning, match="2 not identifiable"):
        errors = fitted.standard_errors("H")
    assert errors[0].isna().tolist() == [False, True, False, False]

    # Three items identify two classes, unless no row has more than two of them.
    pairs = items(3000, 3).mask(np.arange(3000)[:, None] % 3 == np.arange(3))
    with pytest.warns(LowcitWarning, match="not identifiable"):
        assert fit(pairs).standard_errors("H").isna().all(axis=None)


def test_weights_count_as_repeats_and_their_scale_means_nothing():
    data = blanked(items()).assign(w=np.arange(1000) % 4)
    fitted = fit(data, weights="w")
    repeated = fit(data, counts="w")
    assert fitted.profile().to_numpy() == pytest.approx(repeated.profile().to_numpy(), abs=1e-4)
    assert fitted.sample_size == 750
    assert fitted.effective_sample_size == pytest.approx(1500**2 / (250 * 14))
    counted = data.value_counts(dropna=False).reset_index(name="n")
    for other in (
        fit(data.assign(w=data.w * 1e-200), weights="w"),
        fit(data.assign(w=data.w * 150.5)[::-1], weights="w"),
        fit(counted, weights="w", counts="n"),
    ):
        assert other.bic == pytest.approx(fitted.bic)
        errors = other.standard_errors("q0").to_numpy()
        assert errors == pytest.approx(fitted.standard_errors("q0").to_numpy(), rel=1e-3)
    assert fit(data.assign(w=7.5), weights="w").bic == fit(data).bic
    models = [LatentModel.naive_bayes(k, data.filter(like="q").nunique()) for k in (1, 2, 3)]
    ranking = latent.select(models, data.assign(w=data.w * 1e6), weights="w")
    assert (ranking.index[0], ranking.bic.iloc[0]) == (1, pytest.approx(fitted.bic))


@pytest.mark.parametrize(
    ("cells", "name", "message"),
    [
        (-1, "w", "'w' must be numbers"),
        (np.nan, "w", "'w' must be numbers"),
        (np.inf, "w", "'w' must be numbers"),
        ("1,5", "w", "'w' must be numbers"),
        (0, "w", "not all zero"),
        (1, "v", "lacks the column 'v'"),
        (1, "q0", "variable of the model"),
    ],
)
def test_bad_weights_are_refused_by_name(cells, name, message):
    with pytest.raises(ValueError, match=message):
        fit(items().assign(w=cells), weights=name)


def test_the_summary_has_the_figures_that_polca_prints():
    data, features = naive.survey("values")
    text = str(latent.fit(LatentModel.naive_bayes(2, features), data, counts="count"))
    for figure in ("0.721  0.279", "-504.4677", "AIC: 1026.935", "BIC: 1057.313", "G^2: 2.720"):
        assert figure in text


def test_the_summary_holds_pearsons_statistic_of_the_whole_table():
    data = items(40)
    fitted = fit(data)
    expected = 40 * full_table(fitted).sum(axis=0).ravel()
    seen = np.bincount(data.to_numpy() @ 2 ** np.arange(5)[::-1], minlength=32)
    assert f"X^2: {((seen - expected) ** 2 / expected).sum():.6g}" in str(fitted)


def test_any_fit_prints():
    for fitted, _ in random_fits(5):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert f"{fitted.log_likelihood:.4f}" in str(fitted)


def test_the_plot_shows_the_profile_and_its_labels_are_literal():
    data = items(columns=3).assign(rating=np.arange(1000) % 3).rename(columns={"q0": r"$\bad{$"})
    fitted = latent.fit(LatentModel.naive_bayes(2, data.nunique(), hidden="$^$"), data)
    ax = fitted.plot_profile()
    ax.figure.canvas.draw()
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == [r"$\bad{$ = 1", "q1 = 1", "q2 = 1", *(f"rating = {k}" for k in range(3))]
    drawn = ax.lines[1].get_xdata()
    assert drawn[~np.isnan(drawn)] == pytest.approx(fitted.profile()[1].iloc[[1, 3, 5, 6, 7, 8]])
    own = plt.subplots()[1]
    assert fitted.plot_profile(ax=own) is own


def test_a_fit_keeps_every_case_of_a_doubled_file():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(4, size=(300, 12)))
    model = latent.LatentModel.naive_bayes(1, data.nunique())
    once, twice = (latent.fit(model, rows) for rows in (data, pd.concat([data, data])))
    assert twice.sample_size == 600
    assert twice.log_likelihood == pytest.approx(2 * once.log_likelihood)
