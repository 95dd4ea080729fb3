"""`learn`: a table goes in, a network structure comes out."""

from typing import Any

import numpy as np

from lowcit.graphs.orderings import Genetics
from lowcit.learning.diagnostics import report_functions, report_search
from lowcit.learning.evidence import weigh_evidence
from lowcit.learning.options import Options, takes_options
from lowcit.learning.oracles import learn_structure
from lowcit.learning.orders import describe_order
from lowcit.learning.recipes import Structure
from lowcit.learning.result import Result
from lowcit.networks import Schema
from lowcit.support.warnings import recorded


@takes_options
def learn(data: Any, **options: Any) -> Result:
    """Learn the structure of a Bayesian network from a table with columns of any kinds.

    By default, independence tests of order 0 and 1 screen the pairs, a score orders the columns
    and proposes each one's parents, and tests confirm the arrows. ``variant="paper"`` is the
    algorithm of de Campos and Huete (2000), which uses tests alone. With correct tests and a true
    ordering of a faithful distribution, either returns the true DAG.

    Parameters
    ----------
    data : DataFrame or 2-D array
        A row for each case. An array's columns are labelled 0..n-1. Cells may be missing.
    order : list of labels, optional
        Every column, causes before effects. Without it, an ordering is searched for.
    alpha : float
        The significance level of the tests.
    test : name, test of causal-learn or pgmpy, or callable
        "auto" is a compiled test that keeps its level for any mix of kinds. A callable takes
        ``(x, y, given)`` by label and returns a p-value, or True for independence.
    variant : "robust" or "paper"
        The default, or the published algorithm.
    knowledge : Knowledge, BackgroundKnowledge or ExpertKnowledge, optional
        Arrows that are required or forbidden, tiers, and exogenous columns.
    kinds : mapping from label to "nominal", "ordinal", "continuous" or "ignored", optional
        The kinds of the other columns are inferred.
    literal : list of labels, or True for all
        Columns whose cells are read as they stand. In the others, codes such as -999 and "?" are
        missing, "62%" and "$1,234" are numbers, "Jun-20" is a month, and "Yes" and "yes" are one
        state. Each gives a warning, and new rows are read in the same way.
    score : name, LocalScore, score of pgmpy, or None
        "auto" is a penalised likelihood for any mix of kinds. "multinomial" reads every column as
        states, and "gaussian" as linear. None uses tests alone.
    penalty : float
        Multiplies the score's penalty. Larger gives fewer arrows.
    counts : label, optional
        A column that says how many cases each row stands for.
    weights : label, optional
        A column of survey weights. Their scale means nothing.
    interventions : boolean DataFrame, optional
        The cells that an experimenter set, matched to the rows by its index. A column that it
        lacks was never set.
    time : label, optional
        The column of each row's date or step. The rows may come in any order. Effects of earlier
        rows are then in `Result.lagged`, and the graph holds what happens within a row.
    groups : label or False, optional
        The column that names each row's person, firm or site. The graph then holds what happens
        within them. False looks for no such column.
    lags : "auto" or int
        The longest lag to allow. 0 makes the order of the rows mean nothing.
    max_order : int, optional
        The largest conditioning set. An arrow that needs a larger one is kept untested.
    choose_next : bool
        In the paper's variant, whether its rule chooses the next parent to test.
    random_state : int, Generator or None
        Seeds the search for an ordering.
    n_jobs : int, optional
        Threads for compiled work (None: every core), or joblib workers for slow tests (None:
        joblib's current setting). The graph does not depend on it.
    show_progress : bool
        Whether stages that last over a second show a bar.

    Returns
    -------
    Result
        The graph, with the evidence for each pair.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> a, b = rng.integers(2, size=(2, 1000))
    >>> table = np.column_stack([a, b, a + b + rng.normal(size=1000)])
    >>> sorted(learn(table).cpdag.edges)
    [(0, 2), (1, 2)]
    """
    with recorded() as heard:
        return describe(learn_structure(data, Options(**options), Genetics()), heard)


def describe(structure: Structure, heard: list[str] | None = None) -> Result:
    """The result under the user's labels. `heard` is gathering the warnings of the run."""
    problem = structure.problem
    dataset, options, source = problem.dataset, problem.options, problem.dataset.source
    by_position = np.argsort(source.positions).tolist()
    report_search(structure)
    functions, evidence = report_functions(structure), weigh_evidence(structure)
    return Result(
        kinds={source.labels[n]: dataset.kinds[n] for n in by_position if not evidence.is_past(n)},
        tests_by_order=dict(sorted(problem.tests.tests_by_order.items())),
        variant="paper" if options.paper else "robust",
        test=problem.tests.test.name,
        score=structure.score,
        alpha=options.alpha,
        rows=int(source.design.counts.sum()),
        missing_share=source.missing_share,
        functions={
            label: found for label, found in functions.items() if label not in evidence.lags
        },
        warnings=[] if heard is None else heard,
        ordering=describe_order(structure) if options.order is None else None,
        knowledge=problem.knowledge,
        evidence=evidence,
        schema=Schema.of(dataset),
    )
