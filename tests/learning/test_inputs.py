"""Awkward tables get the graph of the clean one, or a message that names the cause."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest

import lowcit
from lowcit import LowcitWarning
from tests.cases import BASE_ARROWS, base_table, gaussian_table, with_gaps

BASE = base_table()
ROWS = len(BASE)


def named(*states, frame=BASE):
    return frame.map(lambda code: states[code])


def sometimes(frame, other):
    return frame.astype(object).mask(np.random.default_rng(1).random(frame.shape) < 0.3, other)


def warns_once(pattern, learn, data):
    with pytest.warns(LowcitWarning, match=pattern) as caught:
        result = learn(data)
    assert len(caught) == 1
    return result


CLEAN = {
    "strings": named("low", "mid", "high"),
    "objects": named("low", "mid", "high").astype(object),
    "booleans": BASE.astype({"A": bool, "B": "boolean"}),
    "any codes": named(-7, 10**15, 3),
    "spaced codes": named(90, -100, 3).astype("int8"),
    "huge codes": named(2**63 + 1, 2**63 + 2, 2**63).astype("uint64"),
    "few floats": named(0.5, 1.25, -3.1),
    "unused levels": BASE.astype(pd.CategoricalDtype([5, 2, 1, 0, 9])),
    "nullable": BASE.astype("Int64"),
    "arrow numbers": BASE.astype("int32[pyarrow]"),
    "arrow text": named("a", "b", "c").astype("string[pyarrow]"),
    "words for nothing": named("None", "NA", "nan"),
    "punctuation": named('a,"b"', "<b>", "$x$"),
    "blanks around": sometimes(named("yes", "no", "é"), named(" yes", "no\u00a0", "e\u0301")),
    "numbers as text": sometimes(BASE, named("0", " 1", "2.0")),
    "tuples": named((0, 1), (1, "a"), ()),
    "categorical twins": named("Aa", "aa", "AA").astype("category"),
    "a repeated index": BASE.set_axis([0] * ROWS),
}


@pytest.mark.parametrize("form", CLEAN)
def test_any_spelling_of_the_states_gives_the_same_result(learn, form):
    before = CLEAN[form].copy()
    result = learn(CLEAN[form])
    assert set(result.cpdag.edges) == BASE_ARROWS
    pd.testing.assert_frame_equal(result.edges, lowcit.learn(BASE).edges)
    pd.testing.assert_frame_equal(CLEAN[form], before)


def test_states_that_differ_by_case_stay_apart_with_a_warning(learn):
    frame = BASE.assign(C=named("Aa", "aa", "AA").C)
    assert set(warns_once("'C'.*'Aa', 'aa'", learn, frame).cpdag.edges) == BASE_ARROWS


@pytest.mark.parametrize("gap", [np.nan, None, pd.NA, "", "  "], ids=repr)
def test_a_missing_cell_is_never_a_state(learn, gap):
    # A and E go missing together, which would join them if a gap were a state.
    frame = named("a", "b", "c").astype(object)
    frame.loc[::2, ["A", "E"]] = gap
    result = warns_once("20.0% of the cells are missing.*'A' 50.0%", learn, frame)
    assert set(result.cpdag.edges) == BASE_ARROWS
    assert result.missing_share == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("frame", "test"),
    [
        (BASE, "chi_square"),
        (BASE, "gsq"),
        (gaussian_table(), "auto"),
        (gaussian_table(), "pearsonr"),
    ],
)
def test_gaps_are_allowed_for_by_other_tests_too(frame, test):
    result = warns_once("missing", lambda data: lowcit.learn(data, test=test), with_gaps(frame))
    assert set(result.cpdag.edges) == BASE_ARROWS


def test_blank_rows_change_nothing():
    padded = pd.read_csv(io.StringIO(BASE.to_csv(index=False) + ",,,,\n" * 5))
    result = warns_once("missing", lowcit.learn, padded)
    pd.testing.assert_frame_equal(result.edges, lowcit.learn(BASE).edges)


def test_many_whole_numbers_are_a_measurement(learn):
    frame = BASE.assign(age=20 + 15 * BASE.E + np.random.default_rng(5).integers(20, size=ROWS))
    result = learn(frame)
    assert result.kinds["age"] == "continuous"
    assert set(result.cpdag.edges) == BASE_ARROWS | {("E", "age")}


@pytest.mark.parametrize("frame", [BASE, gaussian_table(ROWS)], ids=["discrete", "continuous"])
@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (7.5, "constant"),
        (np.nan, "all missing"),
        (np.arange(ROWS), "an identifier"),
        ([f"id{row}" for row in range(ROWS)], "an identifier"),
    ],
    ids=["constant", "empty", "numbered", "named"],
)
def test_a_useless_column_is_isolated(learn, frame, cells, cause):
    result = warns_once("stay isolated: 'odd'", learn, frame.assign(odd=cells))
    assert set(result.cpdag.edges) == BASE_ARROWS
    assert result.dag.degree("odd") == 0
    assert cause in result.explain("odd", "A")
    assert result.tests_by_order[0] == 10


@pytest.mark.parametrize(
    "derived",
    [
        BASE.C,
        2 - BASE.D,
        BASE.A,
        BASE.C // 2,
        BASE.A & BASE.B,
        2 * BASE.A + BASE.B,
        BASE.C + 3 * BASE.E,
        (BASE.A > 0) & (BASE.D > 0),
        np.maximum(BASE.C, BASE.D),
    ],
    ids=[
        "copy",
        "recoded",
        "root",
        "coarser",
        "and",
        "joint code",
        "distant joint code",
        "far",
        "max",
    ],
)
def test_a_derived_column_leaves_the_other_arrows(learn, derived):
    result = warns_once("copy or a function.*'derived' by", learn, BASE.assign(derived=derived))
    assert set(result.cpdag.edges) >= BASE_ARROWS
    assert set(result.dag.subgraph(BASE.columns).edges) == BASE_ARROWS
    assert "derived" in result.functions


def test_continuous_columns_get_the_mixed_test_even_as_text(learn):
    for frame in (gaussian_table(), gaussian_table().astype(str)):
        result = learn(frame)
        assert (result.test, set(result.cpdag.edges)) == ("mixed", BASE_ARROWS)


def test_naming_a_test_or_a_categorical_overrides_the_guess(learn):
    rounded = (gaussian_table() * 1000).round().astype(int)
    assert set(learn(rounded, test="fisherz").cpdag.edges) == BASE_ARROWS
    fractional = BASE.assign(E=BASE.E + np.arange(ROWS) % 10 / 10)
    assert learn(fractional, test="chisq").dag.has_edge("D", "E")
    assert learn(fractional.astype("category"), kinds={"E": "nominal"}).dag.has_edge("D", "E")


def test_a_mixed_test_takes_a_mixed_table():
    frame = gaussian_table(300)[["C", "D"]].assign(E=lambda table: np.where(table.D > 0, "+", "-"))
    assert lowcit.learn(frame[["C", "E"]], test="pillai").dag.number_of_edges() == 1


@pytest.mark.parametrize(("levels", "rows"), [(2, 200), (30, 200), (60, 3000), (300, 3000)])
def test_independent_columns_get_few_false_arrows(levels, rows):
    frame = pd.DataFrame(np.random.default_rng(0).integers(levels, size=(rows, 25)))
    with warnings.catch_warnings(action="ignore", category=LowcitWarning):
        for order in (None, range(25)):
            assert lowcit.learn(frame, order=order).dag.number_of_edges() <= 0.01 * 300


def test_a_pair_with_too_few_rows_is_named(learn):
    frame = BASE.astype(float)
    frame.loc[:1499, "A"] = frame.loc[1503:, "E"] = np.nan
    with pytest.warns(LowcitWarning) as caught:
        result = learn(frame)
    assert any("Too few rows" in str(w.message) and "'A' and 'E'" in str(w.message) for w in caught)
    assert "too few rows" in result.explain("A", "E")


@pytest.mark.parametrize("variant", ["robust", "paper"])
def test_too_few_rows_given_a_third_column_are_named_too(variant):
    frame = BASE[["C", "D", "E"]].astype(float)
    frame.loc[:1500, "C"] = frame.loc[1510:, "E"] = frame.loc[2000:, "D"] = np.nan
    frame.loc[2000:, "E"] = BASE.E
    with pytest.warns(LowcitWarning) as caught:
        result = lowcit.learn(frame, variant=variant, order=list("CDE"))
    assert any("Too few rows" in str(w.message) and "'C' and 'E'" in str(w.message) for w in caught)
    assert "but on too few rows to tell" in result.explain("C", "E")


@pytest.mark.parametrize("variant", ["robust", "paper"])
@pytest.mark.parametrize("frame", [BASE, gaussian_table()], ids=["discrete", "continuous"])
@pytest.mark.parametrize("rows", [2, 3, 5])
def test_a_tiny_table_warns_and_gives_a_graph(variant, frame, rows):
    with pytest.warns(LowcitWarning):
        assert list(lowcit.learn(frame.head(rows), variant=variant).dag) == list("ABCDE")


def test_one_column_is_one_node(learn):
    result = learn(BASE[["A"]])
    assert (list(result.dag), result.order, len(result.edges)) == (["A"], ["A"], 0)
    assert "1 column and" in repr(result)


@pytest.mark.parametrize(
    "labels",
    [[4, 0, 3, 1, 2], [("a", 1), ("a", 2), ("b", 1), ("b", 2), ("c", 0)], ["é", "中", 1, "1", 2.5]],
    ids=["integers", "tuples", "mixed"],
)
def test_labels_are_kept_as_they_are(learn, labels):
    rename = dict(zip("ABCDE", labels, strict=True))
    frame = BASE.set_axis(pd.Index(labels), axis="columns")
    result = learn(frame)
    assert list(result.dag) == labels
    assert set(result.cpdag.edges) == {(rename[a], rename[b]) for a, b in BASE_ARROWS}
    assert lowcit.learn(frame, order=labels).dag.edges == result.dag.edges
    assert result.to_pgmpy(frame).check_model()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (BASE.head(0), "no rows|0 sample"),
        (BASE.head(1), "one row"),
        (BASE[[]], "no columns"),
        (BASE[["A", "B", "A"]], "duplicate column names: 'A'"),
        (BASE.assign(F=BASE.A.replace(1, np.inf)), "'F' holds an infinity"),
        (
            gaussian_table().astype(str).replace({str(gaussian_table().A[0]): "inf"}),
            "'A' holds an inf",
        ),
        (BASE.assign(F=[[1]] * ROWS), "'F' holds lists"),
        (BASE.assign(F=BASE.A * 1j), "'F' is complex"),
        (gaussian_table().map(lambda v: f"{v:.4f}".replace(".", ",")), "'A' looks like meas"),
        (pd.DataFrame(np.zeros((2, 5001))), "5,001 columns and the limit is 5,000"),
        (pd.read_csv(io.StringIO(BASE.to_csv(sep=";", index=False))), "sep=';'"),
        (pd.read_csv(io.StringIO(BASE.to_csv(sep="\t", index=False))), r"sep='\\t'"),
        (pd.read_csv(io.StringIO("Survey,,,,\n,,,,\n" + BASE.to_csv(index=False))), "skiprows"),
        (pd.read_csv(io.StringIO("sep=,\n" + BASE.to_csv(index=False))), "skiprows"),
        (BASE.A.to_numpy(), "two dimensions|2D array"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*cells are missing")
def test_an_unusable_table_is_refused_by_name(learn, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        learn(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": list("ABCDX")}, "unknown labels 'X'.*missing 'E'"),
        ({"order": list("ABCDEA")}, "repeats 'A'"),
        ({"order": range(5)}, "unknown labels 0"),
        ({"order": set("ABCDE")}, "order must be a list"),
        ({"order": [["A", "B"], ["C"]]}, "tiers"),
        ({"alpha": 0}, "alpha"),
        ({"alpha": 1}, "alpha"),
        ({"alpha": np.nan}, "alpha"),
        ({"alpha": "0.01"}, "alpha"),
        ({"variant": "fast"}, "variant must be one of"),
        ({"test": "gsquare"}, "no test named 'gsquare'.*gsq"),
        ({"test": 3}, "test must be"),
        ({"test": lambda x: 1}, "must take"),
        ({"test": lambda x, y, given: (3.2, 0.1)}, "must return a p-value"),
        ({"max_order": -1}, "max_order"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": "seed"}, "random_state"),
        ({"knowledge": [("A", "B")]}, "knowledge must be"),
        ({"alhpa": 0.1}, "alhpa"),
        ({"data": "table.csv"}, "read_csv"),
        ({"data": named("a", "b", "c"), "test": "fisherz"}, "'A' holds 'a'"),
        ({"data": np.broadcast_to(np.int8(0), (10**7, 300))}, "2,000,000,000 cells"),
        ({"data": pd.DataFrame({"F": range(10_001)}), "test": "gsq"}, "10,000 states, but 'F' has"),
        ({"data": np.zeros((2, 2001)), "variant": "paper"}, "limit is 2,000 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:Constant columns")
def test_a_bad_argument_is_refused_by_name(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lowcit.learn(**{"data": BASE} | options)
