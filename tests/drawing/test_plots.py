import base64
import io
import math
import os
import re
import subprocess
import sys
from itertools import combinations

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest

from lowcit import LowcitWarning
from lowcit.drawing import plot_convergence, plot_difference, plot_graph, to_html

ARC = nx.DiGraph(["ab"])


def random_graph(seed):
    graph = nx.gnm_random_graph(14, 12 + 4 * seed, seed=seed, directed=True)
    return nx.relabel_nodes(graph, lambda v: "W" * (v * 7 % 19) + "\n" * (v % 5 == 0) + str(v))


def assert_labels_apart(ax, count):
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.texts if label.get_visible()]
    assert len(boxes) == count
    if ax.get_legend():
        boxes.append(ax.get_legend().get_window_extent())
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def painted(ax, gid):
    return next(collection for collection in ax.collections if collection.get_gid() == gid)


def legend(ax):
    return [label.get_text() for label in ax.get_legend().get_texts()]


@pytest.mark.parametrize("seed", range(3))
def test_labels_are_full_size_and_apart(seed):
    graph = random_graph(seed)
    ax = plot_graph(graph, strength={arc: n for n, arc in enumerate(graph.edges)}, title="t")
    assert_labels_apart(ax, 14)
    assert min(label.get_fontsize() for label in ax.texts) > 9.9


@pytest.mark.filterwarnings("ignore:The labels shrank")
@pytest.mark.parametrize("seed", range(3))
def test_labels_stay_apart_in_small_axes(seed):
    _, ax = plt.subplots(figsize=(3, 2.5))
    assert plot_difference(random_graph(seed), random_graph(seed + 1), ax=ax) is ax
    assert_labels_apart(ax, 14)


def test_labels_follow_a_resized_figure():
    ax = plot_graph(random_graph(0))
    ax.figure.set_size_inches(ax.figure.get_size_inches() / 3)
    assert_labels_apart(ax, 14)


def test_labels_that_cannot_fit_are_left_out_with_a_warning():
    _, ax = plt.subplots(figsize=(0.5, 0.5))
    with pytest.warns(LowcitWarning, match="more room"):
        plot_graph(nx.DiGraph([("W" * 200, "b")]), ax=ax)
    assert not ax.texts[0].get_visible()


@pytest.mark.parametrize(
    ("adjacency", "lines", "arrows"),
    [
        ({}, 0, 0),
        ({1: []}, 0, 0),
        ({1: [1]}, 1, 1),
        ({1: [], "1": [], (1, "é"): []}, 0, 0),
        ({1: [2], 2: [1, 3]}, 2, 1),
        ({1: [2], 2: [3], 3: [1]}, 3, 3),
    ],
)
def test_small_graphs(adjacency, lines, arrows):
    graph = nx.DiGraph(adjacency)
    ax = plot_graph(graph)
    assert_labels_apart(ax, len(graph))
    assert len(painted(ax, "edges").get_paths()) == lines
    assert len(painted(ax, "arrows").get_paths()) == arrows


def test_text_is_literal():
    texts = ["$a_b$", r"$\nonsense$", r"\$5", "_x"]
    graph = nx.path_graph(texts, nx.DiGraph)
    with plt.rc_context({"svg.fonttype": "none"}):
        ax = plot_difference(graph, graph, names=("$p$", "$q$"), title="$t^$")
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    for text in [*texts, "$t^$", "extra: only in $p$ (0)"]:
        assert f">{text}</text>" in svg.getvalue()


def test_usetex_is_ignored_and_settings_are_left_alone():
    with plt.rc_context({"text.usetex": True}):
        before = dict(plt.rcParams)
        ax = plot_graph(ARC, hidden=["a"], title="_")
        assert dict(plt.rcParams) == before
    assert not any(t.get_usetex() for t in [*ax.texts, ax.title, *ax.get_legend().get_texts()])


def test_strength_sets_width():
    graph = nx.DiGraph(["ab", "bc", "cb", "cd", "de", "ef"])
    strength = {("a", "b"): 0, ("c", "b"): 9, ("c", "d"): math.inf, ("d", "e"): math.nan}
    ax = plot_graph(graph, strength=strength)
    zero, nine, infinite, *_ = painted(ax, "edges").get_linewidth()
    assert 0 < zero < nine == infinite
    dotted = [dashes is not None for _, dashes in painted(ax, "edges").get_linestyle()]
    assert dotted == [False, False, False, True, True]
    assert legend(ax) == ["strength 0", "strength 9", "strength inf", "not measured"]


def test_the_legend_names_the_strength_literally():
    ax = plot_graph(ARC, strength={("a", "b"): 0.5}, strength_name="_$share^$")
    ax.figure.canvas.draw()
    assert legend(ax) == ["_$share^$ 0.5"]


