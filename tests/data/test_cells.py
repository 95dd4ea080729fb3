"""Cells as people write them, in the learned table and in new rows."""

import datetime
import io
import pickle
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import lowcit
from lowcit import latent
from lowcit.analysis.effects import estimate_effect
from lowcit.causallearn import lowcit_search
from lowcit.data import read_dataset
from lowcit.data.cells import read_cells
from lowcit.pgmpy import LowCIT
from tests.cases import learn_and_listen, through_csv

ROWS = 1000
RNG = np.random.default_rng(0)
STEPS = RNG.normal(size=(ROWS, 4))
for at in range(1, 4):
    STEPS[:, at] = 0.7 * STEPS[:, at - 1] + 0.71 * STEPS[:, at]
SCORES = pd.DataFrame(STEPS, columns=list("abcd"))
MEASURED = (50 + 10 * SCORES).round(1)
RATINGS = pd.DataFrame(RNG.integers(1, 6, (ROWS, 4)), columns=list("abcd"))
SKIPPED = pd.DataFrame(RNG.random((ROWS, 4)) < 0.7, columns=list("abcd")).mul(
    RNG.random(ROWS) < 0.1, axis=0
)


def heard(function, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return function(*arguments, **options), [str(warning.message) for warning in caught]


def read(table, **options):
    """The table as read, its notation and the warnings."""
    (frame, notation), said = heard(read_cells, table, **options)
    return frame, notation, said


def one_of(values):
    return pd.Series(np.resize(np.array(values, object), ROWS)).infer_objects()


def assert_read_as(written, meant):
    """As a whole, again, and a row at a time after pickling."""
    before = written.copy()
    frame, notation, said = read(written)
    assert len(said) == 1 and "'a'" in said[0]
    notation = pickle.loads(pickle.dumps(notation))
    for found in (frame, notation.apply(written), notation.apply(frame)):
        pd.testing.assert_frame_equal(found, meant, check_dtype=False)
    for row in written.drop_duplicates("a").index[:12]:
        cell, right = notation.apply(written.loc[[row], ["a"]]).a[row], meant.a[row]
        assert pd.isna(cell) if pd.isna(right) else cell == pytest.approx(right)
    pd.testing.assert_frame_equal(written, before)
    frame, _, said = read(written, literal=["a"])
    assert frame.a.equals(written.a) and not said


GAPS = {
    "measured": (MEASURED, [[-999], [888888], [-77, -88], [-99.9], [9999], [997, 998], [-1]]),
    "single precision": (MEASURED.astype("float32"), [[-999.9]]),
    "nullable": (MEASURED.round().astype("Int64"), [[-9999]]),
    "around zero": (SCORES, [[-9], [99], [-999.25], [1e20]]),
    "incomes": ((30_000 * np.exp(SCORES)).round(), [[-9], [-999], [-8, -7], [9999999]]),
    "ratings": (RATINGS, [[-9], [99], [9], [8, 9], [-1], [-2, -1], [77, 88, 99], [-9, 99]]),
    "yes or no": (RATINGS % 2, [[-9], [99], [9]]),
}


@pytest.mark.parametrize(
    ("name", "codes"), [(name, codes) for name in GAPS for codes in GAPS[name][1]], ids=str
)
def test_a_code_for_a_gap_is_missing(name, codes):
    clean = GAPS[name][0]
    written = clean.assign(a=clean.a.mask(SKIPPED.a, one_of(codes).astype(clean.a.dtype)))
    assert_read_as(written, clean.assign(a=clean.a.mask(SKIPPED.a)))


@pytest.mark.parametrize(
    "cells",
    [
        (6 * SCORES.a).round().clip(-9),
        (70 + 12 * SCORES.a).round().clip(0, 99),
        one_of([-2, -1, 1, 2]),
        one_of([-1, 0, 1, 2, 3]),
        one_of([-1, 1, 3, 5]),
        one_of([-8, 0, 8, 16]),
        one_of([0, 1, 3, 9]),
        one_of([1, 10, 100, 1000]),
        one_of([11, 22, 33, 44, 55, 66, 77, 88, 99]),
        one_of(["AA", "Aa", "aa", "unknown"]),
        one_of(["AABB", "AaBb", "aabb"]),
        one_of(["mW", "MW", "mWh", "MWh"]),
        one_of([".c", ".h", ".py"]),
        one_of(["A1", "A2", "A3"]),
        one_of(["4th", "5th", "6th"]),
        one_of(["1,2", "1,3", "2,3"]),
        one_of([f"{row}{seat}" for row in range(30) for seat in "AB"]),
        one_of([f"{year} Q{quarter}" for year in range(2000, 2010) for quarter in "1234"]),
        one_of([f"{hour} {half}" for hour in range(1, 13) for half in ("am", "pm")]),
    ],
    ids=lambda cells: str(cells[:4].tolist()),
)
def test_what_only_resembles_a_notation_stays(cells):
    frame, _, said = read(RATINGS.assign(a=cells))
    assert frame.a.equals(cells.rename("a")) and not said


@pytest.mark.parametrize(
    "table",
    [
        MEASURED.assign(a=MEASURED.a.where(MEASURED.a < 65, 99999)),
        MEASURED.where(MEASURED < 65, 999),
        MEASURED.assign(a=(4 + 2 * SCORES.a).round().clip(0).where(SCORES.a < 1.5, 99)),
        MEASURED.assign(a=MEASURED.a.where(SKIPPED.a, 999)),
        MEASURED.assign(a=MEASURED.a.where(SKIPPED.a, -1)),
        RATINGS.assign(a=MEASURED.a.mask(SKIPPED.a, 999)),
    ],
    ids=["top", "tops", "top of a count", "never", "never, below", "in doubt"],
)
def test_a_code_that_means_something_is_a_value(table):
    frame, notation, said = read(table)
    assert frame.equals(table) and notation.apply(table[:1]).equals(table[:1])
    assert len(said) == 1 and "learned as they are in 'a'" in said[0]


def test_counts_make_a_code_tied():
    table = RATINGS.mask(SKIPPED, 99)[["a"]].value_counts().reset_index()
    assert read(table, counts="count")[0].a.isna().sum() == 1
    assert read(table)[0].a.notna().all()


@pytest.mark.parametrize("marks", [["?"], [".a", ".b"], [".", ".a", ".b", ".c", ".z"]], ids=str)
@pytest.mark.parametrize(
    "clean", [MEASURED, RATINGS, RATINGS.map("abcdef".__getitem__)], ids=["real", "whole", "text"]
)
def test_a_mark_among_any_values_is_missing(clean, marks):
    written = clean.assign(a=clean.a.astype(object).mask(SKIPPED.a, one_of(marks)))
    assert_read_as(through_csv(written), clean.assign(a=clean.a.mask(SKIPPED.a)))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["yes", "yes", "Yes", "YES", "no", "no", "No"], ["yes"] * 4 + ["no"] * 3),
        (["Yes", "Yes", "y", "Y", "No", "No", "n"], ["Yes"] * 4 + ["No"] * 3),
        (["Köln", "Köln", "KÖLN", "PhD", "PhD", "phd"], ["Köln"] * 3 + ["PhD"] * 3),
    ],
    ids=lambda cells: cells[2],
)
def test_spellings_of_a_word_are_one_state(written, meant):
    assert_read_as(RATINGS.assign(a=one_of(written)), RATINGS.assign(a=one_of(meant)))


