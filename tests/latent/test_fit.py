import io
import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

from lowcit import LowcitWarning, latent
from lowcit.latent import LatentModel
from tests.latent import naive
from tests.latent.naive import classes

PUBLISHED = {
    "values": {1: -543.6498, 2: -504.4677, 3: -503.3011},
    "carcinoma": {2: -317.2568, 3: -293.7050, 4: -289.2858},
    "gss82": {2: -2783.2680, 3: -2754.5454, 4: -2746.6208},
}
MODEL = LatentModel.naive_bayes(2, dict.fromkeys("ABCD", 2))


def answers(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    chance = np.where(rng.random((rows, 1)) < 0.4, 0.85, 0.15)
    return pd.DataFrame(np.where(rng.random((rows, 4)) < chance, "yes", "no"), columns=list("ABCD"))


def tables_of(fitted):
    return {
        node: fitted.table(node).to_numpy().reshape([len(fitted.states[n]) for n in family])
        for node, family in naive.families(fitted.model).items()
    }


def brute_log_likelihood(model, tables, rows):
    table = naive.joint(model, tables)
    cells = [tuple(slice(None) if np.isnan(c) else int(c) for c in row) for row in rows.to_numpy()]
    return sum(math.log(table[cell].sum()) for cell in cells)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_log_likelihoods(name):
    data, features = naive.survey(name)
    for count, published in PUBLISHED[name].items():
        fitted = latent.fit(LatentModel.naive_bayes(count, features), data, counts="count")
        assert fitted.log_likelihood == pytest.approx(published, abs=1e-3)
        assert fitted.converged


def test_three_classes_leave_two_degrees_of_freedom_on_the_values_data():
    data, features = naive.survey("values")
    fitted = latent.fit(LatentModel.naive_bayes(3, features), data, counts="count")
    assert (fitted.degrees_of_freedom, round(fitted.g_squared, 3)) == (2, 0.387)
    assert fitted.bic == pytest.approx(-503.3011 - 13 / 2 * math.log(216), abs=1e-3)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_on_random_dags_the_fit_is_a_maximum_of_the_brute_force_likelihood(missing):
    rng = np.random.default_rng(1)
    for _ in range(15):
        model = naive.random_model(rng, hidden=int(rng.integers(0, 4)))
        truth = naive.random_tables(model, rng, concentration=4)
        rows = naive.as_rows(naive.draw(model, naive.joint(model, truth), 200, rng))
        rows = rows.mask(rng.random(rows.shape) < missing).astype(float)
        fitted = latent.fit(model, rows, restarts=8)
        tables, best = tables_of(fitted), fitted.log_likelihood
        assert brute_log_likelihood(model, tables, rows) == pytest.approx(best, abs=1e-6)
        assert brute_log_likelihood(model, truth, rows) < best
        for node, table in tables.items():
            nudged = tables | {node: 0.99 * table + 0.01 * truth[node]}
            assert brute_log_likelihood(model, nudged, rows) < best + 1e-4


def test_two_thousand_features_do_not_underflow():
    rng = np.random.default_rng(0)
    rows = (rng.random((300, 2000)) < np.repeat([[0.4], [0.6]], 150, axis=0)).astype(int)
    fitted = latent.fit(classes(2, *[2] * 2000), rows, restarts=2)
    tables = fitted.estimate.tables
    by_class = np.log(tables[2000])[:, None] + sum(
        np.log(tables[f][:, rows[:, f]]) for f in range(2000)
    )
    assert fitted.log_likelihood == pytest.approx(logsumexp(by_class, axis=0).sum())
    assert fitted.table("H").to_numpy() == pytest.approx(0.5)


def test_data_as_people_save_it_gives_the_same_fit():
    clean = answers()
    before, expected = clean.copy(), latent.fit(MODEL, clean).log_likelihood
    padded = clean.copy()
    padded.iloc[::3] = " " + padded.iloc[::3]
    counted = clean.value_counts().reset_index(name="n")
    counted.loc[len(counted)] = ["maybe", "no", "no", "no", 0]
    for data, counts in [
        (clean.sample(frac=1, random_state=0)[list("DBCA")].assign(other=1.5, H="x"), None),
        (padded, None),
        (clean == "yes", None),
        ((clean == "yes") * 10.0 - 3, None),
        (clean.astype(pd.CategoricalDtype(["no", "unused", "yes"])), None),
        (pd.concat([clean, pd.DataFrame([["", None, pd.NA, np.nan]], columns=list("ABCD"))]), None),
        (counted, "n"),
        (pd.read_csv(io.StringIO(counted.to_csv()), dtype=str), "n"),
    ]:
        assert latent.fit(MODEL, data, counts=counts).log_likelihood == expected
    assert latent.fit(classes(2, 2, 2, 2, 2), clean.to_numpy()).log_likelihood == expected
    pd.testing.assert_frame_equal(clean, before)


@pytest.mark.parametrize(
    "declared",
    [["never", "sometimes", "often"], [3, 1, 2], pd.IntervalIndex.from_breaks([0, 5, 10, 100])],
)
def test_categories_keep_their_declared_order(declared):
    codes = np.random.default_rng(0).choice(3, 600, p=[0.2, 0.3, 0.5])
    data = answers().assign(E=pd.Categorical.from_codes(codes, declared))
    fitted = latent.fit(LatentModel.naive_bayes(1, data.nunique()), data)
    assert list(fitted.states["E"]) == list(declared)
    assert fitted.table("E").to_numpy()[0] == pytest.approx(np.bincount(codes) / 600)


def test_states_that_never_occur_count_in_the_dimension_only():
    roomy = latent.fit(MODEL.with_cardinalities({"A": 3}), answers())
    assert roomy.log_likelihood == latent.fit(MODEL, answers()).log_likelihood
    assert roomy.effective_dimension == 11


def test_a_forgotten_column_of_counts_is_pointed_out():
    with pytest.warns(LowcitWarning, match="counts='count'"):
        latent.fit(MODEL, answers().value_counts().reset_index())


def test_running_out_of_steps_is_reported():
    fitted = latent.fit(MODEL.with_cardinalities({"H": 3}), answers(), max_iter=3)
    assert not fitted.converged
    assert "did not converge" in str(fitted)


def test_the_hidden_node_with_a_state_to_spare_is_named():
    both = answers().join(answers(seed=1).set_axis(list("WXYZ"), axis=1))
    model = naive.spelled("HA HB HC HD GW GX GY GZ", hidden="GH", G=3)
    assert latent.fit(model, both).singular_nodes == ("G",)


def test_a_fit_with_a_state_to_spare_is_flagged():
    assert not latent.fit(MODEL, answers()).singular
    spare = latent.fit(MODEL.with_cardinalities({"H": 3}), answers())
    assert spare.singular_nodes == ("H",)
    assert "BIC is not valid" in str(spare)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (answers().drop(columns="C"), {}, "no column 'C'"),
        (answers().assign(B=list("xyz") * 200), {}, "'B' has 3 states .* gives it 2"),
        (answers().assign(B=np.linspace(0, 1, 600)), {}, "'B' holds continuous"),
        (answers().assign(B=None), {}, "Every cell of 'B'"),
        (answers().assign(B=np.inf), {}, "'B' holds an infinity"),
        (answers()[:0], {}, "no rows"),
        (answers()[:1], {}, "one row"),
        (answers(), {"counts": "n"}, "lacks the column 'n'"),
        (answers(), {"counts": "A"}, "variable of the model"),
        (answers().assign(n=-1), {"counts": "n"}, "'n' must be (whole )?numbers"),
        (answers().assign(n=0.5), {"counts": "n"}, "'n' must be (whole )?numbers"),
        (answers().assign(n=np.nan), {"counts": "n"}, "'n' must be (whole )?numbers"),
        (answers().assign(n=0), {"counts": "n"}, "not all zero"),
        (answers(), {"restarts": 0}, "restarts"),
        (answers(), {"tolerance": -1}, "tolerance"),
    ],
)
def test_bad_input_is_refused_by_name(data, options, message):
    with pytest.raises(ValueError, match=message):
        latent.fit(MODEL, data, **options)


def test_too_many_entangled_hidden_nodes_are_refused():
    arrows = [(hidden, (a, b)) for a in range(26) for b in range(a) for hidden in (a, b)]
    model = LatentModel(arrows, {node: 2 for arrow in arrows for node in arrow}, range(26))
    data = pd.DataFrame(
        [[0] * 325, [1] * 325], columns=pd.Index(model.observed, tupleize_cols=False)
    )
    with pytest.raises(ValueError, match="too large for exact inference"):
        latent.fit(model, data)
