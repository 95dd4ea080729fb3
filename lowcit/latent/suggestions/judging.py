"""Whether a hidden node stands against the explanations that do without it.

`compare` finds the best network without the node, and `stands` runs the checks. These are
described for users in docs/suggestions.md.
"""

import itertools
import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import chdtri

from lowcit.latent.suggestions import moves
from lowcit.latent.suggestions.candidates import MIN_CHILDREN
from lowcit.latent.suggestions.networks import (
    FINE,
    MAX_PARAMETERS,
    LatentDraft,
    LatentNetwork,
    best_of,
)
from lowcit.latent.suggestions.rewiring import rewire

_STAND_INS = 3
"""This many of the columns most like a node are tried in its place, since each costs a search."""
_MAX_PAIRS = 300
"""At most this many pairs of children are tested for a common cause, to limit the cost."""
_MAX_BINNED = 6
"""Four tied columns are sought among this many binned ones, which makes at most 15 sets to test."""
_AIC_PENALTY = 1.0
"""AIC charges this many nats for a parameter."""
_MISSED_SHARE = 0.05
"""Of true nodes that save few parameters, this share may fail the AIC check by chance."""


class Verdict(NamedTuple):
    """A hidden node against the best network found without it."""

    baseline: LatentNetwork
    gain: float
    """`bic_gain`, with each side charged for its structure."""
    bic_gain: float
    """The lead over the baseline in BIC with the effective dimension, in nats."""


def compare(
    network: LatentNetwork, node: int, incumbent: LatentNetwork, rng: np.random.Generator
) -> Verdict:
    """Weigh a hidden node. `incumbent` is a network with no hidden node, or with all the others."""
    baseline = incumbent.or_better(_best_without(network.completed, node, rng))
    return lead_over(network, baseline)


def lead_over(network: LatentNetwork, baseline: LatentNetwork) -> Verdict:
    """The verdict against a baseline that is already known."""
    bic_gain = network.bic - baseline.bic
    gain = bic_gain - network.draft.structure_cost + baseline.draft.structure_cost
    return Verdict(baseline, gain, bic_gain)


def stands(network: LatentNetwork, node: int, verdict: Verdict, rng: np.random.Generator) -> bool:
    """Whether a hidden node passes every check, the quickest first."""
    draft = network.completed
    return (
        verdict.gain >= draft.table.margin
        and is_common_cause(draft, node)
        and _is_testable(draft, node)
        and (_ties_measurements(draft, node) or _leads_by_aic(network, node, verdict.baseline, rng))
    )


def _best_without(draft: LatentDraft, node: int, rng: np.random.Generator) -> LatentNetwork | None:
    """The best network reached by letting a column, or another hidden node, take its place."""
    blanket = draft.blanket(node)
    associates = (draft.table.associates[child] for child in draft.children(node))
    region = {moves.number_after_drop(other, node) for other in blanket.union(*associates)}
    rivals = [
        rewire(start, rng, region, thorough=True).fit(rng) for start in _stand_ins(draft, node)
    ]
    for other in sorted(blanket.intersection(draft.hidden)):
        merged = moves.drop_node(draft, node, stand_in=other).fit(rng)
        if merged:
            merged = _with_enough_states(merged, moves.number_after_drop(other, node), rng)
            rivals.append(merged)
            rivals.append(rewire(merged.completed, rng, region).fit(rng))
    best = best_of(rivals)
    return best.refined(rng) if best else None


def _with_enough_states(
    network: LatentNetwork, node: int, rng: np.random.Generator
) -> LatentNetwork:
    """Add states to a hidden node for as long as each raises the score."""
    while True:
        larger = moves.add_state(network.completed, node).fit(rng, to_beat=network.score())
        if larger is None or larger.score() <= network.score():
            return network
        network = larger


def _stand_ins(draft: LatentDraft, node: int) -> list[LatentDraft]:
    """Drafts without the node, each with one of the columns most like it in its place."""
    columns = draft.columns_like(node)[:_STAND_INS]
    return [moves.drop_node(draft, node, stand_in=column) for column in columns]


