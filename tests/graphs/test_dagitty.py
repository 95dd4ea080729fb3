"""dagitty's text. The expected graphs are those that R's dagitty 0.3.4 reads from the same text."""

import json
import shutil
import subprocess

import networkx as nx
import pytest

from lowcit.graphs.dagitty import read_dagitty, spell_names, to_dagitty

TEXTS = {
    "a -> b": ["ab"],
    "dag{a->b<-c;d}": ["ab", "cb"],
    "digraph { a -> b a -> c }": ["ab", "ac"],
    "dag { d -> {e f} }": ["de", "df"],
    "dag { {i j} -> {k -> l} }": ["ik", "il", "jk", "jl", "kl"],
    'dag g {\nbb="0,0,1,1"\na [exposure,pos="-1.5,2"]\nb [outcome]\na -> b [beta=-.3]\n}\n': ["ab"],
    'dag { 2007 -> x.y <- "a;b->{" }': [("2007", "x.y"), ("a;b->{", "x.y")],
    r'dag { "q\"x" -> "u\v" -> "é[t-1]" }': [('q"x', r"u\v"), (r"u\v", "é[t-1]")],
    "dag { }": [],
}
AWKWARD = [1, "1", ("a", 2), "node", "node_", "graph", "dag", "constructor", "__proto__", "a\nb"]
AWKWARD += ["a b", "end\\", 'mid\\"dle', '"', "é", "-1", "x -> y", "}", "ads[t-2]", "it's"]
R_SCRIPT = """
for (text in jsonlite::fromJSON(file("stdin"))) {
    graph <- dagitty::dagitty(text)
    arrows <- dagitty::edges(graph)
    found <- list(nodes = names(graph), tails = as.character(arrows$v))
    found$heads <- as.character(arrows$w)
    cat(jsonlite::toJSON(c(found, list(text = as.character(graph)))), "\n")
}
"""


@pytest.mark.parametrize("text", TEXTS)
def test_a_text_is_read(text):
    assert set(read_dagitty(text).edges) == set(map(tuple, TEXTS[text]))


def test_awkward_labels_go_both_ways():
    dag = nx.path_graph(AWKWARD, nx.DiGraph)
    dag.add_node("alone")
    names = spell_names(dag)
    assert [names[label] for label in ("1", "node_", "a b", "é")] == ["1", "node_", "a b", "é"]
    assert nx.utils.graphs_equal(read_dagitty(to_dagitty(dag)), nx.relabel_nodes(dag, names))
    assert len(set(names.values())) == len(dag)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dag { a <-> b }", "'a' <-> 'b', which is no arrow"),
        ("pdag { a -- b }", "'a' -- 'b', which is no arrow"),
        ("pag { a @-> b }", "'a' @-> 'b', which is no arrow"),
        ("dag { a -> b", "text ends, where"),
        ("dag { a [pos", "text ends, where"),
        ("dag {\na -> }", "has '}' on line 2"),
        ('dag { "a -> b }', "has '\"' on line 1"),
        ("dag { weight(kg) -> b }", "double quotes"),
    ],
)
def test_a_bad_text_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        read_dagitty(text)


def test_r_reads_and_writes_the_same_graphs():
    has_dagitty = ["Rscript", "-e", "library(dagitty)"]
    if not shutil.which("Rscript") or subprocess.run(has_dagitty, capture_output=True).returncode:
        pytest.skip("It needs R with the package dagitty.")
    texts = [*TEXTS, to_dagitty(nx.path_graph(AWKWARD, nx.DiGraph))]
    options = {"input": json.dumps(texts), "capture_output": True, "encoding": "utf-8"}
    lines = subprocess.run(["Rscript", "-e", R_SCRIPT], **options, check=True).stdout.splitlines()
    for text, found in zip(texts, map(json.loads, lines), strict=True):
        for graph in read_dagitty(text), read_dagitty(*found["text"]):
            assert set(graph) == set(found["nodes"])
            assert set(graph.edges) == set(zip(found["tails"], found["heads"], strict=True))
