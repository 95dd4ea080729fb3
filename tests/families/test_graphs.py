"""Each mechanism gives its graph, whatever else is in the table and however its rows came."""

import numpy as np
import pandas as pd
import pytest

import lowcit
from lowcit.data import read_dataset
from lowcit.families import choose_features
from lowcit.pgmpy import standard_network
from tests.cases import mixed_table, pairs

pytestmark = pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def children_of(signal, rng):
    return pd.DataFrame({label: signal + rng.normal(size=len(signal)) for label in "abc"})


def star(centre):
    return pairs((centre, label) for label in "abc")


def test_a_column_of_noise_leaves_a_network_of_categories_as_it_was(rng):
    alarm = standard_network("alarm")
    data, order = alarm.sample(2000, 3), alarm.order  # or the seed would settle some near ties
    beside = lowcit.learn(data.assign(noise=rng.normal(size=2000)), order=["noise", *order])
    assert set(beside.dag.edges) == set(lowcit.learn(data, order=order).dag.edges)


@pytest.mark.parametrize("states", [2, 3])
def test_many_risk_factors_all_point_at_the_outcome(rng, states):
    risks = pd.DataFrame(rng.integers(states, size=(6000, 9))).add_prefix("risk")
    logits = 0.8 * (risks == 1).sum(axis=1)
    data = risks.astype(str).assign(ill=rng.logistic(size=6000) < logits - logits.mean())
    assert set(lowcit.learn(data).cpdag.edges) == {(risk, "ill") for risk in risks}


def test_a_total_is_a_cause_only_where_no_part_is(rng):
    data = pd.DataFrame(rng.normal(size=(2000, 4))).add_prefix("part")
    data["total"] = data.sum(axis=1)
    data["price"] = data.total + rng.normal(size=2000)
    data["other"] = data.part0 + rng.normal(size=2000)
    data["tax"] = data.price + rng.normal(size=2000)
    result = lowcit.learn(data)
    expected = {(f"part{at}", "total") for at in range(4)} | {("total", "price")}
    assert set(result.dag.edges) == expected | {("part0", "other"), ("price", "tax")}
    assert result.separating_sets()[frozenset(("total", "tax"))] == ("price",)
    assert frozenset(("total", "other")) in result.separating_sets()
    assert "independent given price" in str(result.explain("total", "tax"))


@pytest.mark.parametrize("saved_as", [str, int])
def test_a_category_of_many_states_is_a_common_cause(rng, saved_as):
    shop = rng.integers(150, size=4000)
    data = children_of(rng.normal(size=150)[shop], rng).assign(shop=shop.astype(saved_as))
    result = lowcit.learn(data)
    assert result.kinds["shop"] == "nominal"
    assert pairs(result.dag.edges) == star("shop")


def test_jumbled_codes_that_are_read_as_amounts_still_separate_their_effects(rng):
    shop = rng.integers(30, size=4000)
    data = children_of(rng.normal(size=30)[shop], rng).assign(shop=shop)
    assert pairs(lowcit.learn(data, kinds={"shop": "continuous"}).dag.edges) == star("shop")


@pytest.mark.parametrize("rows", [2000, 40_000])
@pytest.mark.parametrize("shape", ["threshold", "peak"])
def test_a_sharp_curve_explains_all_its_effects(rng, shape, rows):
    hour = rng.uniform(0, 24, rows)
    signal = 2 * (hour > 17) if shape == "threshold" else 2 * np.exp(-((hour - 8) ** 2) / 3)
    assert pairs(lowcit.learn(children_of(signal, rng).assign(hour=hour)).dag.edges) == star("hour")


@pytest.mark.parametrize("randomised", [False, True])
def test_an_effect_that_only_a_moderator_reveals(rng, randomised):
    dose, age, noise = rng.normal(size=(3, 3000))
    data = pd.DataFrame({"dose": dose, "age": age, "response": dose * age + noise})
    mask = pd.DataFrame({"dose": np.ones(3000, bool)}) if randomised else None
    result = lowcit.learn(data, interventions=mask)
    assert set(result.cpdag.edges) == {("dose", "response"), ("age", "response")}


