"""A DAG on the columns and some hidden nodes, and its fit with every unknown cell summed out.

A `LatentDraft` is a structure with a completed table. Its `fit` gives a `LatentNetwork`, whose
`completed` draws the unknown cells anew and so gives a draft again. A *district* is a group of
nodes that arrows out of hidden nodes connect; on a complete table, each is fitted by itself.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import entr, xlogy

from lowcit.graphs.dags import arrows_of, nearest_order
from lowcit.latent.algebra.dimension import effective_dimension
from lowcit.latent.model import LatentModel
from lowcit.latent.suggestions.table import SearchTable
from lowcit.networks.em import Effort, maximise
from lowcit.networks.inference import WORK_FOR_A_PASS, Inference
from lowcit.networks.likelihood import DistrictLikelihood
from lowcit.networks.structure import Structure, Tables, TooLargeError, conditional
from lowcit.scores.expected import MAX_FAMILY_CELLS

Parents = tuple[frozenset[int], ...]

MAX_PARAMETERS = 2_500
"""A hidden node and its children have at most this many parameters, to limit the cost of a fit."""
ROUGH = Effort(restarts=0, max_iter=24, tolerance=0.05)
"""A move is tried with this little EM, since most moves are discarded."""
FINE = Effort(restarts=0, max_iter=120, tolerance=2e-3)
"""A network whose score may decide a verdict gets this much EM."""
TINY = 1e-9
"""This much keeps a zero out of a logarithm or a divisor, and is too little to change a count."""
_MAX_STATES = 16
"""A hidden node has at most this many states, which ends the growth of a continuous cause."""
_MAX_PRODUCTS_PER_ROW = 20_000
"""A district whose EM step takes more multiplications for each row is too slow to search among."""
_PSEUDO_CASES = 0.05
"""The tables that EM starts from are smoothed by this many cases, since it cannot move a zero."""
_STEPS_PER_PASS = 6
"""A pass that sums out missing cells is dear, so it counts as this many steps of an `Effort`."""
_TOLERANCES_PER_PASS = 50
"""For the same reason, such a pass must gain this many times the tolerance of an `Effort`."""
_STEPS_TO_COME = 5
"""A few further steps gain at most about so many times what one does on the expected counts."""
_ROWS_PER_ALLOWANCE = 2_000
"""Rows with gaps are summed out one by one, so the limit on work grows with each so many rows."""


class FittedDistrict(NamedTuple):
    """The tables of a district, or of a column that is in none."""

    tables: Tables
    log_likelihood: float
    """It is of no use on a table with gaps, whose likelihood does not split by districts."""


@dataclass(frozen=True, eq=False)
class LatentDraft:
    """A structure, with a completed table from which a search or a fit can start."""

    table: SearchTable
    parents: Parents
    sizes: tuple[int, ...]
    """Each node's number of states."""
    codes: np.ndarray
    """[node, draw], with no cell unknown."""
    fitted: dict[Hashable, FittedDistrict] = field(default_factory=dict)
    """Earlier fits by their families and states, which spare the districts that a move leaves."""

    @property
    def nodes(self) -> range:
        return range(len(self.sizes))

    @property
    def hidden(self) -> range:
        return range(self.table.width, len(self.sizes))

    @cached_property
    def order(self) -> list[int]:
        """A topological order, which is empty if there is a cycle."""
        return nearest_order(self.nodes, arrows_of(self.parents)) or []

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.sizes, map(sorted, self.parents))

    def below(self, node: int) -> list[int]:
        """A node's children, hidden ones too."""
        return [child for child, parents in enumerate(self.parents) if node in parents]

    def children(self, node: int) -> list[int]:
        """The columns among a node's children."""
        return [child for child in self.below(node) if child < self.table.width]

    def blanket(self, node: int) -> set[int]:
        """A node's Markov blanket: its parents, its children and their other parents."""
        below = self.below(node)
        return set(below).union(*(self.parents[other] for other in (node, *below))) - {node}

    def family(self, node: int) -> list[int]:
        """A node's parents and then the node, as the axes of its table."""
        return [*sorted(self.parents[node]), node]

    def cells(self, nodes: Iterable[int]) -> int:
        """The size of the joint table of these nodes."""
        return math.prod([self.sizes[node] for node in nodes])

    def parameters(self, nodes: Iterable[int]) -> int:
        """The free parameters in the conditional tables of these nodes."""
        return sum((self.sizes[node] - 1) * self.cells(self.parents[node]) for node in nodes)

    @cached_property
    def districts(self) -> list[list[int]]:
        """The groups of nodes that arrows out of hidden nodes connect."""
        groups = nx.utils.UnionFind()
        for node in self.hidden:
            groups.union(node, *self.below(node))
        return sorted(map(sorted, groups.to_sets()))

    @cached_property
    def structure_cost(self) -> float:
        """The nats that it takes to name each set of parents, and each hidden node's neighbours.

        Without it, the best of the many observed DAGs wins by having been picked from so many.
        """
        hidden = set(self.hidden)
        set_sizes = [len(parents - hidden) for parents in self.parents]
        set_sizes += [len(self.children(node)) for node in hidden]
        naming_columns = math.fsum(_nats_to_choose(size, self.table.width) for size in set_sizes)
        naming_hidden = sum(
            _nats_to_choose(len(self.parents[node] & hidden), len(hidden)) for node in hidden
        )
        return naming_hidden + naming_columns

    @cached_property
    def cost(self) -> float:
        """The nats that the score charges for the parameters and the structure."""
        return self.table.penalty * self.parameters(self.nodes) + self.structure_cost

    @property
    def workable(self) -> bool:
        """Whether it is acyclic, within the limits, and leads from no tier to an earlier one."""
        if not self.order:
            return False
        if any(self.cells(self.family(node)) > MAX_FAMILY_CELLS for node in self.nodes):
            return False
        for node in self.hidden:
            if not self.children(node) or self.sizes[node] > _MAX_STATES:
                return False
            if self.parameters([node, *self.below(node)]) > MAX_PARAMETERS:
                return False
        return self._keeps_tiers()

    def _keeps_tiers(self) -> bool:
        """Whether no path through hidden nodes leads from a tier to an earlier one."""
        # A hidden node takes the latest tier among its parents. No tier is written as -1.
        tier = dict(enumerate(self.table.rules.tier.tolist()))
        for node in self.order:
            if node in self.hidden:
                tier[node] = max((tier[parent] for parent in self.parents[node]), default=-1)
                if any(0 <= tier[child] < tier[node] for child in self.children(node)):
                    return False
        return True

    def cell_of_draws(self, nodes: Sequence[int]) -> np.ndarray:
        """Each draw's cell in the table of these nodes."""
        # The narrowest integers are the quickest to add.
        cells = self.codes[nodes[0]].astype(np.uint16 if self.cells(nodes) < 2**16 else np.intp)
        for node in nodes[1:]:
            cells *= self.sizes[node]
            cells += self.codes[node]
        return cells.astype(np.intp, copy=False)

    def counts(self, nodes: Sequence[int]) -> np.ndarray:
        """The expected counts, with an axis for each node."""
        counts = np.bincount(self.cell_of_draws(nodes), self.table.draw_mass, self.cells(nodes))
        return counts.reshape([self.sizes[node] for node in nodes])

    def columns_like(self, node: int) -> list[int]:
        """The columns around a hidden node, from the one that it most nearly determines."""

        def share_of_entropy_left(column: int) -> float:
            joint = self.counts([node, column]) / self.table.mass.sum()
            given_node = entr(joint).sum() - entr(joint.sum(axis=1)).sum()
            marginal = entr(joint.sum(axis=0)).sum()
            return float(given_node / max(marginal, TINY))

        columns = sorted(self.blanket(node).difference(self.hidden))
        return sorted(columns, key=share_of_entropy_left)

    def dimension(self, district: list[int]) -> int:
        """A district's effective dimension or, if that is out of reach, its parameters."""
        model = self._model_of(district)
        of_roots = sum(
            size - 1 for node, size in model.cardinalities.items() if node not in district
        )
        try:
            return effective_dimension(model) - of_roots
        except TooLargeError:
            return self.parameters(district)

    def _model_of(self, district: Sequence[int]) -> LatentModel:
        """These families alone: every other parent is a root."""
        graph = nx.DiGraph((parent, node) for node in district for parent in self.parents[node])
        graph.add_nodes_from(district)
        hidden = [node for node in graph if node in self.hidden]
        return LatentModel(graph, {node: self.sizes[node] for node in graph}, hidden)

    @cached_property
    def effective_dimension(self) -> int:
        """The number of parameters that the data can determine."""
        redundant = sum(self.parameters(nodes) - self.dimension(nodes) for nodes in self.districts)
        return self.parameters(self.nodes) - redundant

    def fit(
        self, rng: np.random.Generator, effort: Effort = ROUGH, to_beat: float = -math.inf
    ) -> "LatentNetwork | None":
        """Run EM from the completed table; None if the structure is past a limit.

        It may stop early if its score is plainly going to stay below `to_beat`.
        """
        if not self.workable:
            return None
        try:
            fitted = self._fit_by_districts(effort, rng)
        except TooLargeError:
            return None
        tables: Tables = {}
        for district in fitted.values():
            tables |= district.tables
        log_likelihood = math.fsum(district.log_likelihood for district in fitted.values())
        if self.table.incomplete:
            tables, log_likelihood = self._sum_out_missing(tables, effort, to_beat + self.cost)
            fitted = {
                key: FittedDistrict({node: tables[node] for node in district.tables}, 0.0)
                for key, district in fitted.items()
            }
        if math.isnan(log_likelihood):
            return None
        seed = int(rng.integers(2**63))
        return LatentNetwork(replace(self, fitted=fitted), tables, log_likelihood, seed)

    def _fit_by_districts(
        self, effort: Effort, rng: np.random.Generator
    ) -> dict[Hashable, FittedDistrict]:
        """Fit each district and each other column, unless an earlier fit will do."""
        fitted: dict[Hashable, FittedDistrict] = {}
        for district in self.districts:
            key = self._key_of(district)
            earlier = self.fitted.get(key)
            if earlier is None:
                start = {node: self._counted_table(node) for node in district}
                fitted[key] = self._fit_district(district, start, effort, rng)
            elif effort is ROUGH:
                fitted[key] = earlier
            else:
                fitted[key] = self._fit_district(district, earlier.tables, effort, rng)
        in_districts = {node for district in self.districts for node in district}
        for column in range(self.table.width):
            if column not in in_districts:
                key = self._key_of([column])
                fitted[key] = self.fitted.get(key) or self._fit_column(column)
        return fitted

    def _key_of(self, nodes: list[int]) -> Hashable:
        """All that the fit of these nodes depends on: their families, and those tables' sizes."""
        families = [self.family(node) for node in nodes]
        return tuple((*family, self.cells(family)) for family in families)

    def _counted_table(self, node: int) -> np.ndarray:
        """A node's conditional table from the completed draws, as a start for EM."""
        return conditional(self.counts(self.family(node)), _PSEUDO_CASES)

    def _fit_column(self, column: int) -> FittedDistrict:
        """A column with no hidden parent needs only counting. With gaps, EM starts from that."""
        counts = self.counts(self.family(column))
        shares = conditional(counts, _PSEUDO_CASES if self.table.incomplete else 1e-12)
        return FittedDistrict({column: shares}, float(xlogy(counts, shares).sum()))

    def _fit_district(
        self, district: list[int], start: Tables, effort: Effort, rng: np.random.Generator
    ) -> FittedDistrict:
        likelihood, mass = self._likelihood_of(district)
        if likelihood.products > _MAX_PRODUCTS_PER_ROW * len(self.table.mass):
            raise TooLargeError("The hidden nodes are too entangled to be searched among.")
        estimate = maximise([likelihood], mass, effort, rng, starts=[start])
        return FittedDistrict(estimate.tables, estimate.log_likelihood)

    def _likelihood_of(self, district: list[int]) -> tuple[DistrictLikelihood, np.ndarray]:
        """A district's likelihood, and the mass of the rows that it is on."""
        table = self.table
        if not table.incomplete:
            families = tuple(tuple(self.family(node)) for node in district)
            return table.likelihood(families, tuple(self.sizes[node] for node in district))
        # This fit is only a start, for which a parent's missing cells may be taken as drawn.
        codes = dict(enumerate(table.codes))
        parents = {parent for node in district for parent in self.parents[node]}
        for column in parents.difference(self.hidden):
            codes[column] = self.codes[column, table.first_draws].astype(np.int16)
        return DistrictLikelihood(self.structure, district, codes), table.mass

    def _sum_out_missing(
        self, tables: Tables, effort: Effort, needed: float
    ) -> tuple[Tables, float]:
        """Run EM on the whole network, until it converges or `needed` is out of its reach."""
        expected_gain = 0.0

        def normalised(counts: Tables) -> Tables:
            return {node: conditional(counts[node], pseudo_cases=1e-6) for node in self.order}

        def maximisation_step(counts: Tables, _: bool) -> Tables:
            nonlocal expected_gain
            refitted = normalised(counts)
            expected_gain = 0.0
            for node in self.order:
                expected_gain += float(np.vdot(counts[node], np.log(refitted[node] / tables[node])))
            return refitted

        tables = normalised(tables)
        passes = self.inference(self.order).em(tables, self.table.mass, maximisation_step)
        log_likelihood = -math.inf
        for _ in range(effort.max_iter // _STEPS_PER_PASS):
            before = log_likelihood
            tables, log_likelihood = next(passes)
            hopeless = log_likelihood + _STEPS_TO_COME * expected_gain < needed
            rising = log_likelihood - before > _TOLERANCES_PER_PASS * effort.tolerance
            if hopeless or not rising:
                break
        return tables, log_likelihood

    def inference(self, nodes: list[int], rows: np.ndarray | slice = slice(None)) -> Inference:
        """Inference in the families of these nodes, given the cells that these rows have."""
        codes = self.table.codes[:, rows]
        work = WORK_FOR_A_PASS
        if self.table.incomplete:
            work *= 1 + codes.shape[1] // _ROWS_PER_ALLOWANCE
        return Inference(self.structure, nodes, dict(enumerate(codes)), work=work)


@dataclass(frozen=True, eq=False)
class LatentNetwork:
    """A fitted structure."""

    draft: LatentDraft
    tables: Tables
    log_likelihood: float
    seed: int
    """The seed of the draws in `completed`, which thus do not depend on when they are asked for."""

    def score(self) -> float:
        """BIC by the count of parameters, less the structure's cost."""
        return self.log_likelihood - self.draft.cost

    @cached_property
    def bic(self) -> float:
        """BIC by the effective dimension, which is slower to find than the count of parameters."""
        draft = self.draft
        return self.log_likelihood - draft.table.penalty * draft.effective_dimension

    @cached_property
    def completed(self) -> LatentDraft:
        """The E step: hidden nodes and missing cells, drawn together from their posterior."""
        draft = self.draft
        if draft.table.incomplete:
            nodes = draft.order
        else:
            nodes = [node for district in draft.districts for node in district]
        if not nodes:
            return draft
        tables = {node: conditional(self.tables[node], TINY) for node in nodes}
        merged = draft.table.merged_on(member for node in nodes for member in draft.family(node))
        inference = draft.inference(nodes, merged.examples)
        start = {node: draft.codes[node, merged.draws] for node in inference.variables}
        rng = np.random.default_rng(self.seed)
        codes = draft.codes.copy()
        for node, drawn in inference.draw(tables, merged.copies, rng, start).items():
            codes[node, merged.draws] = drawn
        return replace(draft, codes=codes)

    def refitted_to(self, table: SearchTable, rng: np.random.Generator) -> "LatentNetwork | None":
        """The same structure on a table with the same draws, whose gaps are filled or reopened."""
        return replace(self.completed, table=table, fitted={}).fit(rng, FINE)

    def refined(self, rng: np.random.Generator) -> "LatentNetwork":
        """The same structure after more steps of EM."""
        return self.draft.fit(rng, FINE) or self

    def or_better(self, other: "LatentNetwork | None") -> "LatentNetwork":
        """This network, unless the other exists and scores higher."""
        if other is not None and other.score() > self.score():
            return other
        return self


def best_of(networks: Iterable[LatentNetwork | None]) -> LatentNetwork | None:
    """The first network of the highest score; None if there is no network."""
    return max(filter(None, networks), key=LatentNetwork.score, default=None)


def spawn(rng: np.random.Generator, count: int) -> list[np.random.Generator]:
    """Independent generators, seeded by draws from this one."""
    return [np.random.default_rng(seed) for seed in rng.integers(2**63, size=count)]


def _nats_to_choose(chosen: int, available: int) -> float:
    return math.log(math.comb(available, chosen))