def test_doubtful_edges_are_pale_and_unlikely_ones_dashed():
    probability = {("a", "b"): 0.95, ("c", "b"): 0.94, ("c", "d"): 0.4, ("d", "e"): math.nan}
    ax = plot_graph(nx.path_graph("abcde", nx.DiGraph), edge_probability=probability)
    lines = painted(ax, "edges")
    sure, doubtful, unlikely, unknown = lines.get_color()[:, :3].mean(axis=1)
    assert sure == unknown < doubtful - 0.3 == unlikely - 0.3
    assert [dashes is None for _, dashes in lines.get_linestyle()] == [True, True, False, True]
    assert legend(ax) == ["edge probability < 0.95", "edge probability < 0.5"]


def test_a_doubtful_direction_has_a_hollow_head():
    graph = nx.DiGraph(["ab", "bc", "cd", "de", "ed"])
    probability = {("a", "b"): 0.6, ("b", "c"): 0.95, ("d", "c"): 0.02, ("d", "e"): 0.5}
    for ax in (
        plot_graph(graph, direction_probability=probability),
        plot_difference(graph, graph, direction_probability=probability),
    ):
        white = (painted(ax, "arrows").get_facecolor() == 1).all(axis=1)
        assert white.tolist() == [True, False, False]
        assert legend(ax)[-1] == "direction probability < 0.95"


def test_what_is_certain_adds_nothing_to_the_legend():
    sure = {("a", "b"): 1}
    ax = plot_graph(ARC, edge_probability=sure, direction_probability=sure, sign={("a", "b"): 0})
    assert ax.get_legend() is None


def test_signs_are_colours():
    sign = {("a", "b"): 1, ("c", "b"): np.int8(-1), ("c", "d"): 0}
    ax = plot_graph(nx.path_graph("abcde", nx.DiGraph), sign=sign)
    positive, negative, zero, unknown = map(tuple, painted(ax, "edges").get_color())
    assert positive[2] > positive[0] and negative[0] > negative[2]
    assert positive != zero == unknown
    assert legend(ax) == ["positive", "negative"]


@pytest.mark.parametrize("graph", [ARC, ARC.reverse(), nx.DiGraph(["ab", "ba"])])
@pytest.mark.parametrize("at_a", ["tail", "arrow", "circle"])
@pytest.mark.parametrize("at_b", ["tail", "arrow", "circle"])
def test_each_mark_is_at_its_end(graph, at_a, at_b):
    ax = plot_graph(graph, marks={("a", "b"): at_b, ("b", "a"): at_a})
    drawn = {"a": "tail", "b": "tail"}
    for path in painted(ax, "arrows").get_paths():
        centre = path.vertices.mean(axis=0)
        nearest = min(ax.texts, key=lambda label: math.dist(centre, label.get_position()))
        drawn[nearest.get_text()] = "arrow" if len(path.vertices) == 4 else "circle"
    assert drawn == {"a": at_a, "b": at_b}


def test_a_difference_compares_marks_and_counts_doubtful_edges_too():
    graph, circle = nx.DiGraph(["ab", "bc"]), {("b", "a"): "circle"}
    ax = plot_difference(graph, graph, marks=circle, edge_probability={("b", "c"): 0.2})
    assert legend(ax)[:2] == ["same (1)", "directed differently, shown as in learned (1)"]
    assert legend(ax)[4:] == ["edge probability < 0.95", "head or tail unknown"]
    assert (
        legend(plot_difference(graph, graph, marks=circle, reference_marks=circle))[0] == "same (2)"
    )


def test_tiers_and_the_fullest_legend_fit_at_full_size():
    graph = nx.path_graph("abcdef", nx.DiGraph)
    arcs = list(graph.edges)
    ax = plot_graph(
        graph,
        strength=dict(zip(arcs, [1, 2, 3, 4], strict=False)),
        strength_name="conditional mutual information",
        edge_probability={arcs[0]: 0.8, arcs[1]: 0.1},
        direction_probability={arcs[0]: 0.6},
        sign={arcs[0]: 1, arcs[1]: -1},
        marks={("d", "c"): "arrow", ("e", "d"): "circle"},
        tiers=[["b"], [], {"a", "c"}],
        hidden=["f"],
    )
    assert [label.get_text() for label in ax.texts[6:]] == ["tier 1", "tier 3"]
    assert len(legend(ax)) == 13
    assert_labels_apart(ax, 8)
    assert min(label.get_fontsize() for label in ax.texts) > 9.9


def test_html_holds_an_opaque_image_and_no_user_text():
    with plt.rc_context({"figure.facecolor": "none"}):
        html = to_html(nx.DiGraph([('"><script>', "b")]), title="<b>", sign={})
    assert not plt.get_fignums()
    assert html.count("<") == 1
    image = plt.imread(io.BytesIO(base64.b64decode(re.search('base64,(.*)"', html)[1])))
    assert (image[0, 0] == 1).all()
    assert image[..., :3].min() < 0.2


@pytest.mark.parametrize("graph", [nx.empty_graph(101), nx.complete_graph(21)])
def test_html_declines_a_large_graph(graph):
    assert "too large to show" in to_html(graph.to_directed())


