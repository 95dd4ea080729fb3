"""What a page and a printed result say. `test_browser` has how a page looks and behaves."""

import pickle
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from html.parser import HTMLParser

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup

import lowcit
from lowcit.independence.decisions import Leak, pair
from lowcit.reports import pages
from tests.cases import Oracle, blank, wide_table

pytestmark = pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")

NOISE = np.random.default_rng(0).normal(size=(6, 1500))
CHAIN = pd.DataFrame(NOISE.T.cumsum(axis=1), columns=list("abcdef"))
COLLIDER = pd.DataFrame({"x": NOISE[0], "y": NOISE[1], "z": NOISE[:3].sum(axis=0)})


def stability(data, **options):
    return lowcit.stability(data, resamples=3, n_jobs=1, **options)


LEARNERS = [lowcit.learn, lowcit.learn_pag, stability]


class Page(HTMLParser):
    """The text of each element that has an id, with straight quotation marks."""

    def __init__(self, view):
        super().__init__()
        self.html = view.to_html()
        self.tags = []
        self.links = []
        self.ids = []
        self._open = []
        self._texts = defaultdict(list)
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]
        self.ids += [value for name, value in attributes if name == "id"]
        if tag not in ("meta", "br", "input"):
            self._open.append(dict(attributes).get("id"))

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        for name in self._open:
            self._texts[name].append(data)

    def __getitem__(self, name):
        assert name in self.ids
        return re.sub("[“”]", '"', " ".join("".join(self._texts[name]).split()))

    def row(self, *labels):
        rows = (self[name] for name in self.ids if name.startswith("link-"))
        (row,) = [text for text in rows if re.match(r"{} \S+ {} ".format(*labels), text)]
        return row

    def entry(self, label):
        entries = (self[name] for name in self.ids if name.startswith("column-"))
        (entry,) = [text for text in entries if text.startswith(f"{label} It")]
        return entry


@pytest.mark.parametrize("learn", LEARNERS)
def test_a_page_stands_alone_and_its_labels_stay_text(learn):
    labels = ["</script><i>x", "{{ 7*7 }} & {a}", "--><i>", Markup("<i>"), "年齢", ('"q"', 1)]
    data = CHAIN.set_axis(pd.Index(labels, tupleize_cols=False, dtype=object), axis=1)
    found = learn(data, knowledge=lowcit.Knowledge(tiers=[labels[:2], labels[2:]]))
    page = Page(found)
    assert page.html.isascii() and page.tags.count("script") == 1 and "i" not in page.tags
    assert {link.removeprefix("#") for link in page.links} <= set(page.ids)
    assert len(set(page.ids)) == len(page.ids)
    for label in map(str, labels):
        assert all(label in page[part] for part in ("assumed", "graph", "links", "columns"))
    assert "<i>" not in found._repr_html_() + found.to_html(title=Markup("<i>"))
    assert pickle.loads(pickle.dumps(found)).to_html() == page.html


@pytest.mark.parametrize("learn", LEARNERS)
def test_an_assumed_direction_is_never_shown_as_a_finding(learn):
    found = learn(COLLIDER, knowledge=lowcit.Knowledge(tiers=[["x", "y"], ["z"]]))
    page = Page(found)
    assert "Both directions were assumed." in page["found"]
    assert page.row("x", "z").endswith('Assumed. The analyst put "x" in an earlier tier than "z".')
    assert '"x" and "y"' in page["assumed"] and "Hidden causes" in page["assumed"]
    assert "Both directions were assumed." in repr(found)


SET = pd.DataFrame({"b": np.arange(1500) < 700})
ORIGINS = {
    "Open. The rows fit either": (CHAIN[["a", "b"]], {}),
    "From the rows.": (COLLIDER.set_axis(list("acb"), axis=1), {}),
    "Assumed. The analyst drew": (CHAIN, {"knowledge": lowcit.Knowledge(required=[("a", "b")])}),
    "Assumed. The analyst ruled out": (
        CHAIN,
        {"knowledge": lowcit.Knowledge(forbidden=[("b", "a")])},
    ),
    "Assumed. The analyst said": (CHAIN, {"knowledge": lowcit.Knowledge(exogenous=["a"])}),
    "Assumed. The analyst's order": (
        COLLIDER.set_axis(list("acb"), axis=1),
        {"order": list("acb")},
    ),
    "only if the assumed directions": (
        CHAIN[list("abc")].set_axis(list("cab"), axis=1),
        {"knowledge": lowcit.Knowledge(exogenous=["c"])},
    ),
    "From an experiment.": (
        CHAIN[["a", "b"]].assign(b=CHAIN.b.mask(SET.b, NOISE[5])),
        {"interventions": SET},
    ),
    "A convention.": (CHAIN[["a", "c"]].assign(b=2 * CHAIN.a), {}),
}


@pytest.mark.parametrize("origin", ORIGINS)
def test_each_direction_says_where_it_came_from(origin):
    data, options = ORIGINS[origin]
    assert origin in Page(lowcit.learn(data, **options)).row("[ab]", "[ab]")


