"""A DAG on the columns and some hidden nodes, and its fit with every unknown cell summed out."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import networkx as nx
import numpy as np
from scipy.special import xlogy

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
Fitted = dict[Hashable, tuple[Tables, float]]
"""The tables and the log-likelihood of districts, by their families and states."""

MAX_STATES = 16
MAX_PARAMETERS = 2_500
ROUGH = Effort(restarts=0, max_iter=24, tolerance=0.05)
FINE = Effort(restarts=0, max_iter=120, tolerance=2e-3)
_STEPS_PER_PASS = 6
"""A pass that sums out missing cells is dear, so it counts as several steps of an `Effort`."""
_STEPS_TO_COME = 5
"""A few further steps gain at most about so many times what one does on the expected counts."""
_MAX_PRODUCTS_PER_ROW = 20_000
_PSEUDO_CASES = 0.05


@dataclass(frozen=True, eq=False)
class LatentDraft:
    """A structure, with a completed table from which a search or a fit can start."""

    table: SearchTable
    parents: Parents
    sizes: tuple[int, ...]
    codes: np.ndarray
    """[node, draw], with no cell unknown."""
    fitted: Fitted = field(default_factory=dict)

    @property
    def hidden(self) -> range:
        return range(self.table.width, len(self.sizes))

    @cached_property
    def order(self) -> list[int]:
        return nearest_order(range(len(self.sizes)), arrows_of(self.parents)) or []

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
        below = self.below(node)
        return set(below).union(*(self.parents[other] for other in (node, *below))) - {node}

    def family(self, node: int) -> list[int]:
        return [*sorted(self.parents[node]), node]

    def cells(self, nodes: Iterable[int]) -> int:
        return math.prod([self.sizes[node] for node in nodes])

    def parameters(self, nodes: Iterable[int]) -> int:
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
        width, hidden = self.table.width, set(self.hidden)
        chosen = [len(parents - hidden) for parents in self.parents]
        chosen += [len(self.children(node)) for node in hidden]
        links = sum(math.log(math.comb(len(hidden), len(self.parents[n] & hidden))) for n in hidden)
        return links + math.fsum(math.log(math.comb(width, size)) for size in chosen)

    @cached_property
    def cost(self) -> float:
        """Of its parameters and its structure."""
        return self.table.penalty * self.parameters(range(len(self.sizes))) + self.structure_cost

    @property
    def workable(self) -> bool:
        """Whether it is acyclic, within the limits, and leads from no tier to an earlier one."""
        if not self.order or max(map(self.cells, map(self.family, self.order))) > MAX_FAMILY_CELLS:
            return False
        tier = self.table.rules.tier.tolist()
        latest: dict[int, int] = {}
        for node in (node for node in self.order if node in self.hidden):
            above = (latest[n] if n in latest else tier[n] for n in self.parents[node])
            latest[node] = max(above, default=-1)
            if (
                not self.children(node)
                or self.sizes[node] > MAX_STATES
                or self.parameters([node, *self.below(node)]) > MAX_PARAMETERS
                or any(0 <= tier[child] < latest[node] for child in self.children(node))
            ):
                return False
        return True

    def index(self, nodes: Sequence[int]) -> np.ndarray:
        """Each draw's cell in the table of these nodes."""
        # The narrowest integers are the quickest to add.
        cells = self.codes[nodes[0]].astype(np.uint16 if self.cells(nodes) < 2**16 else np.intp)
        for node in nodes[1:]:
            cells *= self.sizes[node]
            cells += self.codes[node]
        return cells.astype(np.intp, copy=False)

    def counts(self, nodes: Sequence[int]) -> np.ndarray:
        """The expected counts, with an axis for each node."""
        counts = np.bincount(self.index(nodes), self.table.draw_mass, self.cells(nodes))
        return counts.reshape([self.sizes[node] for node in nodes])

    def model(self, nodes: Sequence[int]) -> LatentModel:
        """These families alone: every other parent is a root."""
        graph = nx.DiGraph((parent, node) for node in nodes for parent in self.parents[node])
        graph.add_nodes_from(nodes)
        hidden = [node for node in graph if node in self.hidden]
        return LatentModel(graph, {node: self.sizes[node] for node in graph}, hidden)

    def dimension(self, district: list[int]) -> int:
        """A district's effective dimension or, if that is out of reach, its parameters."""
        model = self.model(district)
        roots = sum(size - 1 for node, size in model.cardinalities.items() if node not in district)
        try:
            return effective_dimension(model) - roots
        except TooLargeError:
            return self.parameters(district)

    @cached_property
    def effective_dimension(self) -> int:
        spare = sum(self.parameters(nodes) - self.dimension(nodes) for nodes in self.districts)
        return self.parameters(range(len(self.sizes))) - spare

    def fit(
        self, rng: np.random.Generator, effort: Effort = ROUGH, to_beat: float = -math.inf
    ) -> "LatentNetwork | None":
        """EM from the completed table; None if the structure is past a limit.

        It may stop early if its score is plainly going to stay below `to_beat`.
        """
        if not self.workable:
            return None
        inside = {node for district in self.districts for node in district}
        alone = [[node] for node in range(self.table.width) if node not in inside]
        fitted: Fitted = {}
        for nodes in (*self.districts, *alone):
            families = [self.family(node) for node in nodes]
            key = tuple((*family, self.cells(family)) for family in families)
            earlier = self.fitted.get(key)
            if earlier is None or (effort is not ROUGH and nodes[-1] in self.hidden):
                try:
                    earlier = self._fit_district(nodes, earlier and earlier[0], effort, rng)
                except TooLargeError:
                    return None
            fitted[key] = earlier
        tables = {node: table for found, _ in fitted.values() for node, table in found.items()}
        log_likelihood = math.fsum(term for _, term in fitted.values())
        if self.table.incomplete:
            tables, log_likelihood = self._sum_out_missing(tables, effort, to_beat + self.cost)
            fitted = {key: ({n: tables[n] for n in old}, 0.0) for key, (old, _) in fitted.items()}
        if math.isnan(log_likelihood):
            return None
        return LatentNetwork(
            replace(self, fitted=fitted), tables, log_likelihood, int(rng.integers(2**63))
        )

    def _fit_district(
        self, nodes: list[int], start: Tables | None, effort: Effort, rng: np.random.Generator
    ) -> tuple[Tables, float]:
        if nodes[-1] not in self.hidden:
            counts = self.counts(self.family(nodes[0]))
            shares = conditional(counts, _PSEUDO_CASES if self.table.incomplete else 1e-12)
            return {nodes[0]: shares}, float(xlogy(counts, shares).sum())
        start = start or {n: conditional(self.counts(self.family(n)), _PSEUDO_CASES) for n in nodes}
        table = self.table
        if table.incomplete:
            # This is only a start, for which a parent's missing cells may be taken as drawn.
            codes = dict(enumerate(table.codes))
            for parent in set().union(*(self.parents[n] for n in nodes)).difference(self.hidden):
                codes[parent] = self.codes[parent, table.first_draws].astype(np.int16)
            likelihood, mass = DistrictLikelihood(self.structure, nodes, codes), table.mass
        else:
            families = tuple(tuple(self.family(node)) for node in nodes)
            likelihood, mass = table.likelihood(families, tuple(self.sizes[n] for n in nodes))
        if likelihood.products > _MAX_PRODUCTS_PER_ROW * len(table.mass):
            raise TooLargeError("The hidden nodes are too entangled to be searched among.")
        estimate = maximise([likelihood], mass, effort, rng, starts=[start])
        return estimate.tables, estimate.log_likelihood

    def _sum_out_missing(
        self, tables: Tables, effort: Effort, needed: float
    ) -> tuple[Tables, float]:
        tables, gain = {node: conditional(tables[node], 1e-6) for node in self.order}, 0.0

        def refit(counts: Tables, _: bool) -> Tables:
            nonlocal gain
            refitted = {node: conditional(counts[node], 1e-6) for node in self.order}
            gain = sum(np.vdot(counts[n], np.log(refitted[n] / tables[n])) for n in self.order)
            return refitted

        em, reached = self.inference(self.order).em(tables, self.table.mass, refit), -math.inf
        for _ in range(effort.max_iter // _STEPS_PER_PASS):
            before, (tables, reached) = reached, next(em)
            hopeless = reached + _STEPS_TO_COME * gain < needed
            if hopeless or not reached - before > 50 * effort.tolerance:
                break
        return tables, reached

    def inference(self, nodes: list[int], rows: np.ndarray | slice = slice(None)) -> Inference:
        codes = self.table.codes[:, rows]
        work = WORK_FOR_A_PASS * (1 + self.table.incomplete * codes.shape[1] // 2_000)
        return Inference(self.structure, nodes, dict(enumerate(codes)), work=work)


@dataclass(frozen=True, eq=False)
class LatentNetwork:
    """A fitted structure."""

    draft: LatentDraft
    tables: Tables
    log_likelihood: float
    seed: int

    def score(self) -> float:
        """BIC by the count of parameters, less the structure's cost."""
        return self.log_likelihood - self.draft.cost

    @cached_property
    def bic(self) -> float:
        """With the effective dimension."""
        draft = self.draft
        return self.log_likelihood - draft.table.penalty * draft.effective_dimension

    @cached_property
    def completed(self) -> LatentDraft:
        """The E step: hidden nodes and missing cells, drawn together from their posterior."""
        draft = self.draft
        table = draft.table
        nodes = draft.order if table.incomplete else [n for group in draft.districts for n in group]
        if not nodes:
            return draft
        tables = {node: conditional(self.tables[node], 1e-9) for node in nodes}
        merged = table.merged_on(n for node in nodes for n in draft.family(node))
        inference, rng = draft.inference(nodes, merged.examples), np.random.default_rng(self.seed)
        start = {node: draft.codes[node, merged.draws] for node in inference.variables}
        codes = draft.codes.copy()
        for node, drawn in inference.draw(tables, merged.copies, rng, start).items():
            codes[node, merged.draws] = drawn
        return replace(draft, codes=codes)

    def refitted_to(self, table: SearchTable, rng: np.random.Generator) -> "LatentNetwork | None":
        """The same structure on a table with the same draws, whose gaps are filled or reopened."""
        return replace(self.completed, table=table, fitted={}).fit(rng, FINE)

    def refined(self, rng: np.random.Generator) -> "LatentNetwork":
        return self.draft.fit(rng, FINE) or self


def best_of(networks: Iterable[LatentNetwork | None]) -> LatentNetwork | None:
    return max(filter(None, networks), key=LatentNetwork.score, default=None)