def is_common_cause(draft: LatentDraft, node: int) -> bool:
    """Whether the pairs of children whose dependence no column explains close a cycle.

    That fails for a node that copies a column, summarises its parents or restores what bins took
    from a measurement, though such a node can save parameters. The tests see the columns unbinned.
    """
    nearest_first = draft.columns_like(node)
    children = sorted(draft.children(node), key=nearest_first.index)
    if len(children) < MIN_CHILDREN:
        return False
    stand_ins = nearest_first[:_STAND_INS]
    # In this order, the children most like the node close a cycle soonest.
    pairs = ((first, second) for rank, second in enumerate(children) for first in children[:rank])
    tied = nx.utils.UnionFind()
    for first, second in itertools.islice(pairs, _MAX_PAIRS):
        if _are_tied(draft, node, first, second, stand_ins):
            if tied[first] == tied[second]:
                return True
            tied.union(first, second)
    return False


def _are_tied(draft: LatentDraft, node: int, first: int, second: int, stand_ins: list[int]) -> bool:
    """Whether two children stay dependent given the parents, with or without any one suspect.

    A suspect is a column that might explain their dependence in place of the hidden node.
    """
    table = draft.table
    pair = {first, second}

    def dependent_given(nodes: Iterable[int]) -> bool:
        given = [table.nodes[column] for column in set(nodes) - set(draft.hidden) - pair]
        outcome = table.tests.ask(table.nodes[first], table.nodes[second], given)
        return outcome.p_value <= table.alpha

    parents = draft.parents[first] | draft.parents[second]
    if not parents.isdisjoint(pair):
        return False  # An arrow between them explains their dependence.
    parents |= draft.parents[node]
    suspects = set(stand_ins)
    if table.explained[first, second]:
        suspects |= set(table.associates[first]).intersection(table.associates[second])
    return dependent_given(parents) and all(
        dependent_given(parents | {suspect}) for suspect in sorted(suspects - pair)
    )


def _is_testable(draft: LatentDraft, node: int) -> bool:
    """Whether the node's district rules out any table that direct arrows would allow."""
    district = next(nodes for nodes in draft.districts if node in nodes)
    columns = [member for member in district if member not in draft.hidden]
    parents = {parent for member in district for parent in draft.parents[member]}
    saturated = draft.cells(parents.difference(district)) * (draft.cells(columns) - 1)
    return draft.dimension(district) < saturated


def _ties_measurements(draft: LatentDraft, node: int) -> bool:
    """Whether four binned columns around the node stay dependent in pairs, given the other two.

    States fit a graded cause only roughly, so with enough arrows AIC prefers to do without it. But
    the tests see such columns whole, and only a cause or six direct arrows would tie four so.
    """
    table = draft.table
    binned = [table.nodes[column] for column in draft.columns_like(node) if table.binned[column]]
    for four in map(set, itertools.combinations(binned[:_MAX_BINNED], 4)):
        # A query lists the given columns and then the pair.
        queries = [(*four.difference(pair), *pair) for pair in itertools.combinations(four, 2)]
        if not any(outcome.independent for outcome in table.tests.ask_all(queries)):
            return True
    return False