GOOD = NOISE[0] + NOISE[1] > 0
LEVELS = pd.cut(NOISE[0] + NOISE[1], [-9, -1, 0, 1, 9], labels=["poor", "fair", "good", "best"])
OUTCOMES = [
    (np.where(GOOD, "good", "poor"), '"health" being "good"'),
    (np.where(GOOD, "well", "ill"), '"health" being "well"'),
    (
        pd.Categorical(np.where(GOOD, "good", "poor"), ["poor", "n", "good"]),
        '"health" being "good"',
    ),
    (np.where(GOOD, "10", "9"), '"health" being "10"'),
    (~GOOD, '"health" being "False"'),
    (LEVELS, '"health" being nearer to "best"'),
    (LEVELS.reorder_categories(LEVELS.categories[::-1]), '"health" being nearer to "best"'),
    (-LEVELS.codes, 'lower "health"'),
    (pd.Timestamp("2020") + pd.to_timedelta(NOISE[0] + NOISE[1], "D"), 'a later "health"'),
]


@pytest.mark.parametrize(("health", "phrase"), OUTCOMES)
def test_a_sign_is_told_by_the_values_however_they_sort(health, phrase):
    data = pd.DataFrame({"exercise": NOISE[0], "health": health})
    result = lowcit.learn(data, knowledge=lowcit.Knowledge(exogenous=["exercise"]))
    assert f'Higher "exercise" goes with {phrase}.' in Page(result).row("exercise", "health")
    assert "higher exercise goes with " + phrase.replace('"', "") in repr(result)


@pytest.mark.parametrize("learn", LEARNERS)
def test_each_column_says_how_it_was_read(learn):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(50, 5, (500, 20)).round(1)).add_prefix("lab")
    data = data.mask(rng.random(data.shape) < 0.05, -99)
    data["zinc"] = data.pop("lab9").replace(-99, -777)
    data["weight"] = [f"{value:.1f} kg" for value in rng.normal(70, 9, 500)]
    data["smokes"] = rng.choice(["yes", "no", "Yes"], 500, p=[0.4, 0.5, 0.1])
    data["name"] = [f"person {row}" for row in range(500)]
    page = Page(learn(data))
    assert all("-99 were read as missing" in page.entry(label) for label in data.filter(like="lab"))
    assert "-777 were read as missing" in page.entry("zinc")
    assert "kg" in page.entry("weight") and '"Yes" as "yes"' in page.entry("smokes")
    assert "not used" in page.entry("name") and "person 1" not in page.html
    assert "Missing values" in page["assumed"] and "identifiers" in page["method"]


@pytest.mark.parametrize("learn", LEARNERS)
@pytest.mark.parametrize(
    ("times", "step", "lag"),
    [
        (pd.date_range("2001", periods=600, freq="W"), "1 week", "2 weeks"),
        (pd.date_range("1901", periods=600, freq="QS"), "1 quarter", "2 quarters"),
        (range(0, 3000, 5), 'a rise of 5 in "time"', "2 steps"),
    ],
)
def test_a_series_says_what_a_step_is_and_what_was_removed(learn, times, step, lag):
    ads = pd.Series(NOISE[0, :600])
    sales = ads.shift(2, fill_value=0) + NOISE[1, :600] + np.arange(600) / 100
    found = learn(pd.DataFrame({"time": times, "ads": ads, "sales": sales}), time="time")
    page = Page(found)
    assert f"one step is {step}." in page["assumed"] and "a smooth trend" in page["assumed"]
    assert f'Higher "ads" goes with higher "sales" {lag} later.' in page["found"]
    assert f"{lag} earlier" in page["graph"] and "[t-" not in page["graph"] + page["links"]
    assert page.entry("time") == "time It gives the time of each row."
    assert f"ads[t-2] stands for ads {lag} earlier." in repr(found)