def test_a_categorical_keeps_its_order_and_its_unseen_categories():
    declared = pd.CategoricalDtype(["low", "Low", "mid", "?", "high"], ordered=True)
    frame = read(RATINGS.assign(a=one_of(["low", "low", "Low", "?", "high"]).astype(declared)))[0]
    assert frame.a.dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    assert frame.a.value_counts().to_dict() == {"low": 600, "high": 200, "mid": 0}


@pytest.mark.parametrize(
    ("form", "scale"),
    [
        ("{:.0f}%", 10),
        ("{:.0f} kg", 10),
        ("{:.0f}°C", 10),
        ("{:.0f} kg/m2", 10),
        ("${:,.0f}", 1000),
        ("EUR {:,.2f}", 1e4),
        ("{:,.0f} €", 1e6),
        ("{:,.0f}", 1e6),
    ],
)
def test_a_unit_or_thousands_do_not_hide_a_number(form, scale):
    meant = MEASURED.assign(a=(scale * (1 + SCORES.a)).round())
    assert_read_as(through_csv(meant.assign(a=meant.a.map(form.format))), meant)


def test_gaps_and_plurals_beside_a_unit():
    ages = [f"{age} years" for age in range(2, 40)]
    frame = read(pd.DataFrame({"a": one_of(["1 year", "0", "-999", "unknown", *ages])}))[0]
    np.testing.assert_array_equal(frame.a[:6], [1, 0, np.nan, np.nan, 2, 3])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ((100 * MEASURED.a).map("{:,.0f}".format), "decimal=, thousands="),
        (MEASURED.a.map("{:.2f}%".format).str.replace(".", ","), "decimal=, thousands="),
        (MEASURED.a.map("{:.0f} ".format) + one_of(["kg", "lb"]), "not in one unit"),
        ((500 + 10 * MEASURED.a).map("{:,.0f} €".format).str.replace(",", "."), "dot may mark"),
    ],
    ids=["one comma", "decimal comma", "two units", "dotted thousands"],
)
def test_an_ambiguous_number_is_refused(cells, message):
    with pytest.raises(ValueError, match=f"'a'.*{message}"):
        lowcit.learn(MEASURED.assign(a=cells))


