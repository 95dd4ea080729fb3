"""`Ordering`: what a search for an ordering found."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from lowcit import drawing


@dataclass(frozen=True)
class Ordering:
    """The best ordering that a search found.

    Attributes
    ----------
    order : list of labels
        The columns, causes before effects as far as the data can tell.
    fitness : float
        The ordering's value.
    measure : str
        "likelihood", in nats, where higher is better; or "g", where lower is.
    history : list of float
        The best fitness at the start and after each generation.
    """

    order: list[Hashable]
    fitness: float
    measure: str
    history: list[float] = field(repr=False)

    def plot(self, ax: Any = None) -> Any:
        """Draw the history.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Axes to draw in. By default a new figure is made.

        Returns
        -------
        matplotlib Axes
            The axes drawn in. Their `figure` can be saved.
        """
        label = "statements wrong (g)" if self.measure == "g" else "penalised log-likelihood"
        return drawing.plot_convergence(self.history, label=label, ax=ax)
