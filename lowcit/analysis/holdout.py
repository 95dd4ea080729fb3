"""Keeping some cases back from the learners, and scoring their graphs on those cases."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from lowcit.data import Dataset, label_key
from lowcit.data.columns import Column, read_columns
from lowcit.data.design import Design, draw_cases
from lowcit.data.timeline import name_lag
from lowcit.networks import Schema
from lowcit.networks.discrete import as_codes, fit_tables
from lowcit.networks.fitting import arrange
from lowcit.networks.gaussian import fit_gaussian
from lowcit.support.arguments import RandomState, generator
from lowcit.support.warnings import silenced, warn

_MAX_BINS = 5
"""A continuous column gets at most this many bins. All learners are scored over the same bins, so
these must suit a dense graph too."""
_MIN_HELD_UNITS = 2
"""If a panel's held-out share comes to fewer units than this, its last steps are held out."""


class Split(NamedTuple):
    """The table's rows twice: with the cases to learn from, and with those that are kept back."""

    train: Design
    test: Design


class HeldOutScore(NamedTuple):
    """One learner's figures, under the names of `compare`'s columns."""

    log_likelihood: float
    """The weighted mean over the held-out cases, in nats."""
    standard_error: float
    paired_error: float
    """The standard error of the mean's distance from the best learner's."""


def hold_out(
    dataset: Dataset, rows: Design, columns: list[Column], share: float, random_state: RandomState
) -> Split:
    """Keep back this share of the cases, such that they are independent of the others."""
    if dataset.design.repeated:
        rows = _without_repeats(dataset, rows)
    if dataset.design.dependent:
        kept, held = _hold_out_blocks(dataset, share, random_state)
    else:
        held = _hold_out_cases(columns, rows, share, random_state)
        kept = rows.counts - held
    return Split(train=rows.recounted(kept), test=rows.recounted(held))


def _without_repeats(dataset: Dataset, rows: Design) -> Design:
    warn(
        f"Rows are repeated far beyond chance, and a held-out row must have no copy among the "
        f"others, so the {len(rows.counts):,} rows count as {dataset.design.counts.sum():,}. "
        "If each repeat is a case of its own, add a column of ones and name it as counts=."
    )
    counts = np.bincount(dataset.examples, dataset.design.counts, minlength=len(rows.counts))
    return rows.recounted(counts)


def _hold_out_blocks(
    dataset: Dataset, share: float, random_state: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cases to learn from, and those kept back: whole units, or the end of a series."""
    design = dataset.design
    is_held = design.held_apart(share, _MIN_HELD_UNITS, generator(random_state))

    kept = np.zeros(len(dataset.source.design.counts))
    held = np.zeros_like(kept)
    kept[dataset.examples] = np.where(is_held, 0, design.counts)
    held[dataset.examples] = np.where(is_held, design.counts, 0)
    return kept, held


def _hold_out_cases(
    columns: list[Column], rows: Design, share: float, random_state: RandomState
) -> np.ndarray:
    """How many of each row's cases are kept back, however the table was sorted."""
    by_label = sorted(columns, key=lambda column: label_key(column.label))
    codes = [column.codes for column in by_label]
    has_a_cell = np.any([cells >= 0 for cells in codes], axis=0)
    cases = np.where(has_a_cell & (rows.weights > 0), rows.counts, 0).astype(np.int64)
    total = int(cases.sum())
    if total < 2:
        raise ValueError("To hold some out, data needs at least two cases with a cell to score.")
    wanted = min(max(round(share * total), 1), total - 1)
    by_content = np.lexsort([rows.counts, rows.weights, *rows.is_set.values(), *codes])
    held = np.zeros(len(cases))
    held[by_content] = draw_cases(cases[by_content], wanted, generator(random_state))
    return held


class DagScorer:
    """Fits any DAG to one table, as `to_pgmpy` does."""

    def __init__(self, schema: Schema, columns: Mapping[Hashable, Column], binned: bool) -> None:
        self._schema = schema
        self._columns = columns
        self._linear = schema.continuous and not binned
        self._codings: Mapping[Hashable, Any] = (
            schema.scales if self._linear else schema.codings(nx.DiGraph(), _MAX_BINS)
        )

    def count_parameters(self, dag: nx.DiGraph) -> int:
        """The free parameters of the network."""
        structure, _ = arrange(dag, self._codings, self._columns)
        if self._linear:
            # Each node has an intercept and a variance beside its slopes.
            return sum(len(parents) + 2 for parents in structure.parents)
        return structure.free_parameters(structure.order)

    def log_likelihoods(self, dag: nx.DiGraph, split: Split) -> np.ndarray:
        """The log-likelihood of each held-out row, in nats, under a fit to the other cases."""
        structure, values = arrange(dag, self._codings, self._columns)
        fit = (
            fit_gaussian(structure, values, split.train)
            if self._linear
            else fit_tables(structure, self._codings, as_codes(values), split.train)
        )
        held = split.test.mass > 0
        return fit.log_likelihoods(values[:, held], split.test.mask(structure.nodes)[held].T)

    def log_likelihoods_with_lags(
        self,
        dag: nx.DiGraph,
        lagged: list[tuple[Hashable, Hashable, int]],
        dataset: Dataset,
        split: Split,
    ) -> np.ndarray:
        """The same given the rows before, whose cells count as set and so are not scored."""
        timeline = dataset.source.timeline
        if timeline is None or timeline.time is None:
            raise ValueError("This learner found lags, so compare must be given time= too.")
        lags = {name_lag(source, lag): (source, lag) for source, _, lag in lagged}
        frame = replace(timeline, lags=lags).with_lags(dataset.source.frame)
        variables = dict(self._schema.variables)
        for name, (source, _) in lags.items():
            variables[name] = self._schema.variables[source]
        columns = {column.label: column for column in read_columns(frame[list(variables)])}
        unrolled = nx.DiGraph(dag)
        unrolled.add_edges_from((name_lag(source, lag), target) for source, target, lag in lagged)

        always_set = dict.fromkeys(lags, np.ones(len(frame), bool))
        train = replace(split.train, is_set=split.train.is_set | always_set)
        test = replace(split.test, is_set=split.test.is_set | always_set)
        with silenced():  # The lags' own families have no rows to be fitted to, and would warn.
            schema = replace(self._schema, variables=variables)
            scorer = DagScorer(schema, columns, binned=not self._linear)
            return scorer.log_likelihoods(unrolled, Split(train, test))


def summarize(log_likelihoods: list[np.ndarray], test: Design) -> list[HeldOutScore]:
    """Each learner's figures, from its log-likelihoods of the held-out rows."""
    held = test.mass > 0
    counts = test.counts[held]
    weights = test.weights[held]
    cases = counts.sum()
    total_weight = counts @ weights or math.nan

    def mean(values: np.ndarray) -> float:
        return float(values @ (counts * weights) / total_weight)

    def standard_error(values: np.ndarray) -> float:
        if cases <= 1:
            return math.nan
        squares = counts @ (weights * (values - mean(values))) ** 2
        return math.sqrt(squares * cases / (cases - 1)) / total_weight

    best = max(log_likelihoods, key=mean)
    return [
        HeldOutScore(mean(values), standard_error(values), standard_error(values - best))
        for values in log_likelihoods
    ]