@pytest.mark.parametrize("start", ["2014", "1964", "1996"])
@pytest.mark.parametrize("form", ["%b-%y", "%B %Y", "%m/%Y", "%Y/%m", "%y-%b", "%YM%m"])
def test_months_are_dates(form, start):
    months = pd.Series(np.resize(pd.date_range(start, periods=96, freq="MS"), ROWS))
    written = MEASURED.assign(a=months.dt.strftime(form))
    frame, notation, said = read(written)
    assert len(said) == 1 and (frame.a == months).all()
    assert notation.apply(written[5:6]).a[5] == months[5]


@pytest.mark.parametrize("days", [10, 90, 366])
def test_days_of_a_month_are_not_taken_for_years(days):
    written = one_of(pd.date_range("2020-01-01", periods=days).strftime("%b-%d"))
    result, said = learn_and_listen(MEASURED.assign(a=written))
    assert result.kinds["a"] != "continuous" and "'a'" in said and "to_datetime" in said


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%b %Y"])
@pytest.mark.parametrize("mark", ["?", "unknown"])
def test_a_mark_among_dates_is_missing(form, mark):
    days = pd.Series(pd.date_range("1990", periods=ROWS, freq="D" if "d" in form else "MS"))
    frame, notation, _ = read(MEASURED.assign(a=days.dt.strftime(form).mask(SKIPPED.a, mark)))
    assert pd.to_datetime(notation.apply(frame).a).isna().equals(SKIPPED.a)
    assert heard(read_dataset, frame)[0].kinds[0] == "continuous"


def test_a_new_label_that_looks_like_a_number_stays_a_label():
    notation = read(RATINGS.assign(a=one_of(["01", "02", "other", "?"])))[1]
    assert notation.apply(pd.DataFrame({"a": ["01"]})).a[0] == "01"


def test_the_form_of_a_date_is_remembered():
    days = pd.date_range("2020-01-01", periods=ROWS)
    notation = read(MEASURED.assign(a=days.strftime("%d/%m/%Y")))[1]
    assert notation.apply(pd.DataFrame({"a": ["01/02/2021"]})).a[0] == pd.Timestamp("2021-02-01")


@pytest.mark.parametrize(
    "write",
    [
        lambda day: day,
        datetime.date.isoformat,
        lambda day: f"{day}T02:00:00+02:00",
        lambda day: f"{day.day}/{day.month}/{day.year}",
        lambda day: f"{day:%B} {day.day}, {day.year}",
        lambda day: pd.Period(day, "D"),
    ],
    ids=["objects", "standard", "zoned", "local", "words", "periods"],
)
def test_dates_before_1677_are_read(write):
    days = [datetime.date(1600, 1, 1) + datetime.timedelta(401 * step) for step in range(100)]
    source = read_dataset(pd.DataFrame({"a": list(map(write, days))})).source
    seconds = [(day - datetime.date(1970, 1, 1)).total_seconds() for day in days]
    assert source.column(0).values().tolist() == seconds
    assert source.sketches[0].bins(2).names[0].startswith("<=165")


