"""How many dimensions a model has: by its parameters, by its table, and in truth."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from lowcit.latent.algebra import exact
from lowcit.latent.algebra.closed_forms import ClosedForm, closed_form, flattening_bound
from lowcit.latent.model import LatentModel, as_model
from lowcit.networks.structure import Layout, TooLargeError
from lowcit.support.warnings import listed

MAX_DISTRICT_PARAMETERS = 5_000
"""The most free parameters of a district whose rank is computed, at a cost of their cube."""
_SLOW_PARAMETERS = 1_000
"""The free parameters of a model beyond which a formula is preferred to the slow exact rank."""


@dataclass(frozen=True)
class Dimensions:
    """A model's dimensions. None counts the direction in which probabilities sum to one.

    Attributes
    ----------
    standard : int
        The free parameters of the conditional tables.
    complete : int
        The cells of the observed table, less one.
    effective : int
        The dimension of the set of observed distributions that the model allows.
    closed_form : named tuple or None
        The ``name`` and ``dimension`` of the formula in Garcia (2004) that applies, if one does.
    flattening_bound : int or None
        The paper's upper bound dp, for a latent class model.
    """

    standard: int
    complete: int
    effective: int
    closed_form: ClosedForm | None
    flattening_bound: int | None

    @property
    def expected(self) -> int:
        """The smaller of the standard and the complete dimension."""
        return min(self.standard, self.complete)

    @property
    def codimension(self) -> int:
        """How many independent equations the model imposes: its degrees of freedom."""
        return self.complete - self.effective

    @property
    def defective(self) -> bool:
        """Whether the effective dimension is less than the expected one."""
        return self.effective < self.expected

    @property
    def identifiable(self) -> bool:
        """Whether the observed table fixes generic parameters, up to finitely many choices."""
        return self.effective == self.standard

    def __str__(self) -> str:
        complete = f"{self.complete:,}" if self.complete < 10**15 else "over 10^15"
        defective = "defective" if self.defective else "not defective"
        identifiable = "locally identifiable" if self.identifiable else "not locally identifiable"
        sentences = [
            f"Effective dimension {self.effective:,} (standard {self.standard:,}, complete "
            f"{complete}): {defective}, and the parameters are {identifiable}."
        ]
        if self.closed_form is not None:
            sentences.append(f"Closed form: {self.closed_form.name}.")
        if self.flattening_bound is not None and self.flattening_bound < self.expected:
            sentences.append(f"Flattening bound: {self.flattening_bound:,}.")
        return " ".join(sentences)


def dimensions(model: Any) -> Dimensions:
    """The standard, complete, expected and effective dimensions of a model.

    Parameters
    ----------
    model : LatentModel or pgmpy network
        Of a network, the structure and cardinalities are used.

    Returns
    -------
    Dimensions
        It prints as a sentence.

    Examples
    --------
    >>> sizes = dimensions(LatentModel.naive_bayes(3, dict.fromkeys("ABCD", 2)))
    >>> sizes.standard, sizes.complete, sizes.effective, sizes.defective
    (14, 15, 13, True)
    """
    model = as_model(model)
    return Dimensions(
        standard=model.free_parameters(model.order),
        complete=model.cells(model.visible) - 1,
        effective=effective_dimension(model),
        closed_form=closed_form(model),
        flattening_bound=flattening_bound(model),
    )


def effective_dimension(model: Any) -> int:
    """The rank of the Jacobian of the observed table at generic parameters.

    It is found exactly, modulo a prime, for each district, at a cost that follows the district's
    treewidth and the cube of its parameters. Past 1,000 parameters a closed form is used if one
    applies.

    Parameters
    ----------
    model : LatentModel or pgmpy network
        Of a network, the structure and cardinalities are used.

    Returns
    -------
    int
        The dimension of the set of observed distributions that the model allows.

    Examples
    --------
    >>> effective_dimension(LatentModel.naive_bayes(2, {"A": 3, "B": 3}))
    7
    """
    model = as_model(model)
    if model.free_parameters(model.order) > _SLOW_PARAMETERS:
        formula = closed_form(model)
        if formula is not None:
            return formula.dimension
    return jacobian_rank(model)


def has_dimension(model: LatentModel) -> bool:
    """Whether the model is within the limit of `effective_dimension`."""
    return closed_form(model) is not None or not _oversized_districts(model)


@lru_cache(maxsize=1024)
def jacobian_rank(model: LatentModel) -> int:
    """The effective dimension by exact ranks alone, with no formula."""
    oversized = _oversized_districts(model)
    if oversized:
        hidden = [label for label in model.labels(oversized[0]) if label in model.hidden]
        raise TooLargeError(
            f"The model is too large: the nodes joined by {listed(hidden)} have more than "
            f"{MAX_DISTRICT_PARAMETERS:,} free parameters, the limit for an effective "
            "dimension. Use fewer states, parents or children there."
        )
    return sum(_district_rank(model, district) for district in model.districts())


def _oversized_districts(model: LatentModel) -> list[list[int]]:
    """The districts whose rank would cost too much. A lone node needs no rank."""
    joined = (district for district in model.districts() if len(district) > 1)
    return [nodes for nodes in joined if model.free_parameters(nodes) > MAX_DISTRICT_PARAMETERS]


def unidentifiable(model: LatentModel, district: list[int]) -> dict[int, np.ndarray]:
    """For each table of a district, the entries that generic data of any size leave open."""
    layout = Layout(model, district)
    if _district_rank(model, district) == model.free_parameters(district):
        return layout.tables(np.zeros(layout.size, np.bool_))
    free_moves = exact.null_space(next(_jacobians(model, district)))
    last = exact.last_entries(layout)
    moves = np.zeros((len(free_moves), layout.size), np.int64)
    moves[:, np.delete(np.arange(layout.size), last)] = free_moves
    # A distribution's last entry moves unless the moves of the others cancel.
    moves[:, last] = layout.totals(moves) % exact.PRIME
    return layout.tables(np.count_nonzero(moves, axis=0) > 0)


def _district_rank(model: LatentModel, district: list[int]) -> int:
    parameters = model.free_parameters(district)
    if len(district) == 1 or parameters == 0:
        return parameters
    # An unlucky draw can only lower the rank, so a second is needed only below the bound.
    rank = 0
    for jacobian in itertools.islice(_jacobians(model, district), 2):
        rank = max(rank, exact.rank(jacobian))
        if rank == len(jacobian) - exact.SPARE_ROWS:
            break
    return rank


def _jacobians(model: LatentModel, district: list[int]) -> Iterator[np.ndarray]:
    """At random points, a few more combinations of the Jacobian's rows than its rank can be."""
    mentioned = {axis for node in district for axis in model.family(node)}
    observed = sorted(mentioned.intersection(model.visible))
    outside_parents = set(observed).difference(district)
    free_cells = model.cells(observed) - model.cells(outside_parents)
    rows = min(model.free_parameters(district), free_cells) + exact.SPARE_ROWS
    total = exact.WeightedSum(model, district, scopes=[[node] for node in observed])
    rng = np.random.default_rng(0)
    while True:
        parameters = total.draw(rng)
        weights_by_row = rng.integers(exact.PRIME, size=(rows, total.weight_count))
        yield np.array([total.by_parameters(parameters, weights) for weights in weights_by_row])