DESIGNS = {
    'weighted by "extra"': (np.random.default_rng(0).uniform(1, 3, 1500), "weights"),
    'as many cases as "extra"': (np.arange(1500) % 3 + 1, "counts"),
    'same "extra" belong to one unit': (np.arange(1500) // 10, "groups"),
}


@pytest.mark.parametrize("learn", LEARNERS)
@pytest.mark.parametrize("phrase", DESIGNS)
def test_the_design_is_among_the_assumptions(learn, phrase):
    cells, option = DESIGNS[phrase]
    page = Page(learn(COLLIDER.assign(extra=cells), **{option: "extra"}))
    assert phrase in page["assumed"] and "not used" not in page.entry("extra")


def test_a_pags_marks_are_in_words():
    x, y, hidden, *noise = np.random.default_rng(0).normal(size=(6, 4000))
    b = y + hidden + noise[1]
    data = pd.DataFrame({"x": x, "a": x + hidden + noise[0], "b": b, "y": y, "c": b + noise[2]})
    page = Page(lowcit.learn_pag(data))
    assert "Neither causes the other, and they share a hidden cause." in page.row("a", "b")
    assert '"a" is no cause of "x"; "x" causes "a", or they share' in page.row("x", "a")
    assert '"b" is a cause of "c", and they share no hidden cause.' in page.row("b", "c")
    assert "From the rows." in page.row("x", "a") and "unconfounded" not in page.html


@pytest.mark.parametrize(("forward", "head"), [(0.45, "hollow"), (0.8, "solid")])
def test_only_a_firm_direction_of_resamples_has_a_solid_head(forward, head):
    found = stability(COLLIDER)
    shares = {"frequency": 0.8, "forward": forward, "backward": 0.0, "undirected": 0.8 - forward}
    found = replace(found, edges=found.edges.assign(**shares))
    picture = found.to_html().partition('id="drawing"')[2].partition("</svg>")[0]
    assert re.findall(r'<polygon class="(\w+)"', picture) == [head, head]
    assert ("hollow" in found.to_dot()) == (head == "hollow")
    assert ("x ?> z" in repr(found)) == (head == "hollow")


def test_a_drawn_graph_opens_with_what_the_rows_hold_against_it():
    result = lowcit.from_graph([("x", "z"), ("x", "w")], COLLIDER.assign(w=NOISE[4]))
    page = Page(result)
    assert "1 is supported by the rows and 1 has no support" in page["found"]
    assert "has no support" in page.row("x", "w") and "is supported" in page.row("x", "z")
    assert re.search("[yz] and [yz]: They are related", page["conflicts-absent"])
    assert "x and w: They show no clear relation" in page["conflicts-required"]
    assert page.ids.index("conflicts-absent") < page.ids.index("picture")
    assert "lowcit found" not in page["found"] + repr(result) and "your graph" in repr(result)


def test_a_required_arrow_without_support_gets_no_chance():
    result = lowcit.learn(CHAIN.assign(w=NOISE[0, ::-1]), knowledge=lowcit.Knowledge([("a", "w")]))
    row = Page(result).row("a", "w")
    assert "has no support" in row and "%" not in row


def test_knowledge_that_the_rows_contradict_is_listed():
    forbidden = lowcit.Knowledge(forbidden=[("x", "z"), ("z", "x")])
    page = Page(lowcit.learn(COLLIDER, knowledge=forbidden))
    assert re.search("[xz] and [xz]: They are related", page["conflicts-forbidden"])
    page = Page(lowcit.learn(COLLIDER, order=list("zxy")))
    assert 'order puts "z" before "x"' in page["conflicts-direction"]


def test_leaks_are_listed_apart_from_the_links():
    result = lowcit.learn(CHAIN)
    assert "leaks" not in Page(result).ids and "leaks" not in repr(result)
    outcome = result.evidence.decisions[pair(0, 1)].outcome
    leaks = (Leak(0, 2, (1,), outcome), Leak(0, 5, (), outcome))
    leaky = replace(result, evidence=replace(result.evidence, leaks=leaks))
    page = Page(leaky)
    assert 'a and c: Noise in the measurement of "b" explains' in page["leaks"]
    assert "a and f: Something outside the table" in page["leaks"]
    assert "2 further relations" in page["found"] and page["links"] == Page(result)["links"]
    assert "see .leaks" in repr(leaky) and "see .leaks" in leaky._repr_html_()


DAG = nx.DiGraph(["ac", "bc"])


@pytest.mark.parametrize("learn", LEARNERS[:2])
@pytest.mark.parametrize(
    ("data", "options", "links"),
    [
        (COLLIDER, {"variant": "paper"}, "2 links"),
        (COLLIDER, {"score": None, "max_order": 0}, "2 links"),
        (COLLIDER[["x"]], {}, "no links"),
        (blank(DAG), {"test": Oracle(DAG)}, "2 links"),
    ],
)
def test_a_run_without_figures_shows_none(learn, data, options, links):
    found = learn(data, **options)
    page = Page(found)
    assert f"found {links}" in page["found"]
    assert not re.search(r"\bnan\b", page.html + repr(found), re.IGNORECASE)


def test_a_large_graph_is_drawn_in_part_and_says_what_it_leaves_out(monkeypatch):
    result = lowcit.learn(wide_table(500, 70)[0])
    edges = len(result.edges)
    assert sum(name.startswith("link-") for name in Page(result).ids) == edges
    assert f"see .edges for {edges - 20} more" in repr(result)
    monkeypatch.setattr("lowcit.reports.figure._MAX_EDGES", 30)
    monkeypatch.setattr(pages, "MAX_LINKS", 40)
    page = Page(result)
    assert f"the 30 strongest of the {edges} links" in page["picture"]
    assert f"the first 40 of the {edges} links" in page["links"]


def test_printing_needs_no_templates():
    code = (
        "import sys, numpy, lowcit; repr(lowcit.learn(numpy.random.default_rng(0).random((99, 2))))"
        "; sys.exit(bool({'jinja2', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
