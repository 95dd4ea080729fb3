import itertools

import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination
from scipy import optimize, stats

from lowcit.networks import inference
from lowcit.networks.gaussian import GaussianFit
from lowcit.networks.inference import Inference
from lowcit.networks.structure import Structure
from tests.cases import BASE_ARROWS, base_table, gaussian_table, with_gaps


def random_network(rng, nodes=7):
    states = rng.integers(2, 4, nodes).tolist()
    families = [[*np.flatnonzero(rng.random(v) < 0.5).tolist(), v] for v in range(nodes)]
    tables = [rng.dirichlet(np.ones(states[f[-1]]), [states[p] for p in f[:-1]]) for f in families]
    return families, states, tables


def inference_of(families, states, codes, is_set, **options):
    model = Structure(states, (family[:-1] for family in families))
    return Inference(
        model, model.order, dict(enumerate(codes.T)), dict(enumerate(is_set.T)), **options
    )


def e_steps(inference, tables, mass):
    """The expected counts of one pass after another, with the tables held fixed."""
    found, tables = [], dict(enumerate(tables))
    for _ in inference.em(tables, mass, lambda counts, _: found.append(counts) or tables):
        yield found[-1]


def by_enumeration(families, states, tables, codes, is_set, mass):
    scores, counts = [], [np.zeros(table.shape) for table in tables]
    for cells, forced, weight in zip(codes, is_set, mass, strict=True):
        ways = [
            range(size) if cell < 0 else [cell] for cell, size in zip(cells, states, strict=True)
        ]
        rows = np.array(list(itertools.product(*ways)))
        chances = np.ones(len(rows))
        informed = set(np.flatnonzero(cells >= 0))
        for node in reversed(range(len(states))):
            if forced[node]:
                chances /= len(ways[node])
            else:
                chances *= tables[node][tuple(rows[:, families[node]].T)]
                informed |= set(families[node]) if node in informed else set()
        scores.append(np.log(chances.sum()))
        for node in informed - set(np.flatnonzero(forced)):
            place = tuple(rows[:, families[node]].T)
            np.add.at(counts[node], place, weight * chances / chances.sum())
    return scores, counts


@pytest.mark.parametrize("seed", range(8))
def test_the_e_step_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    families, states, tables = random_network(rng)
    codes = np.where(rng.random((40, 7)) < 0.6, -1, rng.integers(states, size=(40, 7)))
    rows = codes.astype(np.int32), rng.random((40, 7)) < 0.1
    mass = rng.random(40)
    inference = inference_of(families, states, *rows)
    scores, counts = (
        inference.log_likelihoods(tables),
        next(e_steps(inference, tables, mass)).values(),
    )
    true_scores, true_counts = by_enumeration(families, states, tables, *rows, mass)
    assert scores == pytest.approx(true_scores)
    assert all(map(np.allclose, counts, true_counts))


def test_rows_too_entangled_to_sum_out_are_sampled_without_bias(monkeypatch):
    monkeypatch.setattr(inference, "_MAX_WORK_FOR_A_ROW", 150)
    families, states, tables = random_network(np.random.default_rng(1))
    codes = np.tile(np.int32([-1, -1, -1, -1, -1, 0, 1]), (1000, 1))
    is_set = np.zeros(codes.shape, bool)
    sampler = inference_of(families, states, codes, is_set)
    runs = list(itertools.islice(e_steps(sampler, tables, np.full(1000, 1e-3)), 40))
    assert np.isnan(sampler.log_likelihoods(tables)).all()
    exact = by_enumeration(families, states, tables, codes[:1], is_set[:1], [1])[1]
    for node, table in enumerate(exact):
        assert np.mean([run[node] for run in runs[10:]], 0) == pytest.approx(table, abs=0.01)


def test_a_missing_parent_of_a_thousand_children_does_not_underflow():
    families = [[0], *([0, child] for child in range(1, 1001))]
    tables = [np.array([0.5, 0.5]), *[np.array([[0.1, 0.9], [0.2, 0.8]])] * 1000]
    codes = np.int32([[-1] + [0] * 1000])
    scores = inference_of(families, [2] * 1001, codes, codes > 5).log_likelihoods(tables)
    assert scores[0] == pytest.approx(np.log(0.5) + 1000 * np.log(0.2))


