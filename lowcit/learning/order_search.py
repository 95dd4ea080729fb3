"""`search_order`: the genetic orderer on its own."""

from numbers import Real
from typing import Any

from lowcit.graphs.orderings import Genetics
from lowcit.learning.learning import learn_draft
from lowcit.learning.options import Options
from lowcit.learning.orders import Ordering
from lowcit.learning.run import Run
from lowcit.learning.weighing import describe_order
from lowcit.support.arguments import check_choice, check_count

_FITNESSES = ("auto", "likelihood", "g", "paper")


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
    genetics = Genetics(
        crossover=_check_chance(crossover, "crossover"),
        mutation=None if mutation is None else _check_chance(mutation, "mutation"),
        population=None if population is None else check_count(population, "population"),
        generations=None if generations is None else check_count(generations, "generations"),
    )
    check_choice(fitness, "fitness", _FITNESSES)
    if fitness == "g":
        options["score"] = None
    checked = Options(order=None, variant="paper" if fitness == "paper" else "robust", **options)
    draft = learn_draft(data, Run.of(checked, genetics))
    if fitness == "likelihood" and not draft.is_scored:
        raise ValueError(
            f"The test {checked.test.name} has no likelihood on this table. Use fitness='g'."
        )
    return describe_order(draft)


def _check_chance(chance: Any, name: str) -> float:
    if not isinstance(chance, Real) or not 0 <= float(chance) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {chance!r}.")
    return float(chance)
