"""`from_graph`: the stages of `learn`, run on a graph that the user drew.

The drawn arrows are required and every other is ruled out, so the search has nothing to choose but
a series' lags. It runs all the same, since it settles the filled cells and the products that the
score and the tests need. The graph's two kinds of claim are then tested: its arrows, and its gaps.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from lowcit.data import Dataset
from lowcit.data.lags import Lag, offer_lags, with_lags
from lowcit.data.timeline import read_lag
from lowcit.families import choose_features
from lowcit.graphs.dags import find_cycle_text
from lowcit.graphs.knowledge import Knowledge, Rules, read_knowledge
from lowcit.graphs.reading import read_any_graph
from lowcit.independence.decisions import Decision, Reason, pair
from lowcit.independence.protocol import INDEPENDENT, as_array
from lowcit.learning.confirming import confirm, with_absences_explained
from lowcit.learning.draft import Draft, Prior
from lowcit.learning.lags import lags_in_use
from lowcit.learning.options import Options, takes_options
from lowcit.learning.products import with_products
from lowcit.learning.reading import read
from lowcit.learning.result import Result
from lowcit.learning.run import Run
from lowcit.learning.screening import screen
from lowcit.learning.searching import likelihood_of, search
from lowcit.learning.weighing import describe
from lowcit.scores.calls import NAT, call_from_python
from lowcit.scores.protocol import Score
from lowcit.search.pruning import Pruner
from lowcit.support.warnings import listed, recorded


@takes_options
def from_graph(graph: Any, data: Any, **options: Any) -> Result:
    """Test a graph of your own against a table, and use it as if it had been learned.

    The result has exactly the graph's arrows, and takes their directions as knowledge. Its
    `conflicts` list the arrows that the rows do not support, and the pairs with no arrow that the
    rows show to be dependent. If the graph is right, the chance that any pair is listed for the
    second reason is about `alpha`, however many there are.

    Parameters
    ----------
    graph : DAG of networkx, pgmpy or causal-learn, list of arrows, dagitty's text, or Result
        Its nodes are columns of `data`, and a column that it lacks has no arrows. With `time`, a
        node such as "ads[t-2]" is a column so many steps earlier. If the graph has no such node,
        the lags are learned.
    data : DataFrame or 2-D array
        As in `learn`.
    order : list of labels, optional
        As in `learn`. It must agree with the graph.
    alpha, test, variant : optional
        As in `learn`.
    knowledge : Knowledge, BackgroundKnowledge or ExpertKnowledge, optional
        As in `learn`. It must agree with the graph. Its tiers count when an effect is estimated.
    kinds, literal, score, penalty, counts, weights, interventions, time, groups, lags : optional
        As in `learn`.
    max_order : int, optional
        As in `learn`. A graph whose tests need more is refused.
    choose_next, random_state, n_jobs, show_progress : optional
        As in `learn`.

    Returns
    -------
    Result
        With the evidence for each arrow in `edges`, and what speaks against the graph in
        `conflicts`.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> age, height, noise = np.random.default_rng(0).normal(size=(3, 1000))
    >>> people = pd.DataFrame({"age": age, "height": height, "pressure": age + noise})
    >>> result = from_graph("dag { height -> pressure }", people)
    >>> result.conflicts[["source", "target", "knowledge"]].values.tolist()
    [['age', 'pressure', 'absent'], ['height', 'pressure', 'required']]
    """
    with recorded() as warnings:
        dataset, run = read(data, Run.of(Options(**options)))
        dag = _read_dag(graph, dataset.given_labels)
        drawn_lags = _lags_in(dag, dataset)
        knowledge = _as_knowledge(dag, run.options.knowledge, dataset)
        run = replace(run, options=replace(run.options, knowledge=knowledge))
        offered = offer_lags(dataset, run.options.lags) if dataset.takes_lags else []
        # The usual lags are there even if some were drawn, so that the tests can miss them.
        lags = dict.fromkeys([*offered, *drawn_lags])
        draft = _judge(dag, with_lags(dataset, lags), run, learns_lags=not drawn_lags)
        needed = _lags_that_matter(draft)
        if len(needed) < len(lags):
            draft = _judge(dag, with_lags(dataset, needed), run, learns_lags=not drawn_lags)
        result = describe(draft, warnings)
    return replace(result, ordering=None, evidence=replace(result.evidence, drawn=True))


def _read_dag(graph: Any, labels: list[Hashable]) -> nx.DiGraph:
    if isinstance(graph, Result):
        graph = graph.unrolled_dag
    dag = read_any_graph(graph, labels, "graph")
    for a, b in dag.edges:
        if a != b and dag.has_edge(b, a):
            raise ValueError(
                f"The graph gives no one direction to the edge between {a!r} and {b!r}. Choose "
                "one, or pass what you know to learn as knowledge."
            )
    if cycle := find_cycle_text(dag):
        raise ValueError(
            f"The graph has a cycle: {cycle}. Drop one of these arrows. In a series, an effect on "
            "a later row starts at a node such as 'ads[t-1]'."
        )
    return dag


def _lags_in(dag: nx.DiGraph, dataset: Dataset) -> list[Lag]:
    """The nodes that are not columns, which are refused unless they are lags."""
    columns = set(dataset.labels)
    lag_of = {node: _as_lag(node, dataset.labels) for node in dag if node not in columns}
    if unknown := [node for node, lag in lag_of.items() if lag is None]:
        raise ValueError(
            f"The graph names {listed(unknown)}, but the table's variables are "
            f"{listed(dataset.given_labels)}. Mend the names, or drop those nodes. For a graph "
            "with hidden causes, use lowcit.latent."
        )
    lags = {name: lag for name, lag in lag_of.items() if lag is not None}
    for name, (column, steps) in lags.items():
        if not dataset.takes_lags:
            raise ValueError(f"The graph has the lag {name!r}, which needs time= and no lags=0.")
        if dag.pred[name]:
            raise ValueError(
                f"The graph has an arrow into the lag {name!r}. Draw only the arrows into the "
                "present row, which then hold at every step."
            )
        if column not in dataset.varying or steps >= dataset.design.past.age.max():
            raise ValueError(
                f"The lag {name!r} cannot be tested, since its column does not change over time "
                "or the series is too short. Drop it from the graph."
            )
    return sorted(lags.values())


def _as_lag(node: Hashable, labels: list[Hashable]) -> Lag | None:
    lag = read_lag(node, labels)
    if lag is None:
        return None
    column, steps = lag
    return labels.index(column), steps


def _as_knowledge(dag: nx.DiGraph, knowledge: Any, dataset: Dataset) -> Knowledge:
    """The user's knowledge, with the graph's arrows within a row as its required ones."""
    known = read_knowledge(knowledge, dataset.given_labels)
    for tail, head in known.required:
        if not dag.has_edge(tail, head):
            raise ValueError(
                f"The knowledge requires {tail!r} -> {head!r}, which the graph lacks. Add the "
                "arrow to the graph, or drop it from the knowledge."
            )
    columns = set(dataset.labels)
    arrows = [(tail, head) for tail, head in dag.edges if tail in columns]
    return Knowledge(arrows, known.forbidden, known.tiers, known.exogenous)


def _judge(dag: nx.DiGraph, dataset: Dataset, run: Run, learns_lags: bool) -> Draft:
    """The drawn graph with its evidence, and with the lags that it needs if it `learns_lags`."""
    prior = screen(choose_features(dataset), run)
    rules = _with_drawn_arrows(prior.rules, dag, dataset.labels)
    free_tails = list(dataset.lags) if learns_lags else []
    # The graph says what a derived column's parents are, so no stage may add them.
    bound = replace(prior, rules=_only_required(rules, dataset, free_tails), derived={}, totals=())
    if run.options.score is None:
        assert bound.rules.order is not None
        graph = Pruner(bound, bound.rules.order).run(None, repair=prior.has_p_values)
        # No ordering is searched for, so none has a fitness.
        draft = Draft(graph.order, graph.parents, graph.decisions, bound, history=(np.nan,))
    else:
        proposal = search(bound)
        draft = with_products(confirm(bound, proposal))
        score = proposal.search.score
        if draft.score_inputs is not None:
            score = likelihood_of(draft.prior, draft.score_inputs)
        draft = _with_drawn_arrows_weighed(draft, score)
    # The bans were only for the search. The evidence weighs an absent pair as any other.
    freed = replace(draft.prior, rules=rules, derived=prior.derived)
    draft = _with_arrows_retested(with_absences_explained(replace(draft, prior=freed)))
    return _with_gaps_tested(draft, unclaimed=free_tails)


def _lags_that_matter(draft: Draft) -> list[Lag]:
    """Those with an arrow, or in a conflict. Each other one only costs a unit's first rows."""
    lags = draft.dataset.lags
    in_conflicts = [
        lags[node]
        for ends, decision in draft.decisions.items()
        for node in ends
        if decision.reason == Reason.CONTRADICTED and node in lags
    ]
    return list(dict.fromkeys([*lags_in_use(draft), *in_conflicts]))