@pytest.mark.parametrize("prior", ["auto", None])
def test_cells_missing_at_random_do_not_bias_the_tables(fitted, prior):
    full = base_table(20_000)
    skipped = (full.D == 2) & (np.random.default_rng(1).random(len(full)) < 0.8)
    frame = full.assign(C=full.C.mask(skipped), A=full.A.mask(skipped))
    network = VariableElimination(fitted(frame, BASE_ARROWS, prior=prior))
    for label in "ACD":
        shares = full[label].value_counts(normalize=True).sort_index().to_numpy()
        assert network.query([label], show_progress=False).values == pytest.approx(shares, abs=0.01)
    assert (frame.C == 2).sum() / frame.C.count() < 0.15 < (full.C == 2).mean()


def test_the_gaussian_density_equals_scipys():
    rng = np.random.default_rng(0)
    lines = [np.array([0.3]), np.array([0.8, -1]), np.array([0.5, -0.7, 2])]
    noise = np.array([1, 0.5, 2])
    fit = GaussianFit(Structure([0] * 3, [[], [0], [0, 1]]), np.zeros(3), np.ones(3), lines, noise)
    table = np.where(rng.random((60, 3)) < 0.4, np.nan, rng.normal(size=(60, 3)))
    is_set = rng.random((60, 3)) < 0.2
    scores = fit.e_step(table, is_set, np.ones(60)).scores
    for cells, forced, score in zip(table, is_set, scores, strict=True):
        slopes = np.array([[0, 0, 0], [0.8, 0, 0], [0.5, -0.7, 0]]) * ~forced[:, None]
        total, seen = np.linalg.inv(np.eye(3) - slopes), ~np.isnan(cells)
        mean, root = total @ ([0.3, -1, 2] * ~forced), total * np.where(forced, 1, noise)
        true = -stats.norm.logpdf(cells[seen & forced]).sum()
        if seen.any():
            true += stats.multivariate_normal(mean[seen], root[seen] @ root[seen].T).logpdf(
                cells[seen]
            )
        assert score == pytest.approx(true)


def test_gaussian_em_reaches_the_maximum_of_the_likelihood(fitted):
    full = gaussian_table(3000)
    x, y = full.C.mask(full.D > 0.5), full.D
    seen = x.notna()

    def loss(point):
        mean, spread, intercept, slope, noise = point
        both = stats.norm.logpdf(x[seen], mean, spread).sum()
        both += stats.norm.logpdf(y[seen], intercept + slope * x[seen], noise).sum()
        alone = stats.norm.logpdf(
            y[~seen], intercept + slope * mean, np.hypot(slope * spread, noise)
        )
        return -both - alone.sum()

    best = optimize.minimize(loss, [0, 1.7, 0, 1, 1], method="L-BFGS-B").x
    first, second = fitted(pd.DataFrame({"x": x, "y": y}), ["xy"]).cpds
    assert [*first.beta, first.std, *second.beta, second.std] == pytest.approx(best, abs=0.003)
    assert x.mean() < -0.8 and abs(first.beta[0]) < 0.1


def test_a_total_beside_its_parts_stays_exact_with_missing_cells(fitted):
    frame = gaussian_table(500)[["A", "B"]].assign(T=lambda table: table.A + 2 * table.B + 5)
    total = fitted(with_gaps(frame, 0.3), ["AT", "BT"]).get_cpds("T")
    assert total.beta == pytest.approx([5, 1, 2], abs=1e-4)
    assert total.std < 1e-4


@pytest.mark.parametrize("full", [base_table(400), gaussian_table(400)], ids=["tables", "lines"])
def test_columns_never_seen_together_and_the_order_of_rows_do_no_harm(fitted, full):
    frame = with_gaps(full, 0.2)
    frame = frame.assign(A=frame.A.mask(frame.index < 200), B=frame.B.mask(frame.index >= 200))
    one, other = (
        fitted(rows, BASE_ARROWS).get_cpds("C") for rows in (frame, frame.iloc[::-1, ::-1])
    )
    name = "values" if hasattr(one, "values") else "beta"
    assert getattr(one, name) == pytest.approx(getattr(other, name))


def test_a_few_complete_rows_do_not_make_a_line_exact(fitted):
    network = fitted(with_gaps(gaussian_table(30), 0.6), BASE_ARROWS)
    assert min(cpd.std for cpd in network.cpds) > 0.3
