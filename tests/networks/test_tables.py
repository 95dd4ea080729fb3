"""Smoothing, weights and interventions."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr, softmax

import lowcit
from lowcit.data import read_dataset
from lowcit.networks import Schema, discrete
from lowcit.networks.fitting import fit_for_pgmpy
from lowcit.networks.smoothing import Smoother
from lowcit.networks.terms import ColumnKind
from lowcit.support.warnings import silenced
from tests.cases import BASE_ARROWS, base_table, gaussian_table, with_gaps

BOTH_KINDS = pytest.mark.parametrize(
    "table", [base_table, gaussian_table], ids=["discrete", "continuous"]
)


def numbers(network, nodes="ABCDE"):
    cpds = map(network.get_cpds, nodes)
    return np.concatenate(
        [c.values.ravel() if hasattr(c, "values") else [*c.beta, c.std] for c in cpds]
    )


def losses(true, rows_each):
    """The divergence from the truth of our table, and of the best of the usual priors."""
    counts = np.random.default_rng(0).multinomial(rows_each, true).astype(float)
    usual = [(counts + a) / (counts + a).sum(-1, keepdims=True) for a in (0.01, 0.1, 0.5, 1, 4)]
    ours, *others = (
        rel_entr(true, table).sum(-1).mean()
        for table in (
            Smoother(counts, counts, [ColumnKind(size, False) for size in counts.shape]).table(
                counts
            ),
            *usual,
        )
    )
    return ours, min(others)


def test_sparse_strata_follow_an_additive_model():
    a, b, c, d = np.random.default_rng(1).normal(size=(4, 4, 3))
    true = softmax(a[:, None, None, None] + b[:, None, None] + c[:, None] + d, axis=-1)
    ours, usual = losses(true, 3)
    assert ours < usual / 3


def test_a_pure_interaction_is_not_smoothed_away():
    parity = np.indices((2, 2, 2, 2)).sum(0) % 2
    ours, usual = losses(np.where(np.eye(2)[parity], 0.95, 0.05), 20)
    assert ours < usual + 0.01


def test_new_rows_are_possible_and_a_rule_stays_nearly_certain(fitted):
    frame = base_table(300).assign(F=lambda table: table.C + table.E)
    network = fitted(frame, [*BASE_ARROWS, "CF", "EF"])
    assert numbers(network, "ABCDEF").min() > 1e-7
    assert numbers(fitted(frame, ["CF", "EF"], prior=None), "F").min() == 0
    assert network.get_cpds("F").get_value(F=2, C=1, E=1) > 0.98


def test_many_rows_give_their_frequencies(fitted):
    frame = base_table(50_000)
    smoothed, plain = (numbers(fitted(frame, BASE_ARROWS, prior=p)) for p in ("auto", None))
    assert smoothed == pytest.approx(plain, abs=0.002)


def test_a_table_too_large_loses_its_weakest_parent(fitted, monkeypatch):
    monkeypatch.setattr(discrete, "MAX_TABLE_CELLS", 10)
    monkeypatch.setattr(discrete, "_SMALL_TABLE_CELLS", 10)
    with pytest.warns(lowcit.LowcitWarning, match="leaves out.*: 'A' -> 'D'. "):
        network = fitted(base_table(), ["AD", "CD"])
    assert network.check_model() and list(network.edges) == [("C", "D")]


@BOTH_KINDS
@pytest.mark.parametrize("missing", [0, 0.2])
def test_counts_equal_repeated_rows(fitted, table, missing):
    frame = with_gaps(table(300), missing).assign(n=np.arange(300) % 4)
    expanded = frame.loc[frame.index.repeat(frame.n)].assign(n=1)
    network = fitted(frame, BASE_ARROWS, counts="n")
    assert "n" not in network
    assert numbers(network) == pytest.approx(numbers(fitted(expanded, BASE_ARROWS, counts="n")))


@BOTH_KINDS
def test_weights_undo_oversampling_whatever_their_scale(fitted, table):
    people = table(40_000)
    chance = np.where((people.D > 0) == (people.E > 0), 0.2, 1)
    frame = people.assign(w=1 / chance)[np.random.default_rng(1).random(len(people)) < chance]
    true, weighted = numbers(fitted(people, ["DE"]), "DE"), fitted(frame, ["DE"], weights="w")
    assert numbers(weighted, "DE") == pytest.approx(true, abs=0.03)
    with silenced():  # the oversampling bends the line
        assert abs(numbers(fitted(frame.drop(columns="w"), ["DE"]), "DE") - true).max() > 0.1
    rescaled = fitted(frame.assign(w=1e6 * frame.w), ["DE"], weights="w")
    assert numbers(rescaled) == pytest.approx(numbers(weighted))


def test_weights_add_up_to_kishs_size():
    frame = pd.DataFrame({"x": [0, 1, 0, 1], "w": [10, 10, 10, 30]})
    assert Schema.of(read_dataset(frame, weights="w")).size == pytest.approx(60**2 / 1200)


@pytest.mark.parametrize("amounts", [[1, -1, 1], [1, None, 1], [0, 0, 0], ["1", "many", "2"]])
@pytest.mark.parametrize("name", ["counts", "weights"])
def test_bad_amounts_are_refused(fitted, name, amounts):
    with pytest.raises(ValueError, match=f"{name} in 'w'"):
        fitted(base_table(3).assign(w=amounts), [], **{name: "w"})


def experiment(table):
    """In every other row D is set at random, and E follows it."""
    frame, donor = table(20_000), table(20_000, seed=1)
    mask = pd.DataFrame({"D": frame.index % 2 == 0})
    frame.loc[mask.D, ["D", "E"]] = donor
    return frame, mask


@BOTH_KINDS
def test_a_set_cell_counts_as_a_parent_only(fitted, table):
    frame, mask = experiment(table)
    network = fitted(frame, BASE_ARROWS, interventions=mask)
    assert numbers(network, "D") == pytest.approx(numbers(fitted(frame[~mask.D], ["CD"]), "D"))
    assert numbers(network, "E") == pytest.approx(numbers(fitted(frame, ["DE"]), "E"))
    with_missing = fitted(with_gaps(frame, 0.2), BASE_ARROWS, interventions=mask)
    assert numbers(with_missing, "DE") == pytest.approx(numbers(network, "DE"), abs=0.03)


def test_the_interventions_of_the_learning_serve_its_own_rows_only():
    (frame, mask), dag = experiment(base_table), nx.DiGraph(sorted(BASE_ARROWS))
    schema = Schema.of(read_dataset(frame, interventions=mask))
    schema = pickle.loads(pickle.dumps(schema))

    def table(rows, **options):
        return fit_for_pgmpy(dag, schema, rows, **options)[0].tables[3]

    assert table(frame) == pytest.approx(table(frame, interventions=mask))
    assert table(frame) == pytest.approx(table(frame[~mask.D], interventions=False))
    for other in (frame[:100], frame[::-1]):
        with pytest.raises(ValueError, match="Pass interventions="):
            table(other)
    with pytest.raises(ValueError, match="interventions has 5 rows"):
        table(frame, interventions=mask[:5])


@pytest.mark.parametrize(
    ("options", "message"), [({"prior": "BDeu"}, "prior must"), ({"binned": 5}, "binned must")]
)
def test_bad_options_are_refused(fitted, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fitted(base_table(50), [], **options)
