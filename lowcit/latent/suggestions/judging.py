"""Whether a hidden node stands against the explanations that do without it."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.special import chdtri, entr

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
_MAX_PAIRS = 300
_MAX_MEASURED = 6
_AIC = 1.0
_MISSED_SHARE = 0.05
"""Of true nodes that save few parameters, the share that may fail the AIC check by chance."""


class Verdict(NamedTuple):
    """A hidden node against the best network found without it."""

    baseline: LatentNetwork
    gain: float
    bic_gain: float


def compare(
    network: LatentNetwork, node: int, incumbent: LatentNetwork, rng: np.random.Generator
) -> Verdict:
    """`incumbent` is a network with no hidden node, or with all the others."""
    draft = network.completed
    return lead_over(network, best_of([incumbent, _best_without(draft, node, rng)]) or incumbent)


def lead_over(network: LatentNetwork, baseline: LatentNetwork) -> Verdict:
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


def likenesses(draft: LatentDraft, node: int) -> list[int]:
    """The columns around a hidden node, from the one that it most nearly determines."""

    def uncertainty_left(column: int) -> float:
        joint = draft.counts([node, column]) / draft.table.mass.sum()
        left = entr(joint).sum() - entr(joint.sum(axis=1)).sum()
        return float(left / max(entr(joint.sum(axis=0)).sum(), 1e-9))

    return sorted(sorted(draft.blanket(node).difference(draft.hidden)), key=uncertainty_left)


def _best_without(draft: LatentDraft, node: int, rng: np.random.Generator) -> LatentNetwork | None:
    """The best network reached by letting a column, or another hidden node, take its place."""
    linked = sorted(draft.blanket(node).intersection(draft.hidden))
    associates = (draft.table.associates[child] for child in draft.children(node))
    region = {n - (n > node) for n in draft.blanket(node).union(*associates)}
    found = [rewire(s, rng, region, thorough=True).fit(rng) for s in _stand_ins(draft, node)]
    for other in linked:
        merged = moves.drop_node(draft, node, other).fit(rng)
        while merged:
            found.append(merged)
            larger = moves.add_state(merged.completed, other - (other > node)).fit(
                rng, to_beat=merged.score()
            )
            if not larger or larger.score() <= merged.score():
                found.append(rewire(merged.completed, rng, region).fit(rng))
                break
            merged = larger
    best = best_of(found)
    return best and best.refined(rng)


def _stand_ins(draft: LatentDraft, node: int) -> list[LatentDraft]:
    """Without the node, each with one of the columns most like it in its place."""
    return [moves.drop_node(draft, node, n) for n in likenesses(draft, node)[:_STAND_INS]]


def _leads_by_aic(
    network: LatentNetwork, node: int, baseline: LatentNetwork, rng: np.random.Generator
) -> bool:
    """Whether it leads once parameters cost a nat each, and both sides take up what that allows.

    Real conditional tables are often close to low rank. A hidden node is then a cheap
    approximation, which BIC prefers to the true arrows; a true hidden node does not need the help.
    """
    draft = network.completed
    columns = range(draft.table.width)
    children, blanket = set(draft.children(node)), draft.blanket(node)
    # An arrow out of a child may point inwards on the other side, so its head is free on both.
    region = {
        n
        for n in columns
        if n in blanket
        or not children.isdisjoint(draft.parents[n])
        or draft.parents[n].intersection(columns) != baseline.draft.parents[n].intersection(columns)
    }

    def lenient(start: LatentDraft, growing: Iterable[int] = ()) -> LatentNetwork | None:
        frozen = set(start.hidden).difference(growing)
        denser = rewire(
            start, rng, region.union(growing), penalty=_AIC, thorough=not growing, frozen=frozen
        )
        return denser.fit(rng, FINE)

    starts = _stand_ins(draft, node)
    # A baseline that gives these children to another hidden node is no account by arrows.
    taken = (children.intersection(baseline.draft.children(n)) for n in baseline.draft.hidden)
    if not any(2 * len(shared) > len(children) for shared in taken):
        starts.append(baseline.completed)
    rivals = list(map(lenient, starts))
    # A search that adds arrows misses those that pay only together, so one starts with them all.
    joined = moves.join_children(draft, node)
    if joined.parameters(children) <= MAX_PARAMETERS:
        rivals += [joined.fit(rng, FINE), lenient(joined)]
    scored, margin = [(rival, _aic(rival)) for rival in rivals if rival], _aic_margin(draft, joined)

    def leads(found: LatentNetwork | None) -> bool:
        if found is None:
            return False
        score = _aic(found)
        for rival, rival_score in scored:
            lead, picking = (
                score - rival_score,
                rival.draft.structure_cost - found.draft.structure_cost,
            )
            # What fits better than some arrows is no approximation of them. They are then charged,
            # as in the search, for having been picked from so many.
            fits_better = found.log_likelihood >= rival.log_likelihood
            if lead <= margin and not (fits_better and lead + picking >= draft.table.margin):
                return False
        return True

    return leads(network) or leads(lenient(draft, [node]))


def _aic_margin(draft: LatentDraft, joined: LatentDraft) -> float:
    """The lead that counts as evidence for the best of a node above each column.

    A true node leads the full table only by what it saves, less half a chi-square. One that saves
    little, as above four binary columns, is asked for no more than it would nearly always show.
    """
    saved = max(joined.parameters(range(len(joined.sizes))) - draft.effective_dimension, 1)
    attainable = _AIC * saved - chdtri(float(saved), _MISSED_SHARE) / 2
    return min(draft.table.margin + math.log(draft.table.width), attainable)


def _aic(network: LatentNetwork) -> float:
    """The log-likelihood, less the parameters for those states of the parents that occur."""
    draft = network.completed
    strata = (draft.counts(draft.family(node)).sum(axis=-1) for node in range(len(draft.sizes)))
    occupied = [np.count_nonzero(cases > 0.5) for cases in strata]
    return network.log_likelihood - _AIC * float(np.dot(occupied, np.subtract(draft.sizes, 1)))


def _ties_measurements(draft: LatentDraft, node: int) -> bool:
    """Whether four binned columns around the node stay dependent in pairs, given the other two.

    States fit a graded cause only roughly, so with enough arrows AIC prefers to do without it. But
    the tests see such columns whole, and only a cause or six direct arrows would tie four so.
    """
    table = draft.table
    measured = [column for column in likenesses(draft, node) if table.binned[column]]
    for four in itertools.combinations(measured[:_MAX_MEASURED], 4):
        columns = {table.nodes[column] for column in four}
        queries = [(*(columns - {x, y}), x, y) for x, y in itertools.combinations(columns, 2)]
        if not any(outcome.independent for outcome in table.tests.ask_all(queries)):
            return True
    return False


def _is_testable(draft: LatentDraft, node: int) -> bool:
    """Whether the node's district rules out any table that direct arrows would allow."""
    district = next(nodes for nodes in draft.districts if node in nodes)
    columns = [member for member in district if member not in draft.hidden]
    outside = set().union(*(draft.parents[member] for member in district)).difference(district)
    return draft.dimension(district) < draft.cells(outside) * (draft.cells(columns) - 1)