@pytest.mark.parametrize("labels", [[np.nan], ["Refused", "Not asked", "No answer", "Unsure"]])
def test_a_categorical_of_many_numbers_is_a_measurement(labels):
    cells = MEASURED.a.astype(object).mask(SKIPPED.a, one_of(labels))
    table = MEASURED.assign(a=pd.Categorical(cells.tolist()))
    assert read(table)[0].a.equals(MEASURED.a.mask(SKIPPED.a))
    assert learn_and_listen(table, kinds={"a": "nominal"})[0].kinds["a"] == "nominal"


QUESTIONS = [[f"How was {label}?" for label in "abcd"], [f'{{"Id":"Q{at}"}}' for at in range(4)]]


@pytest.mark.parametrize(
    ("lines", "clean"),
    [
        ([["kg/m2", "cm", "g/100 ml", "%"]], MEASURED),
        ([["", "cm", "", ""]], MEASURED),
        ([["-", "[s]", "1/s", ""]], MEASURED),
        (QUESTIONS, RATINGS),
        (QUESTIONS, RATINGS.map(["", "bad", "poor", "fair", "good", "great"].__getitem__)),
    ],
    ids=["units", "one unit", "some units", "numbers", "words"],
)
def test_lines_below_the_header_are_no_cases(lines, clean):
    written = through_csv(pd.concat([pd.DataFrame(lines, columns=clean.columns), clean]))
    frame, notation, said = read(written)
    assert len(said) == 1 and "header" in said[0]
    for found in (frame, notation.apply(written), notation.apply(frame)):
        pd.testing.assert_frame_equal(found.reset_index(drop=True), clean, check_dtype=False)
    assert len(read(written, literal=True)[0]) == len(written)


def test_a_first_case_with_a_name_and_a_gap_stays():
    table = MEASURED[["a"]].astype(object).assign(name=[f"p{row}" for row in range(ROWS)])
    table.loc[0, "a"] = "Refused"
    assert len(read(table)[0]) == ROWS


@pytest.mark.parametrize("names", [[list("abcd")], []], ids=["names", "none"])
@pytest.mark.parametrize(
    ("separator", "options"),
    [("\t", {"sep": "\t"}), ("\t", {}), (" ", {}), (",", {"names": range(4)})],
)
def test_a_triangle_of_covariances_is_refused(names, separator, options):
    matrix = MEASURED.cov().round(2).to_numpy().astype(str)
    lines = [[str(ROWS)], *names, *(row[: at + 1] for at, row in enumerate(matrix))]
    if not names and options.get("sep"):  # pandas needs the widest line first
        lines[0] += [""] * 3
    with pytest.raises(ValueError, match="covariance"):
        lowcit.learn(pd.read_csv(io.StringIO("\n".join(map(separator.join, lines))), **options))


def test_new_rows_may_hold_gaps_and_spellings_that_the_learned_ones_lacked():
    notation = read(MEASURED.assign(c=one_of(["yes", "no"]), d=MEASURED.d.mask(SKIPPED.d, 999)))[1]
    rows = pd.DataFrame({"a": [-999, 120, 999], "b": ["?", "5", ".a"], "c": ["YES", "No", "?"]})
    frame, said = heard(notation.apply, rows)
    meant = {"a": [None, 120, None], "b": [None, 5, None], "c": ["yes", "no", None]}
    pd.testing.assert_frame_equal(frame, pd.DataFrame(meant), check_dtype=False)
    assert len(said) == 1 and "'a' (-999, 999)" in said[0]


def test_new_rows_may_hold_an_absurd_code_or_a_gap_in_another_case():
    notation = read(MEASURED.assign(b=MEASURED.b.astype(object).mask(SKIPPED.b, "refused")))[1]
    frame = heard(notation.apply, pd.DataFrame({"a": [9999, 120], "b": ["Refused", "5"]}))[0]
    np.testing.assert_array_equal(frame, [[np.nan, np.nan], [120, 5]])