def _with_drawn_arrows(rules: Rules, dag: nx.DiGraph, labels: list[Hashable]) -> Rules:
    """With every arrow required, those from lags too."""
    node_of = {label: node for node, label in enumerate(labels)}
    required: list[list[int]] = [[] for _ in labels]
    allowed = rules.allowed.copy()
    for tail, head in sorted((node_of[tail], node_of[head]) for tail, head in dag.edges):
        required[head].append(tail)
        allowed[tail, head] = True
    return replace(rules, required=required, allowed=allowed)


def _only_required(rules: Rules, dataset: Dataset, free_tails: list[int]) -> Rules:
    """Rules that fix an ordering, and allow further arrows only from the `free_tails`."""
    allowed = np.zeros_like(rules.allowed)
    allowed[free_tails] = rules.allowed[free_tails]
    for tail, head in rules.required_arrows:
        allowed[tail, head] = True
    past_first = sorted(range(len(allowed)), key=lambda node: node not in dataset.lags)
    return replace(rules, allowed=allowed, order=rules.order or rules.comply(past_first))


def _with_drawn_arrows_weighed(draft: Draft, score: Score) -> Draft:
    """The search weighs no required arrow. Its loss is what its head's family loses without it."""
    prior = draft.prior
    shares = prior.features.evidence_shares
    losses = dict(draft.losses)
    for tail, head in prior.rules.required_arrows:
        if not prior.active[[tail, head]].all():
            losses.pop((tail, head), None)
            continue
        parents = prior.among_active(draft.parents[head])
        others = prior.among_active(parents, without=tail)
        loss = _nats(score, head, parents) - _nats(score, head, others)
        share = shares[tail, head] if len(shares) else 1
        losses[tail, head] = (float(loss * share), 0.0)
    return replace(draft, losses=losses)


