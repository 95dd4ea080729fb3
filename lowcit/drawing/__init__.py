"""Pictures of graphs and searches that need only matplotlib, and export to DOT and HTML."""

from lowcit.drawing.dot import to_dot
from lowcit.drawing.plots import plot_convergence, plot_difference, plot_graph, to_html

__all__ = ["plot_convergence", "plot_difference", "plot_graph", "to_dot", "to_html"]