ANSWERS = RATINGS.mask(SKIPPED, -9)
ENTRIES = {
    "learn": lambda **options: len(lowcit.learn(ANSWERS, **options).edges),
    "learn_pag": lambda **options: len(lowcit.learn_pag(ANSWERS, **options).edges),
    "search": lambda **options: len(lowcit_search(ANSWERS, **options).result.edges),
    "LowCIT": lambda **options: len(LowCIT(**options).fit(ANSWERS).result_.edges),
    "stability": lambda **options: len(
        lowcit.stability(ANSWERS, resamples=5, **options).edges.query("frequency > 0.5")
    ),
    "compare": lambda **options: lowcit.compare({0: lowcit.learn}, ANSWERS, **options).edges[0],
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_every_entry_point_reads_alike(entry):
    edges, said = heard(ENTRIES[entry])
    assert edges == 0 and sum("(-9)" in message for message in said) == 1
    assert ENTRIES[entry](literal=True) >= 3


WRITTEN = MEASURED.assign(
    a=MEASURED.a.mask(SKIPPED.a, -999),
    b=(20 * MEASURED.b).round().map("${:,.0f}".format),
    c=np.where(MEASURED.c > 50, one_of(["yes", "yes", "YES"]), "no"),
)
MEANT = MEASURED.assign(
    a=MEASURED.a.mask(SKIPPED.a),
    b=(20 * MEASURED.b).round(),
    c=np.where(MEASURED.c > 50, "yes", "no"),
)


def test_a_result_reads_new_rows_as_it_read_its_own():
    written, meant = learn_and_listen(WRITTEN)[0], learn_and_listen(MEANT)[0]
    pd.testing.assert_frame_equal(written.edges, meant.edges)
    assert written.to_pgmpy(WRITTEN).get_cpds("b") == meant.to_pgmpy(MEANT).get_cpds("b")
    for row in (SKIPPED.a.idxmax(), (WRITTEN.c == "YES").idxmax(), MEANT.b.idxmax()):
        assert written.discretize(WRITTEN.loc[[row]]).equals(meant.discretize(MEANT.loc[[row]]))


def test_an_effect_is_that_of_the_cells_as_they_are_meant():
    def effect(table):
        result = lowcit.learn(table, order=list("abcd"))
        return estimate_effect(result, table, "a", "b").estimate

    assert heard(effect, WRITTEN)[0] == pytest.approx(heard(effect, MEANT)[0])
    assert heard(effect, WRITTEN)[0] == pytest.approx(0.7 * 20, rel=0.1)


def test_a_hidden_variable_model_reads_cells_and_new_rows_alike():
    items = (SCORES > 0).astype(int)
    model = latent.LatentModel([("H", item) for item in items], dict.fromkeys("Habcd", 2), ["H"])
    written, meant = items.mask(SKIPPED, -9), items.mask(SKIPPED)
    fit, said = heard(latent.fit, model, written, restarts=2)
    right = heard(latent.fit, model, meant, restarts=2)[0]
    assert "'a' (-9)" in said[0] and fit.log_likelihood == pytest.approx(right.log_likelihood)
    row = [SKIPPED.a.idxmax()]
    pd.testing.assert_frame_equal(
        fit.predict_proba(written.loc[row]), right.predict_proba(meant.loc[row])
    )
    with pytest.raises(ValueError, match="has 3 states"):
        latent.fit(model, written, literal=True)


def test_literal_must_name_columns():
    with pytest.raises(ValueError, match="literal names columns that data lacks: 'z'"):
        lowcit.learn(MEASURED, literal=["z"])


def test_a_mask_follows_its_index():
    is_set = np.arange(ROWS) < 500
    trial = pd.DataFrame(
        {"dose": SCORES.a, "response": SCORES.b.mask(is_set, SCORES.b[::-1].values)}
    )
    mask = pd.DataFrame({"response": is_set})
    result = lowcit.learn(trial, interventions=mask[::-1])
    assert list(result.cpdag.edges) == [("dose", "response")]
    with pytest.raises(ValueError, match="index of interventions"):
        lowcit.learn(trial, interventions=mask.set_axis(mask.index + 1))


@pytest.mark.parametrize("width", [2, 4])
def test_the_truth_can_be_a_plain_adjacency_matrix(width):
    table, truth = MEASURED.iloc[:, [1, 0, 2, 3][:width]], nx.DiGraph(["ab", "bc", "cd"])
    matrix = nx.to_numpy_array(truth, table.columns.tolist())
    figures = lowcit.compare({0: lowcit.learn}, table, truth=matrix).iloc[0]
    assert (figures.shd, figures.recall) == (0, 1)
    with pytest.raises(ValueError, match="only 0 and 1"):
        lowcit.compare({0: lowcit.learn}, table, truth=np.ones((3, 3)))