def test_hidden_nodes_look_different():
    ax = plot_graph(ARC, hidden=["b"])
    assert [label.get_style() for label in ax.texts] == ["normal", "italic"]
    assert [dashes is None for _, dashes in painted(ax, "nodes").get_linestyle()] == [True, False]
    assert legend(ax) == ["hidden"]


def test_difference_counts_and_styles():
    learned = nx.DiGraph(["ab", "cb", "cd", "dc", "de", "ef", "ag"])
    reference = nx.DiGraph(["ab", "bc", "cd", "de", "ed", "ah", "ha"])
    ax = plot_difference(learned, reference, names=("mine", "true"))
    assert legend(ax) == [
        "same (1)",
        "directed differently, shown as in mine (3)",
        "extra: only in mine (2)",
        "missing: only in true (1)",
    ]
    lines = painted(ax, "edges")
    assert len(set(map(str, lines.get_linestyle()))) == len(np.unique(lines.get_color(), axis=0))
    assert len(np.unique(lines.get_color(), axis=0)) == 4


def test_a_reversed_arrow_points_as_learned():
    ax = plot_difference(ARC.reverse(), ARC)
    tip = painted(ax, "arrows").get_paths()[0].vertices[0]
    a, b = (math.dist(tip, label.get_position()) for label in ax.texts)
    assert a < b


def test_convergence():
    ax = plot_convergence([-9, -4, -2, -2], label=r"$\score$")
    ax.figure.canvas.draw()
    assert ax.lines[0].get_xydata().tolist() == [[0, -9], [1, -4], [2, -2], [3, -2]]
    assert legend(ax) == ["-2 from generation 2"]
    assert ax.get_ylabel() == r"$\score$"


def test_another_process_draws_the_same_and_imports_lazily():
    arcs = list(random_graph(2).edges)
    script = (
        "import sys, networkx, lowcit.drawing\n"
        "assert not {'matplotlib', 'pgmpy', 'causallearn'} & set(sys.modules)\n"
        "lowcit.drawing.to_html(networkx.DiGraph(['ab']), strength={('a', 'b'): 1})\n"
        "assert 'matplotlib.pyplot' not in sys.modules\n"
        f"ax = lowcit.drawing.plot_graph(networkx.DiGraph({arcs[::-1]!a}))\n"
        "print([label.get_position() for label in ax.texts])"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7", "MPLBACKEND": "Agg"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == str([t.get_position() for t in plot_graph(nx.DiGraph(arcs)).texts])


def long_edges():
    graph = nx.path_graph(600, nx.DiGraph)
    graph.add_edges_from((tail, 599 - head) for tail in range(20) for head in range(20))
    return graph


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plot_graph(nx.Graph()), TypeError, "DiGraph"),
        (lambda: plot_graph(nx.empty_graph(1001, nx.DiGraph)), ValueError, "to_dot"),
        (lambda: plot_graph(nx.complete_graph(101, nx.DiGraph)), ValueError, "to_dot"),
        (lambda: plot_graph(long_edges()), ValueError, "long edges"),
        (lambda: plot_graph(ARC, hidden=["z"]), ValueError, "'z'"),
        (lambda: plot_graph(ARC, hidden="a"), TypeError, "collection"),
        (lambda: plot_graph(ARC, strength=[1]), TypeError, "dict"),
        (lambda: plot_graph(ARC, strength={"a": 1}), TypeError, "pairs"),
        (lambda: plot_graph(ARC, strength={("a", "b"): "1"}), TypeError, "number"),
        (lambda: plot_graph(ARC, strength={("a", "b"): -1}), ValueError, "negative"),
        (lambda: plot_graph(ARC, edge_probability={("a", "b"): 80}), ValueError, "0 to 1"),
        (lambda: plot_graph(ARC, direction_probability={("a", "b"): -1}), ValueError, "0 to 1"),
        (lambda: plot_graph(ARC, sign={("a", "b"): 0.3}), ValueError, "1, -1 or 0"),
        (lambda: plot_graph(ARC, marks={("a", "b"): "o"}), ValueError, "'circle'"),
        (lambda: plot_graph(ARC, tiers=["a", "b"]), TypeError, "collection"),
        (lambda: plot_graph(ARC, tiers=[["z"]]), ValueError, "'z'"),
        (lambda: plot_graph(ARC, tiers=[["a"], ["a"]]), ValueError, "more than one tier"),
        (lambda: plot_graph(ARC, ax=[]), TypeError, "Axes"),
        (lambda: plot_difference(ARC, None), TypeError, "reference"),
        (lambda: plot_difference(ARC, ARC, names="ab"), ValueError, "pair"),
        (lambda: plot_difference(ARC, nx.DiGraph([(0, 1)])), ValueError, "share no node"),
        (lambda: plot_convergence([]), ValueError, "one number"),
        (lambda: plot_convergence(["a"]), TypeError, "numbers"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_figure(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert not plt.get_fignums()
