import networkx as nx
import pydot
import pytest

from lowcit.drawing import to_dot


def test_directions_strengths_and_hidden_nodes():
    graph = nx.DiGraph(["cb", "bc", "ab"])
    graph.add_node("é d")
    assert to_dot(graph, strength={("c", "b"): 4, ("b", "a"): 1}, hidden=["a"]).splitlines() == [
        "digraph {",
        "  node [shape=box, style=rounded];",
        '  "a" [style="rounded,dashed"];',
        '  "b";',
        '  "c";',
        '  "é d";',
        '  "a" -> "b";',
        '  "b" -> "c" [dir=none, penwidth=3.60, tooltip="4"];',
        "}",
    ]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("a\\", r"a\\"),
        (r"\N", r"\\N"),
        ('a "b"', r"a \"b\""),
        ("a\nb", r"a\nb"),
        ("&lt;", "&amp;lt;"),
        *((text, text) for text in ["<b>", "a:b", "Node", "a,b", "", "#1"]),
    ],
)
def test_awkward_text_goes_in_a_label(text, written):
    assert f'"#0" [label="{written}"];' in to_dot(nx.DiGraph({text: []}))


def test_labels_that_print_alike_stay_two_nodes():
    dot = to_dot(nx.DiGraph([("1", 1)]))
    assert dot.count('[label="1"]') == 2
    assert '"#1" -> "#0";' in dot


def parsed(graph, **options):
    (dot,) = pydot.graph_from_dot_data(to_dot(graph, **options))
    edges = {
        e.get_source()[1] + e.get_destination()[1]: e.get_attributes() for e in dot.get_edges()
    }
    return dot, edges


def test_doubt_and_signs_show_and_are_explained():
    dot, edges = parsed(
        nx.path_graph("abcd", nx.DiGraph),
        strength={("a", "b"): 1},
        strength_name='"]; x -> y; \\',
        edge_probability={("a", "b"): 0.99, ("b", "c"): 0.7, ("c", "d"): 0.3},
        direction_probability={("a", "b"): 0.6, ("b", "c"): 1},
        sign={("a", "b"): -1},
    )
    assert [edge.get("arrowhead") for edge in edges.values()] == ["empty", None, None]
    assert [edge.get("style") for edge in edges.values()] == [None, None, "dashed"]
    assert edges["ab"]["color"] != edges["bc"]["color"] == edges["cd"]["color"]
    assert (edges["bc"]["edge_probability"], edges["ab"]["sign"]) == ('"0.7"', '"-1"')
    assert dot.get_label()[1:-1].split(r"\n") == [
        r"width: \"]; x -> y; \\",
        "orange: negative",
        "pale: edge probability < 0.95",
        "dashed: edge probability < 0.5",
        "hollow head: direction probability < 0.95",
    ]


def test_marks():
    marks = {("a", "b"): "circle", ("b", "a"): "arrow", ("c", "b"): "arrow", ("c", "d"): "circle"}
    assert parsed(nx.path_graph("abcd", nx.DiGraph), marks=marks)[1] == {
        "ba": {"dir": "both", "arrowtail": "odot"},
        "bc": {"dir": "both", "arrowtail": "normal"},
        "cd": {"arrowhead": "odot"},
    }


def test_tiers_are_clusters_and_add_no_edge():
    dot, edges = parsed(nx.DiGraph(["ac", "bc", "cd", "de"]), tiers=[["a", "b"], ["c", "d"]])
    assert set(edges) == {"ac", "bc", "cd", "de"}
    assert [
        (tier.get("rank"), [node.get_name() for node in tier.get_nodes()])
        for tier in dot.get_subgraphs()
    ] == [("same", ['"a"', '"b"']), (None, ['"c"', '"d"'])]


def test_no_size_limit():
    assert to_dot(nx.path_graph(1500, nx.DiGraph)).count("->") == 1499
