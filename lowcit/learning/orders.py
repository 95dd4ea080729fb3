"""`search_order`: the genetic orderer on its own."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from lowcit import drawing
from lowcit.graphs.orderings import Genetics
from lowcit.learning.options import Options
from lowcit.learning.oracles import learn_structure
from lowcit.learning.recipes import Structure
from lowcit.support.arguments import check_choice, check_count

_FITNESSES = ("auto", "likelihood", "g", "paper")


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


def search_order(
    data: Any,
    *,
    fitness: str = "auto",
    population: int | None = None,
    generations: int | None = None,
    crossover: float = 1.0,
    mutation: float | None = None,
    **options: Any,
) -> Ordering:
    """Search for an ordering of the columns, causes before effects as far as data can tell.

    With the same arguments this is the ordering that `learn` finds.

    Parameters
    ----------
    data : DataFrame or 2-D array
        As in `learn`.
    fitness : "auto", "likelihood", "g" or "paper"
        "likelihood" is the score. "g" counts the statements of order 0 and 1 on which the data
        and the refined graph differ. "auto" is the first, unless the test is an oracle. "paper"
        is section 2.7 of the paper: g of the prior graph, with the paper's test.
    population : int, optional
        The default is 1 to 6 for the likelihood, by the table's width and density, and 61 for g.
    generations : int, optional
        The most to run: by default 100 for the likelihood, and 1,000 for g.
    crossover : float
        The chance that two members are crossed.
    mutation : float, optional
        For the likelihood, the share of untried arrows that a generation reverses (1). For g,
        each node's chance of moving (0.05).
    **options
        As in `learn`: `alpha`, `test`, `knowledge`, `kinds`, `score`, `penalty`, `counts`,
        `weights`, `interventions`, `random_state`, `n_jobs` and `show_progress`.

    Returns
    -------
    Ordering
        The ordering, its fitness and the history of the search.
    """
    for name, chance in (("crossover", crossover), ("mutation", mutation or 0)):
        if not isinstance(chance, Real) or not 0 <= float(chance) <= 1:
            raise ValueError(f"{name} must be a number from 0 to 1, not {chance!r}.")
    genetics = Genetics(
        None if population is None else check_count(population, "population"),
        None if generations is None else check_count(generations, "generations"),
        float(crossover),
        None if mutation is None else float(mutation),
    )
    variant = "paper" if check_choice(fitness, "fitness", _FITNESSES) == "paper" else "robust"
    options |= {"score": None} if fitness == "g" else {}
    checked = Options(order=None, variant=variant, **options)
    structure = learn_structure(data, checked, genetics)
    if fitness == "likelihood" and structure.score is None:
        raise ValueError(
            f"The test {checked.test.name} has no likelihood on this table. Use fitness='g'."
        )
    return describe_order(structure)


def describe_order(structure: Structure) -> Ordering:
    order = [structure.problem.dataset.labels[node] for node in structure.refiner.order]
    measure = "g" if structure.score is None else "likelihood"
    return Ordering(order, structure.history[-1], measure, structure.history)