def _nats(score: Score, node: int, parents: Iterable[int]) -> float:
    address, context = score.bind()
    members = np.array(sorted(parents), np.int64)
    fixed_point = call_from_python(address, (context, node, members, len(members)))
    score.check()
    return fixed_point / NAT


def _with_arrows_retested(draft: Draft) -> Draft:
    """Test an arrow without support given its head's other parents, beside which it may show."""
    prior = draft.prior
    decisions = dict(draft.decisions)
    for tail, head in prior.rules.required_arrows:
        first = decisions[pair(tail, head)].outcome
        others = prior.among_active(draft.parents[head], without=tail)
        if first is None or not first.independent:
            continue
        # An effect that does not show has no sign.
        unsupported = decisions[pair(tail, head)]._replace(outcome=first._replace(sign=0))
        decisions[pair(tail, head)] = unsupported
        if len(others) <= prior.max_order:
            second = prior.tests.ask(tail, head, others)
            if not (second.independent or second.degenerate):
                decisions[pair(tail, head)] = Decision(Reason.REQUIRED, others, second)
    return replace(draft, decisions=decisions)


def _with_gaps_tested(draft: Draft, unclaimed: list[int]) -> Draft:
    """Test every absent pair given the parents of its later column, with Bonferroni's correction.

    The graph says nothing of the `unclaimed` nodes. If they have no arrow, that was learned.
    """
    prior = draft.prior
    nodes = prior.among_active(draft.order)
    families = {node: prior.among_active(draft.parents[node]) for node in nodes}
    claims = {}
    for place, node in enumerate(nodes):
        if node in draft.dataset.lags:
            continue
        exempt = {*families[node], *unclaimed}
        claims[node] = [other for other in nodes[:place] if other not in exempt]
        if claims[node] and len(families[node]) > prior.max_order:
            raise ValueError(
                f"To test the graph, {draft.dataset.labels[node]!r} must be tested given its "
                f"{len(families[node])} parents, which max_order forbids. Raise or omit it."
            )
    level = prior.alpha / max(sum(map(len, claims.values())), 1)

    decisions = dict(draft.decisions)
    for node, others in claims.items():
        decisions |= _contradictions(prior, node, families[node], others, level)
    return replace(draft, decisions=decisions)


def _contradictions(
    prior: Prior, node: int, parents: tuple[int, ...], others: list[int], level: float
) -> dict[tuple[int, int], Decision]:
    """Those of the others on which a node depends at this level, given its parents."""
    if not others:
        return {}
    queries = [(*parents, other, node) for other in others]
    # A screening accepts only what the full test would, and is far quicker.
    is_accepted = prior.tests.screen(as_array(queries))[:, INDEPENDENT] > 0
    suspects = [other for other, accepted in zip(others, is_accepted, strict=True) if not accepted]
    outcomes = prior.tests.ask_all((*parents, other, node) for other in suspects)
    return {
        pair(other, node): Decision(Reason.CONTRADICTED, parents, outcome)
        for other, outcome in zip(suspects, outcomes, strict=True)
        # A test that only says yes or no has NaN for its p-value, and is taken at its word.
        if not (outcome.independent or outcome.degenerate or outcome.p_value > level)
    }