def test_a_context_that_rescales_many_sensors_leaves_their_causes_as_roots(rng):
    lamps, context = rng.uniform(size=(3, 6000)), rng.integers(6, size=6000)
    sensors = {
        f"sensor{at}": (rng.uniform(0.5, 1.5, 3) @ lamps + 0.05 * rng.normal(size=6000))
        * np.where(context == at, 0.15, 1)
        for at in range(5)
    }
    data = pd.DataFrame(lamps.T).add_prefix("lamp").assign(context=context.astype(str), **sensors)
    dag = lowcit.learn(data, knowledge=lowcit.Knowledge(exogenous=["context"])).dag
    assert [dag.in_degree(f"lamp{at}") for at in range(3)] == [0, 0, 0]


def test_clusters_are_no_thresholds(rng):
    group = rng.integers(2, size=10_000)
    level = 6 * group + rng.normal(size=10_000)
    data = children_of(group, rng).assign(group=group, level=level)
    assert not choose_features(read_dataset(data)).curves


@pytest.mark.parametrize("lost", ["A", "AB", "D"])
def test_cells_lost_beyond_a_threshold_make_no_step(rng, lost):
    frame = mixed_table(5000, 1)
    frame.loc[(frame.C.median() < frame.C) & (rng.random(5000) < 0.8), list(lost)] = np.nan
    assert not choose_features(read_dataset(frame)).curves


def test_amounts_that_heap_at_round_numbers_are_no_codes(rng):
    exact = rng.uniform(1, 80, 5000)
    rounded = rng.random(5000) < 0.8
    hours = np.where(rounded, 2 * np.ceil(exact / 2), np.ceil(exact)).astype(int)
    data = children_of(exact / 25 + 0.8 * rounded, rng).assign(hours=hours)
    dataset = read_dataset(data)
    assert dataset.kinds[dataset.labels.index("hours")] == "continuous"


def test_amounts_among_many_unrelated_columns_are_no_codes(rng):
    kinds = read_dataset(rng.integers(18, 70, size=(2000, 200))).kinds
    assert list(kinds).count("nominal") <= 2


def test_grades_among_categories_are_counted_and_an_age_is_not(rng):
    labels = standard_network("child").sample(3_000).astype("category")
    grade = 5 * labels.Disease.cat.codes + rng.poisson(0.5, 3_000)
    age = rng.integers(18, 90, 3_000)
    for more, counted in (({"x": grade}, True), ({"x": age, "retired": age > 50}, False)):
        dataset = read_dataset(labels.assign(**more), kinds={"x": "continuous"})
        assert choose_features(dataset).counted[dataset.labels.index("x")] == counted


@pytest.mark.parametrize("shift", [1, 3, 6])
def test_a_shift_of_any_size_has_its_sign(shift):
    group, noise = np.arange(600) % 2, np.random.default_rng(0).normal(size=600)
    table = pd.DataFrame({"x": group, "y": shift * group + noise})
    assert lowcit.learn(table, lags=0).edges.sign.tolist() == [1]


def test_ratings_that_measurements_link_get_features(rng):
    """Each of a chain of skewed ratings follows the product of two before, which suits a table."""
    columns = list(rng.integers(4, size=(2, 5_000)))
    for _ in range(10):
        pull = (columns[-1] - 1.5) * (columns[-2] - 1) + rng.normal(size=5_000)
        columns.append(np.digitize(pull, [-1, 0, 1]))
    ratings = pd.DataFrame({at: pd.Categorical(c, ordered=True) for at, c in enumerate(columns)})

    def counted(measured):
        amounts = {f"m{at}": columns[at] + rng.normal(size=5_000) for at in range(measured)}
        return choose_features(read_dataset(ratings.assign(**amounts))).counted.sum()

    assert (counted(1), counted(5)) == (12, 0)


@pytest.mark.parametrize("seed", range(4))
def test_a_link_that_is_lost_where_its_cause_is_large_stays_in_its_chain(seed):
    data = mixed_table(5000, seed)
    data.loc[(data.C.median() < data.C) & (np.arange(5000) % 5 > 0), "D"] = np.nan
    for start in range(3):
        dag = lowcit.learn(data, random_state=start).dag
        assert pairs(dag.subgraph("CDE").edges) == pairs(["CD", "DE"])


def test_measurements_may_stand_for_a_billion_cases(rng):
    a, b, noise = rng.normal(size=(3, 800))
    frame = pd.DataFrame({"a": a, "b": b, "y": a + b + noise, "n": rng.integers(1, 10**7, 800)})
    assert lowcit.learn(frame, counts="n").dag.degree("y") == 2
