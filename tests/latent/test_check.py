import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lowcit import LowcitWarning, latent
from lowcit.latent import LatentModel
from lowcit.latent.checks.multiplicity import adjust
from tests.latent import naive
from tests.latent.naive import classes, instrument, paper, spelled, verma


def sample(model, rows, seed=0, concentration=2.0):
    rng = np.random.default_rng(seed)
    table = naive.joint(model, naive.random_tables(model, rng, concentration))
    return naive.draw(model, table, rows, rng)


def check(model, data, **options):
    return latent.check(model, data, counts="count", **options)


def verdicts(report):
    return dict(zip(report.table.kind, report.table.verdict, strict=True))


def with_arrow(model, *arrow):
    return LatentModel([*model.graph.edges, arrow], model.cardinalities, model.hidden)


@pytest.mark.parametrize(
    ("model", "arrow", "kind"),
    [
        (verma(H=4), "AD", "verma"),
        (paper("5.3", 2, 3, 3, 2), (3, 1), "rank"),
        (paper("5.2", 3, 3, 2, 2), (2, 1), "rank"),
        (paper("5.1", 2, 2, 2, 2), (3, 1), "independence"),
    ],
)
def test_an_extra_arrow_breaks_the_constraint(model, arrow, kind):
    report = check(model, sample(with_arrow(model, *arrow), 20_000))
    assert verdicts(report) == {kind: "rejected", "bootstrap": "rejected"}


def test_the_instrumental_inequality_agrees_with_fishers_test():
    table = np.array([[[120, 20], [30, 30]], [[20, 115], [35, 30]]])
    report = check(instrument(H=4), naive.as_counts(instrument(), table.transpose(1, 2, 0)))
    exact = stats.fisher_exact([[120, 80], [85, 115]], alternative="greater").pvalue
    assert verdicts(report) == {"inequality": "rejected", "bootstrap": "rejected"}
    assert report.table.p_value[0] == pytest.approx(4 * exact)
    assert report.table.statistic[0] == pytest.approx(235 / 200)


@pytest.mark.parametrize(("share", "rejected"), [(1 / 3, False), (0.48, True)])
def test_a_violation_that_needs_three_arms(share, rejected):
    model, rng = instrument(Z=3, Y=3, H=9), np.random.default_rng(0)
    table = np.stack([np.eye(3) * share, np.full((3, 3), (1 - share) / 3)]) / 3
    reports = [check(model, naive.draw(model, table, 900, rng), bootstrap=False) for _ in range(20)]
    assert {report.rejected for report in reports} == {rejected}


def test_erratum_8_needs_the_bootstrap():
    model = classes(2, 2, 2, 2)
    data = pd.DataFrame(np.eye(3, dtype=int)).assign(count=50)
    assert verdicts(check(model, data)) == {"bootstrap": "rejected"}
    assert check(model, data, alpha=0.001).rejected
    assert check(model, data, bootstrap=False).verdict == "untestable"
    assert check(model, sample(model, 5000)).verdict == "not rejected"


@pytest.mark.parametrize(
    ("model", "rows", "concentration"),
    [
        (verma(H=4), 1000, 1),
        (paper("5.3", 2, 3, 3, 2), 1000, 1),
        (instrument(H=4), 300, 0.5),
        (classes(2, 2, 2, 2), 300, 1),
        (classes(2, 6, 6), 150, 0.5),
        (spelled("AB BC CD DE", hidden="", B=4, C=4, D=4), 200, 0.2),
    ],
)
def test_true_models_are_seldom_rejected(model, rows, concentration):
    reports = [check(model, sample(model, rows, seed, concentration)) for seed in range(40)]
    assert sum(report.rejected for report in reports) <= 5
    assert sum(report.verdict == "untestable" for report in reports) <= 5


@pytest.mark.parametrize("model", [verma(H=4), paper("5.3", 2, 3, 3, 2), classes(2, 4, 4)])
def test_p_values_are_uniform_in_large_samples(model):
    rng = np.random.default_rng(0)
    table = naive.joint(model, naive.random_tables(model, rng, 2))
    rows = [
        check(model, naive.draw(model, table, 10**7, rng), bootstrap=False).table
        for _ in range(150)
    ]
    assert stats.kstest([row.p_value[0] for row in rows], "uniform").pvalue > 0.01
    assert {row.df[0] for row in rows} == {latent.dimensions(model).codimension}


