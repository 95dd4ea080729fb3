"""What a schema remembers of the rows, and the design that it gives to further ones."""

import pickle

import numpy as np
import pandas as pd
import pytest

from lowcit.data import read_dataset
from lowcit.data.arrangement import INDEPENDENT
from lowcit.data.dependence import OF_TIME, UNIT, Dependence
from lowcit.data.lags import with_lags
from lowcit.networks import Schema
from tests.switches.rows import drifting, linked, noise, visits, wide_panel

pytestmark = pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")


def read(table, time=None, groups=None, **options):
    return read_dataset(table, dependence=Dependence(time, groups, allowed_for=True), **options)


def weekly(days=300):
    wave = 3 * np.sin(2 * np.pi * np.arange(days) / 7)
    table = linked(drifting(days, 3, 0.8) + wave[:, None])
    return table.assign(day=pd.date_range("2021-03-01", periods=days))


@pytest.mark.parametrize(
    ("table", "told"),
    [
        (weekly(), {"time": "day"}),
        (weekly().sample(frac=1, random_state=0), {}),
        (weekly().drop(columns="day"), {}),
        (visits(120, 5), {}),
        (visits(120, 5), {"groups": "patient"}),
        wide_panel(),
    ],
    ids=["named series", "found dates", "row order", "found unit", "named unit", "panel"],
)
def test_the_learned_table_gets_the_design_that_it_was_learned_with(table, told):
    dataset = read(table, **told)
    learned = dataset.design
    schema = pickle.loads(pickle.dumps(Schema.of(dataset)))
    design = schema.read(table).design.on(dataset.examples)
    assert learned.dependent
    np.testing.assert_equal(design.units, learned.units)
    np.testing.assert_equal(design.steps, learned.steps)
    if learned.is_series:  # In a found series, the terms of the rows before follow.
        np.testing.assert_equal(design.trends, learned.trends[: len(design.trends)])


@pytest.mark.parametrize("time", ["day", None])
def test_future_rows_continue_the_steps_and_the_seasons(time):
    table = weekly(330)
    schema = Schema.of(read(table[:300], time))
    assert schema.arrangement.time == "day"
    assert schema.arrangement.series_found == (time is None)
    assert schema.arrangement.trend.seasons[0].frequency == 1 / 7

    future = schema.read(table.loc[300:, ["day"]]).design
    assert future.steps.tolist() == list(range(300, 330))
    np.testing.assert_equal(future.trends, schema.read(table).design.trends[:, 300:])
    assert future.trends[2:4, 7:] == pytest.approx(future.trends[2:4, :-7], abs=1e-5)


def test_rows_before_the_learned_ones_have_their_lags():
    table = weekly()
    schema = Schema.of(with_lags(read(table[100:], "day"), [(1, 2)]))
    rows = schema.read(table)
    assert rows.steps[0] == -100
    np.testing.assert_equal(rows.frame["x0[t-2]"].to_numpy(), table.x0.shift(2).to_numpy())
    assert rows.design.past.rows(1).tolist() == list(range(-1, 299))


def test_rows_without_the_time_have_no_steps_and_shared_times_are_refused_when_asked():
    table = weekly()
    schema = Schema.of(read(table))
    assert not schema.read(table.drop(columns="day")).design.dependent
    twice = schema.read(pd.concat([table, table]))
    assert twice.cases.size == 600
    with pytest.raises(ValueError, match="two rows for one time"):
        _ = twice.design


def test_a_found_unit_its_constants_and_what_was_set_aside_are_remembered():
    table = visits(120, 5).assign(same=1)
    table["height"] = table.groupby("patient").x0.transform("mean")
    dataset = read(table)
    schema = Schema.of(dataset)
    assert (schema.arrangement.unit, schema.groups) == ("patient", None)
    assert schema.arrangement.constant == ("height",)
    assert schema.set_aside == {"patient": UNIT, "same": "constant"}
    assert dataset.labels[dataset.found_unit] == "patient"
    height, x0 = dataset.labels.index("height"), dataset.labels.index("x0")
    assert dataset.possible_arrows[height, x0] and not dataset.possible_arrows[x0, height]

    rows = schema.read(pd.DataFrame({"patient": ["p3", None, "new", "p3", None]}))
    assert rows.unit_names == ["new", "p3"]
    assert rows.units[[0, 2, 3]].tolist() == [1, 0, 1]
    assert len(set(rows.units)) == 4


def test_a_column_that_the_time_determines_is_remembered():
    table = weekly().assign(clock=0.37 * np.arange(300))
    assert Schema.of(read(table, "day")).set_aside["clock"] == OF_TIME


def test_further_rows_get_their_counts_weights_and_set_cells():
    table = linked(noise(60, 2)).assign(n=np.resize([1, 3], 60), w=np.resize([1, 2, 4], 60))
    mask = pd.DataFrame({"x0": np.arange(60) < 10})
    schema = Schema.of(read(table, counts="n", weights="w", interventions=mask))
    assert schema.arrangement == INDEPENDENT
    design = schema.read(table).design
    assert design.counts.sum() == 120 and design.weighted and design.is_set["x0"].sum() == 10
    assert not schema.read(table[:20], interventions=False).design.is_set
    with pytest.raises(ValueError, match="other rows than these"):
        schema.read(table[:20])


def test_a_schema_of_the_release_knows_what_was_named():
    table, told = wide_panel()
    schema = Schema.of(read(table, **told))
    del vars(schema)["arrangement"], vars(schema)["set_aside"], vars(schema.timeline)["origin"]
    loaded = pickle.loads(pickle.dumps(schema))
    design = loaded.read(table).design
    assert loaded.set_aside is None
    assert (design.units == table.firm).all() and (design.steps == table.year).all()


def test_only_a_named_series_takes_lags():
    named = read(weekly(), "day")
    assert named.takes_lags and not read(weekly()).takes_lags
    lagged = with_lags(named, [(1, 1)])
    assert lagged.given_labels == list(weekly())
    assert not lagged.possible_arrows[:, -1].any()


def test_whole_units_or_the_end_are_held_apart():
    table, told = wide_panel()
    design, rng = read(table, **told).design, np.random.default_rng(0)
    assert set(np.bincount(design.units, design.held_apart(0.25, 5, rng))) == {0, 6}
    assert set(design.steps[design.held_apart(1 / 3, 20, rng)]) == {4, 5}