def _leads_by_aic(
    network: LatentNetwork, node: int, baseline: LatentNetwork, rng: np.random.Generator
) -> bool:
    """Whether it leads once parameters cost a nat each, and both sides take up what that allows.

    Real conditional tables are often close to low rank. A hidden node is then a cheap
    approximation, which BIC prefers to the true arrows; a true hidden node does not need the help.
    """
    draft = network.completed
    children = set(draft.children(node))
    region = _contested_columns(draft, node, baseline.draft)

    rival_drafts = _stand_ins(draft, node)
    # A baseline that gives these children to another hidden node is no account by arrows.
    if not _has_hidden_parent_of_most(baseline.draft, children):
        rival_drafts.append(baseline.completed)
    rivals = [_densified(rival, region, rng) for rival in rival_drafts]
    # A search that adds arrows misses those that pay only together, so one starts with them all.
    joined = moves.join_children(draft, node)
    if joined.parameters(children) <= MAX_PARAMETERS:
        rivals.append(joined.fit(rng, FINE))
        rivals.append(_densified(joined, region, rng))

    margin = _aic_margin(draft, joined)
    rival_aics = {rival: _aic(rival) for rival in rivals if rival}
    if _leads_all(network, rival_aics, margin):
        return True
    denser = _densified(draft, region, rng, growing=[node])
    return denser is not None and _leads_all(denser, rival_aics, margin)


def _contested_columns(draft: LatentDraft, node: int, baseline: LatentDraft) -> set[int]:
    """The columns whose parents both sides of the AIC check may choose again."""
    columns = range(draft.table.width)
    children = set(draft.children(node))
    blanket = draft.blanket(node)
    contested = set()
    for column in columns:
        parents = draft.parents[column].intersection(columns)
        differs = parents != baseline.parents[column].intersection(columns)
        # An arrow out of a child may point inwards on the other side, so its head is free on both.
        follows_a_child = not children.isdisjoint(parents)
        if column in blanket or follows_a_child or differs:
            contested.add(column)
    return contested


def _has_hidden_parent_of_most(draft: LatentDraft, columns: set[int]) -> bool:
    """Whether some one hidden node is a parent of more than half of these columns."""
    return any(
        len(columns.intersection(draft.children(node))) > len(columns) / 2 for node in draft.hidden
    )


def _densified(
    draft: LatentDraft, region: set[int], rng: np.random.Generator, growing: Collection[int] = ()
) -> LatentNetwork | None:
    """The fit with the arrows that AIC allows. Of the hidden nodes, only `growing` gain any."""
    denser = rewire(
        draft,
        rng,
        region.union(growing),
        penalty=_AIC_PENALTY,
        thorough=not growing,
        frozen=set(draft.hidden).difference(growing),
    )
    return denser.fit(rng, FINE)


def _leads_all(
    network: LatentNetwork, rival_aics: dict[LatentNetwork, float], margin: float
) -> bool:
    """Whether a network leads each rival in AIC by the margin, or by less with a better fit."""
    aic = _aic(network)
    for rival, rival_aic in rival_aics.items():
        lead = aic - rival_aic
        # What fits better than some arrows is no approximation of them. They are then charged,
        # as in the search, for having been picked from so many.
        fits_better = network.log_likelihood >= rival.log_likelihood
        charge = rival.draft.structure_cost - network.draft.structure_cost
        excused = fits_better and lead + charge >= network.draft.table.margin
        if lead <= margin and not excused:
            return False
    return True


def _aic_margin(draft: LatentDraft, joined: LatentDraft) -> float:
    """The lead that counts as evidence for the best of a node above each column.

    A true node leads the full table only by what it saves, less half a chi-square. One that saves
    little, as above four binary columns, is asked for no more than it would nearly always show.
    """
    saved = max(joined.parameters(joined.nodes) - draft.effective_dimension, 1)
    attainable = _AIC_PENALTY * saved - chdtri(float(saved), _MISSED_SHARE) / 2
    return min(draft.table.margin + math.log(draft.table.width), attainable)


def _aic(network: LatentNetwork) -> float:
    """The log-likelihood, less the parameters for those states of the parents that occur."""
    draft = network.completed
    parameters = 0
    for node in draft.nodes:
        cases_by_parents = draft.counts(draft.family(node)).sum(axis=-1)
        # The counts are expected ones, so a state occurs if its count rounds to a whole case.
        occurring = int(np.count_nonzero(cases_by_parents > 0.5))
        parameters += occurring * (draft.sizes[node] - 1)
    return network.log_likelihood - _AIC_PENALTY * parameters
