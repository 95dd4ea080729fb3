"""`learn_pag`: the learned graph, less the arrows that hidden causes explain, with its marks."""

import math
from dataclasses import replace
from typing import Any

from lowcit.learning.draft import Draft
from lowcit.learning.learning import learn_draft
from lowcit.learning.options import Options, takes_options
from lowcit.learning.reading import has_degrees
from lowcit.learning.run import Run
from lowcit.learning.weighing import describe
from lowcit.pag.explanations import Record
from lowcit.pag.marks import Cause, Marks, Rule
from lowcit.pag.orientation import Orienter
from lowcit.pag.result import PAG
from lowcit.pag.roles import Roles
from lowcit.pag.skeleton import Skeleton
from lowcit.support.warnings import recorded


@takes_options
def learn_pag(data: Any, **options: Any) -> PAG:
    """Learn a partial ancestral graph (PAG), which allows for hidden common causes.

    It starts from the graph of `learn`, and tests each arrow that a hidden cause could explain
    given minimum separators. FCI's rules (Zhang 2008) then set the marks, but only from the
    colliders and non-colliders that stand out from the weak dependence around them. With an oracle,
    the result is the true PAG. It assumes that there is no feedback, and that rows were not
    selected by their values.

    Parameters
    ----------
    data : DataFrame or 2-D array
        Any table that `learn` takes.
    order : list of labels, optional
        Every column. None is a cause of an earlier one.
    alpha : float
        The significance level of the tests.
    test : name, test of causal-learn or pgmpy, or callable
        As in `learn`. A callable that only answers yes or no is taken for an oracle: it decides
        alone, and every set that could separate a pair is tried.
    variant : "robust" or "paper"
        How the starting graph is learned.
    knowledge : Knowledge, BackgroundKnowledge or ExpertKnowledge, optional
        A required arrow is ``a --> b``. Forbidding a -> b puts an arrowhead at a, should the two be
        adjacent, and forbidding both directions removes the edge. Every edge of an exogenous column
        is ``-->``, since not even a hidden cause points into it.
    kinds, literal, score, penalty, counts, weights : optional
        As in `learn`.
    interventions : None
        Cells that were set are refused. Give the regime a column, and declare that exogenous.
    time, groups, lags : optional
        As in `learn`. The PAG holds what happens within a row; the lags are in ``learned.lagged``.
    max_order, choose_next, random_state, n_jobs, show_progress : optional
        As in `learn`.

    Returns
    -------
    PAG
        The edges with a mark at each end, and the evidence for them.

    Examples
    --------
    >>> import numpy as np
    >>> x, y, hidden, *noise = np.random.default_rng(0).normal(size=(5, 5000))
    >>> table = np.column_stack([x, x + hidden + noise[0], y + hidden + noise[1], y])
    >>> pag = learn_pag(table)
    >>> [f"{edge.source} {edge.edge} {edge.target}" for edge in pag.edges.itertuples()]
    ['0 o-> 1', '1 <-> 2', '3 o-> 2']
    """
    return find_pag(data, Options(**options))


def find_pag(data: Any, options: Options, max_path: float = math.inf) -> PAG:
    """`learn_pag` with its arguments checked, and a limit on discriminating paths."""
    if options.interventions is not None and options.leave_unread(data).source.design.is_set:
        raise ValueError(
            "A PAG cannot be learned with interventions=, since setting a cell also cuts it off "
            "from its hidden causes. Add a column that names each row's regime and pass "
            "knowledge=Knowledge(exogenous=[that column]), or keep to the unset rows."
        )
    with recorded() as warnings:
        return _learn(data, options, max_path, warnings)


def _learn(data: Any, options: Options, max_path: float, warnings: list[str]) -> PAG:
    draft = learn_draft(data, _run_of(options))
    exact = _is_oracle(draft, options)
    if exact and draft.is_scored:
        draft = learn_draft(data, _run_of(replace(options, score=None)))
    learned = describe(draft, warnings)
    skeleton = Skeleton(draft, learned.evidence)
    if exact:
        skeleton.prune_exhaustively()
    else:
        skeleton.prune_triangles()
    marks = _known_marks(skeleton)
    # The paper's graph has no edge to mimic a hidden cause, so its misfit says nothing of a PAG.
    roles = Roles(skeleton, exact, wary=not (exact or options.paper))
    Orienter(marks, roles, max_path).run()
    tests = dict(sorted(draft.prior.tests.tests_by_order.items()))
    record = Record(learned.evidence, marks, skeleton.removed, exact)
    return PAG(learned.kinds, tests, replace(learned, tests_by_order=tests), record)


def _run_of(options: Options) -> Run:
    """Leaks are dependences of the columns as measured, so a PAG's search starts with them."""
    return replace(Run.of(options), seeks_leaks=False)


def _is_oracle(draft: Draft, options: Options) -> bool:
    """Whether the test is an oracle by name, is not about the table, or answers only yes or no."""
    if options.test.reading is not None:
        return False
    ignores_table = options.score is not None and not draft.is_scored
    return options.test.is_oracle or ignores_table or not has_degrees(draft.prior.low_order.p_value)


def _known_marks(skeleton: Skeleton) -> Marks:
    """Circles, but for the knowledge. The edges of the columns that were never tested join here."""
    active = skeleton.setting.active
    rules = skeleton.setting.rules
    neighbours = [set(near) for near in skeleton.neighbours]
    for tail, head in skeleton.learned.arrows:
        if not (active[tail] and active[head]):
            neighbours[tail].add(head)
            neighbours[head].add(tail)
    marks = Marks.open(neighbours)
    cause = Cause(Rule.KNOWLEDGE)
    for a, b in marks.circles():
        if not skeleton.allowed[b, a]:
            marks.set_arrow(a, b, cause)
    for b, a in marks.circles():
        if rules.exogenous[a] or a in rules.required[b]:
            marks.set_parent(a, b, cause)
    return marks