def is_common_cause(draft: LatentDraft, node: int) -> bool:
    """Whether the pairs of children whose dependence no column explains close a cycle.

    That fails for a node that copies a column, summarises its parents or restores what bins took
    from a measurement, though such a node can save parameters. The tests see the columns unbinned.
    """
    table, hidden = draft.table, set(draft.hidden)
    nearest, below = likenesses(draft, node), draft.children(node)
    children, stand_ins = [column for column in nearest if column in below], nearest[:_STAND_INS]
    if len(children) < MIN_CHILDREN:
        return False

    def dependent(a: int, b: int, given: Iterable[int]) -> bool:
        x, y, *others = (table.nodes[n] for n in (a, b, *set(given) - hidden - {a, b}))
        return table.tests.ask(x, y, others).p_value <= table.alpha

    def tied_pairs() -> Iterator[tuple[int, int]]:
        pairs = ((a, b) for at, b in enumerate(children) for a in children[:at])
        for a, b in itertools.islice(pairs, _MAX_PAIRS):
            given = draft.parents[a] | draft.parents[b]
            if a not in given and b not in given:
                given |= draft.parents[node]
                suspects = set(stand_ins)
                if table.explained[a, b]:
                    suspects.update(set(table.associates[a]).intersection(table.associates[b]))
                conditions = [given, *(given | {n} for n in sorted(suspects - {a, b}))]
                if all(dependent(a, b, condition) for condition in conditions):
                    yield a, b

    tied = nx.utils.UnionFind()
    for a, b in tied_pairs():
        if tied[a] == tied[b]:
            return True
        tied.union(a, b)
    return False
