"""What a fitted model infers from each row: posteriors of nodes, of families and of pairs."""

from collections.abc import Iterator, Mapping, Sequence

import networkx as nx
import numpy as np

from lowcit.latent import _kernels
from lowcit.latent.circuit import CircuitBuilder, Factor, Layout, TooLargeError, strides_of
from lowcit.latent.estimation.em import Tables
from lowcit.latent.estimation.likelihood import districts_of
from lowcit.latent.model import LatentModel
from lowcit.latent.patterns import number_rows

Evidence = Mapping[int, np.ndarray]
"""For some nodes, a code in each row; -1 marks a missing cell."""

_MAX_ROW_PRODUCTS = 2**36
_BATCH_CELLS = 2**21
_BATCH_PRODUCTS = 2**26


class Inference:
    """The product of some nodes' tables, times an indicator for each state of each variable.

    Evidence switches indicators off, so one plan serves every pattern of missing cells. A value
    times its slope is a posterior. Parents outside `nodes` must be known in every row.
    """

    def __init__(self, model: LatentModel, tables: Tables, nodes: Sequence[int]) -> None:
        self._model, self.layout = model, Layout(model, nodes)
        families = [model.family(node) for node in nodes]
        self._variables = sorted({axis for family in families for axis in family})
        bounds = self.layout.size + np.cumsum([0, *model.shape(self._variables)])
        self._start = dict(zip(self._variables, bounds[:-1].tolist(), strict=True))

        row = np.zeros(1, np.int64)
        builder = CircuitBuilder(model, int(bounds[-1]), ones=1)
        links = nx.Graph((family[-1], axis) for family in families for axis in family)
        roots = []
        for part in map(sorted, nx.connected_components(links)):
            factors = [Factor({variable: 1}, row + self._start[variable], row) for variable in part]
            factors += [
                Factor(strides_of(model, model.family(node)), row + self.layout.start[node], row)
                for node in part
                if node in self.layout.start
            ]
            roots.append(builder.eliminate(factors)[0])
        circuit, self.products = builder.build(), builder.products
        values, slopes = np.ones(builder.stored), np.empty(builder.stored)
        values[: self.layout.size] = self.layout.flatten(tables)
        scales, weights = np.ones(len(circuit.starts)), np.zeros(len(circuit.starts))
        weights[roots] = 1
        self._problem = *circuit, values, scales, weights, slopes, bounds

    def marginals(self, evidence: Evidence, nodes: Sequence[int]) -> np.ndarray:
        """For each row, the distributions of `nodes` side by side."""
        slots = np.concatenate([self._start[n] + np.arange(self._model.sizes[n]) for n in nodes])
        batches = self._run(evidence, int(slots.min()), int(slots.max()) + 1)
        return np.concatenate([part[:, slots - slots.min()] for _, part, _ in batches])

    def families(self, evidence: Evidence) -> Iterator[tuple[slice, np.ndarray]]:
        """For batches of rows, the posterior of each node's family, laid out like the tables."""
        return ((rows, part) for rows, part, _ in self._run(evidence, 0, self.layout.size))

    def log_likelihoods(self, evidence: Evidence) -> np.ndarray:
        return np.concatenate([scores for *_, scores in self._run(evidence, 0, 0)])

    def refuse_excess(self, rows: int, limit: float = _MAX_ROW_PRODUCTS) -> None:
        if rows * self.products > limit:
            raise TooLargeError(
                f"The model is too large for exact inference on {rows:,} rows: each takes "
                f"{self.products:,} products. Use fewer rows, or fewer parents or states."
            )

    def _run(
        self, evidence: Evidence, first: int, end: int
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        count = len(next(iter(evidence.values())))
        self.refuse_excess(count)
        unknown = np.full(count, -1, np.int32)
        step = 1 + min(_BATCH_CELLS // (end - first + 1), _BATCH_PRODUCTS // self.products)
        for start in range(0, max(count, 1), step):
            rows = slice(start, start + step)
            lines = [evidence.get(variable, unknown)[rows] for variable in self._variables]
            codes = np.ascontiguousarray(np.transpose(lines), np.int32)
            posteriors, scores = np.empty((len(codes), end - first)), np.empty(len(codes))
            _kernels.condition(self._problem, codes, first, posteriors, scores)
            yield rows, posteriors, scores


def as_evidence(model: LatentModel, codes: np.ndarray) -> Evidence:
    return dict(zip(model.visible, codes, strict=True))


def hidden_posteriors(
    model: LatentModel, tables: Tables, hidden: int, codes: np.ndarray
) -> np.ndarray:
    """A hidden node's distribution in each row. `codes` has a line for each observed node."""
    district = next((nodes for nodes in districts_of(model, codes) if hidden in nodes), None)
    if district is None:  # nothing observed descends from it, so its table is uniform
        return np.full((codes.shape[1], model.sizes[hidden]), 1 / model.sizes[hidden])
    ranks, examples = number_rows(codes)
    evidence = as_evidence(model, codes[:, examples])
    return Inference(model, tables, district).marginals(evidence, [hidden])[ranks]
