"""Deriving a model's constraints from its graph: all of them if it is small, else local ones."""

import itertools
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from lowcit.latent.algebra.constraint import Constraint, RankConstraint
from lowcit.latent.algebra.margins import MarginSearch
from lowcit.latent.algebra.projection import MAX_MARGIN, MIN_MARGIN, Projection
from lowcit.latent.linear.model import LinearModel, as_any_model
from lowcit.latent.linear.treks import derive_minors
from lowcit.latent.model import LatentModel
from lowcit.support.arguments import check_count

MAX_CONSTRAINTS = 2_000
"""The most constraints that are derived by default, since each is a test to make and adjust for."""
_MAX_WHOLE_CELLS = 1_024
"""The most cells of an observed table that is searched whole, and not in small margins."""


class Derivation(NamedTuple):
    """A model's constraints, and whether the search for them met no limit."""

    constraints: tuple[Any, ...]
    """Each a `Constraint` or, for a linear model, a `VanishingMinor`."""
    exhaustive: bool


def constraints(model: Any, *, max_constraints: int = MAX_CONSTRAINTS) -> list[Any]:
    """The constraints that a model's graph puts on its observed table.

    Each has a `kind` ("independence", "rank", "verma" or "inequality"), prints in words, and
    gives its `polynomials()`. They need not define the model; see `coverage`.

    With up to 4 observed variables, or up to 8 and 1,024 cells, the list holds every constraint
    of these kinds that no other plainly implies. A larger model gets independences between pairs,
    nearest first, and the other kinds on small groups within each district, up to
    `max_constraints` in all.

    A `LinearModel` has vanishing minors of its covariance, whose `kind` is "independence", "tetrad"
    or "minor". With up to 9 columns, the list holds all that no smaller one implies. A wider model
    gets its smallest minors, and others drawn from all its parts.

    Parameters
    ----------
    model : LatentModel, LinearModel or pgmpy network
        Of a network, the structure and cardinalities are used.
    max_constraints : int
        The most that are derived.

    Returns
    -------
    list of RankConstraint and InstrumentalInequality, or of VanishingMinor
        The equations first.

    Examples
    --------
    >>> constraints(LatentModel.naive_bayes(2, {"A": 3, "B": 3}))
    [the table of A against B has rank at most 2]
    """
    limit = check_count(max_constraints, "max_constraints")
    model = as_any_model(model)
    if isinstance(model, LinearModel):
        return list(derive_minors(model, limit)[0])
    return list(derive(model, limit).constraints)


def is_small(model: LatentModel) -> bool:
    """Whether all the constraints are searched for, rather than local ones."""
    observed = len(model.visible)
    if observed <= MIN_MARGIN:
        return True
    return observed <= MAX_MARGIN and model.cells(model.visible) <= _MAX_WHOLE_CELLS


@lru_cache(maxsize=32)
def derive(model: LatentModel, limit: int) -> Derivation:
    """Up to `limit` constraints, the equations first. Inequalities may take a tenth of them."""
    projection = Projection(model)
    most_inequalities = (limit + 9) // 10
    inequalities = list(itertools.islice(projection.instruments(limit), most_inequalities))
    if not is_small(model):
        equations = _local_equations(model, projection, limit, room=limit - len(inequalities))
        return Derivation((*equations, *inequalities), exhaustive=False)
    search = MarginSearch(model)
    derived: tuple[Constraint, ...] = (*search.constraints(list(model.visible)), *inequalities)
    return Derivation(derived[:limit], exhaustive=len(derived) <= limit and not search.cut_short)


def _local_equations(
    model: LatentModel, projection: Projection, limit: int, room: int
) -> list[RankConstraint]:
    """Independences between pairs, then other constraints on small margins: `room` at most."""
    independences = list(itertools.islice(projection.independences(attempts=2 * limit), limit))
    # The search stops in time to leave half of the room to independences, if they need that much.
    wanted = room - min(len(independences), room // 2)
    search = MarginSearch(model)
    distinct: dict[RankConstraint, None] = {}
    for margin in _margins_in_turn(model, projection):
        if search.spent or len(distinct) >= wanted:
            break
        for constraint in search.constraints(margin):
            if constraint.kind != "independence":
                distinct[constraint] = None
    others = list(distinct)[:room]
    return independences[: room - len(others)] + others


def _margins_in_turn(model: LatentModel, projection: Projection) -> Iterator[list[int]]:
    """A margin from each district in turn, so that none uses up the room."""
    by_district = [projection.margins(district) for district in model.districts()]
    for turn in itertools.zip_longest(*by_district):
        yield from (margin for margin in turn if margin is not None)