def test_independence_is_pearsons_test():
    table = np.array([[30, 15, 20], [20, 25, 12]])
    row = check(classes(1, 2, 3), naive.as_counts(classes(1, 2, 3), table)).table.iloc[0]
    assert row.statistic == pytest.approx(stats.chi2_contingency(table).statistic * 121 / 122)
    assert (row.df, row.rows) == (2, 122)


def test_one_case_where_two_rare_states_meet_is_not_overwhelming():
    data = naive.as_counts(classes(1, 2, 2), np.array([[994, 2], [2, 1]]))
    assert check(classes(1, 2, 2), data).table.p_value[0] > 1e-3


def test_published_tables():
    data, features = naive.survey("values")
    report = check(LatentModel.naive_bayes(2, features), data)
    assert list(report.table.statistic) == pytest.approx([0.8508, 2.5237, 2.4980, 2.720], rel=0.02)
    assert report.verdict == "not rejected"
    data, features = naive.survey("carcinoma")
    assert check(LatentModel.naive_bayes(2, features), data).rejected
    assert not check(LatentModel.naive_bayes(3, features), data).rejected


@pytest.mark.parametrize(
    "model", [classes(5, 2, 2), classes(4, 2, 2, 2), spelled("AB BC AC", hidden=""), classes(2, 3)]
)
def test_a_model_that_allows_every_table_is_untestable(model):
    report = check(model, sample(model, 500))
    assert (report.verdict, report.rejected) == ("untestable", False)
    assert math.isnan(report.p_value)
    with pytest.warns(LowcitWarning, match="untestable"):
        assert report


def test_data_that_could_not_have_shown_a_misfit_leave_it_untestable():
    constant = pd.DataFrame({0: [0, 1, 2], 1: 0, "count": 50})
    assert check(classes(2, 3, 3), constant).verdict == "untestable"
    never_together = pd.DataFrame({0: [0, 1, None, None], 1: [None, None, 0, 1], "count": 50})
    assert check(classes(1, 2, 2), never_together).verdict == "untestable"


def test_each_test_uses_the_rows_complete_for_it():
    model = spelled("AB CB BD", hidden="")
    rows = naive.as_rows(sample(model, 1000)).sample(frac=1, random_state=0)
    rows["D"] = rows["D"].where(np.arange(1000) >= 200)
    report = latent.check(model, rows)
    assert set(report.table.rows) == {800, 1000}
    assert "5.0% of the cells are missing" in str(report)


def test_many_features_are_tested_by_their_constraints_alone():
    rng = np.random.default_rng(0)
    rows = rng.random((3000, 24)) < np.where(rng.random((3000, 1)) < 0.5, 0.3, 0.7)
    model = classes(2, *[2] * 24)
    assert verdicts(latent.check(model, rows)) == {
        "rank": "not rejected",
        "bootstrap": "untestable",
    }
    rows[:1000, 17] = rows[:1000, 5]
    assert latent.check(model, rows).rejected
    with pytest.raises(ValueError, match="too large for bootstrap=True"):
        latent.check(model, rows, bootstrap=True)


def test_one_alpha_covers_all_the_tests():
    assert adjust(np.array([0.01, np.nan, 0.04, np.nan])) == pytest.approx(
        [0.02, np.nan, 0.04, np.nan], nan_ok=True
    )
    assert adjust(np.array([0.04, 0.045])) == pytest.approx([0.045, 0.045])
    assert adjust(np.array([0.01, 0.9, 0.5])) == pytest.approx([0.04, 0.9, 0.5])


def test_reports_do_not_depend_on_order_or_hash_seed():
    code = """
import sys
import pandas as pd
from lowcit import latent
data = pd.read_csv(sys.stdin).sample(frac=1, random_state=int(sys.argv[1]))
model = latent.LatentModel(
    [tuple(arrow) for arrow in "AB BC CD AC HB HD".split()], dict.fromkeys("ABCDH", 2), "H"
)
data = data.sample(frac=1, axis=1, random_state=int(sys.argv[1]))
print(latent.check(model, data).table.to_csv(), latent.fit(model, data).log_likelihood)
"""
    root = Path(__file__).parents[2]
    rows = naive.as_rows(sample(verma(), 500)).to_csv(index=False).encode()
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code, seed],
            input=rows,
            cwd=root,
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("name", "value"), [("alpha", 1), ("bootstrap", "yes"), ("max_constraints", 0)]
)
def test_bad_options_are_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        check(verma(), sample(verma(), 100), **{name: value})
