"""The three pictures: a graph, its difference from another, and a search's convergence."""

from __future__ import annotations

import base64
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from lowcit.drawing import styles
from lowcit.drawing.edges import Figures, Marks, Tiers
from lowcit.drawing.pictures import Picture, picture_of_difference, picture_of_graph
from lowcit.support.warnings import counted, silenced

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NODES = 1000
"""The most nodes in a picture. A larger graph is better laid out by Graphviz."""
_MAX_EDGES = 5000
"""The most edges in a picture, for the same reason."""
_MAX_INLINE_NODES = 100
"""The most nodes in an inline image, which a notebook draws unasked and so must be quick."""
_MAX_INLINE_EDGES = 200
"""The most edges in an inline image, for the same reason."""


def plot_graph(
    graph: nx.DiGraph,
    *,
    strength: Figures | None = None,
    strength_name: str | None = None,
    edge_probability: Figures | None = None,
    direction_probability: Figures | None = None,
    sign: Figures | None = None,
    marks: Marks | None = None,
    tiers: Tiers | None = None,
    hidden: Iterable[Hashable] = (),
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a graph of up to 1,000 nodes and 5,000 edges in layers, parents above children.

    The mappings are keyed by ``(source, target)``, and pairs that are not adjacent are ignored.
    An edge may be left out, or have NaN. The legend explains each look that occurs.

    Parameters
    ----------
    graph : networkx.DiGraph
        A pair of opposite arcs is drawn as one undirected edge.
    strength : mapping, optional
        Non-negative numbers, shown as line width. Either direction names an undirected edge.
        An edge with no number is dotted.
    strength_name : str, optional
        What the legend calls these numbers, such as "frequency". The default is "strength".
    edge_probability : mapping, optional
        The chance that the two are adjacent. Below 0.95 the edge is pale, and below 0.5 dashed too.
    direction_probability : mapping, optional
        The chance that the arrow points from source to target. Below 0.95 its head is hollow.
    sign : mapping, optional
        An edge is blue for 1, orange for -1 and grey for 0.
    marks : mapping, optional
        For a PAG: ``marks[a, b]`` is the mark at b's end, "tail", "arrow" or "circle".
    tiers : list of collections of nodes, optional
        Drawn as shaded rows, the first at the top. Edges within a tier give it more layers.
    hidden : collection of nodes, optional
        Drawn dashed and in italics.
    title : str, optional
        Shown literally, like the labels.
    ax : matplotlib.axes.Axes, optional
        Axes to scale the picture into. By default a new figure is sized to fit.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn in. Their `figure` can be saved.

    Examples
    --------
    >>> ax = plot_graph(nx.DiGraph([("H", "a"), ("H", "b")]), hidden=["H"])
    >>> sorted(label.get_text() for label in ax.texts)
    ['H', 'a', 'b']
    """
    picture = picture_of_graph(
        graph,
        strength=strength,
        strength_name=strength_name,
        edge_probability=edge_probability,
        direction_probability=direction_probability,
        sign=sign,
        marks=marks,
        tiers=tiers,
        hidden=hidden,
    )
    return _plot(picture, title, ax)


def plot_difference(
    graph: nx.DiGraph,
    reference: nx.DiGraph,
    *,
    names: tuple[str, str] = ("learned", "reference"),
    edge_probability: Figures | None = None,
    direction_probability: Figures | None = None,
    marks: Marks | None = None,
    reference_marks: Marks | None = None,
    tiers: Tiers | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw two graphs as one, marking each edge same, extra, missing or directed differently.

    The graphs are compared as given, not as equivalence classes. The legend counts each kind of
    edge, and all but "same" sum to the structural Hamming distance.

    Parameters
    ----------
    graph, reference : networkx.DiGraph
        The layers follow `reference`, while the marks follow `graph` wherever it has the edge.
        A node of either graph is drawn.
    names : pair of str
        What the legend calls the two graphs.
    edge_probability, direction_probability : mapping, optional
        For the edges of `graph`. Below 0.95 an edge is pale, and an arrowhead hollow.
    marks, reference_marks : mapping, optional
        The marks of each graph that is a PAG, as in `plot_graph`.
    tiers, title, ax : optional
        As in `plot_graph`.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn in. Their `figure` can be saved.
    """
    picture = picture_of_difference(
        graph,
        reference,
        names=names,
        edge_probability=edge_probability,
        direction_probability=direction_probability,
        marks=marks,
        reference_marks=reference_marks,
        tiers=tiers,
    )
    return _plot(picture, title, ax)


def to_html(graph: nx.DiGraph, *, title: str | None = None, **options: Any) -> str:
    """Draw a graph as an inline image, for a notebook or a page. pyplot is not involved.

    Parameters
    ----------
    graph : networkx.DiGraph
        A pair of opposite arcs is one undirected edge.
    title : str, optional
        Shown above the picture, literally.
    **options
        Those of `plot_graph`, except `ax`.

    Returns
    -------
    str
        An ``<img>`` element that holds a PNG. Beyond 100 nodes or 200 edges nothing is drawn,
        and it is a paragraph that says so.

    Examples
    --------
    >>> to_html(nx.DiGraph([("rain", "wet")])).startswith("<img ")
    True
    """
    picture = picture_of_graph(graph, **options)
    nodes = len(picture.texts)
    edges = len(picture.edges)
    size = f"{counted(nodes, 'node')} and {counted(edges, 'edge')}"
    if nodes > _MAX_INLINE_NODES or edges > _MAX_INLINE_EDGES:
        return f"<p>A graph of {size} is too large to show here. Plot it, or export it to DOT.</p>"
    from lowcit.drawing.canvas import render_png

    with silenced():
        png, width = render_png(picture, title)
    return (
        f'<img alt="A graph of {size}" width="{width}" style="max-width: 100%; height: auto" '
        f'src="data:image/png;base64,{base64.b64encode(png).decode()}">'
    )


def plot_convergence(
    history: Sequence[float] | np.ndarray, *, label: str = "fitness", ax: Axes | None = None
) -> Axes:
    """Draw the best fitness by generation, and mark where it reached its final value.

    Parameters
    ----------
    history : sequence of float
        One number a generation, counted from 0.
    label : str
        The name of the vertical axis.
    ax : matplotlib.axes.Axes, optional
        By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn in. Their `figure` can be saved.
    """
    check_axes(ax)
    try:
        values = np.asarray(history, dtype=float)
    except (TypeError, ValueError) as error:
        raise TypeError("history must be a sequence of numbers, one a generation.") from error
    if values.ndim != 1 or not np.isfinite(values).any():
        raise ValueError("history must hold one number a generation, at least one of them finite.")
    from matplotlib.ticker import MaxNLocator

    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
    finite = values[np.isfinite(values)]
    final = finite[-1]
    reached = int(np.argmax(values == final))
    ax.plot(values, drawstyle="steps-post", **styles.CURVE._asdict())
    note = f"{final:.7g} from generation {reached}"
    ax.plot(reached, final, "o", color=styles.CURVE.color, label=note)
    rising = final >= finite[0]
    ax.legend(loc="lower right" if rising else "upper right", fontsize="small")
    ax.set_xlabel("generation", **styles.LITERAL)
    ax.set_ylabel(str(label), **styles.LITERAL)
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    )
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", alpha=0.3)
    return ax


def _plot(picture: Picture, title: str | None, ax: Axes | None) -> Axes:
    check_axes(ax)
    nodes = len(picture.texts)
    edges = len(picture.edges)
    if nodes > _MAX_NODES or edges > _MAX_EDGES:
        raise ValueError(
            f"A picture holds at most {_MAX_NODES:,} nodes and {_MAX_EDGES:,} edges, and this "
            f"graph has {nodes:,} and {edges:,}. Export it to DOT with to_dot() and "
            "lay it out with Graphviz, or draw a subgraph."
        )
    from lowcit.drawing.canvas import draw

    return draw(picture, title, ax)


def check_axes(ax: object) -> None:
    """Refuse an `ax` argument that is neither None nor one matplotlib Axes."""
    if ax is not None:
        from matplotlib.axes import Axes

        if not isinstance(ax, Axes):
            raise TypeError(f"ax must be one matplotlib Axes or None, not a {type(ax).__name__}.")
