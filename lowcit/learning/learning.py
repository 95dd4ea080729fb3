"""`learn`, stage by stage: read, choose features, screen, search, confirm, refine and weigh."""

from collections.abc import Callable
from typing import Any

from lowcit.data import Dataset
from lowcit.data.lags import with_lags
from lowcit.families import choose_features
from lowcit.learning.by_tests import draft_as_published, draft_by_tests
from lowcit.learning.confirming import confirm, with_absences_explained
from lowcit.learning.draft import Draft
from lowcit.learning.lags import lags_in_use, lags_of_originals, with_offered_lags
from lowcit.learning.leaks import without_leaks
from lowcit.learning.options import Options, takes_options
from lowcit.learning.products import with_products
from lowcit.learning.reading import read
from lowcit.learning.result import Result
from lowcit.learning.run import Run
from lowcit.learning.screening import screen
from lowcit.learning.searching import search
from lowcit.learning.set_aside import with_derived_columns, with_found_unit
from lowcit.learning.weighing import describe
from lowcit.support.warnings import recorded

REFINEMENTS: tuple[Callable[[Draft], Draft], ...] = (
    with_products,
    without_leaks,
    with_derived_columns,
    with_absences_explained,
    with_found_unit,
)
"""In the order in which they run. The first two search anew, and would undo the later ones.

They run on every draft: under the paper's variant, for an oracle, whose table has no rows, in each
resample of `stability`, and in `learn_pag`. So each returns its draft where it does not apply.
"""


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
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> a, b = rng.integers(2, size=(2, 1000))
    >>> table = np.column_stack([a, b, a + b + rng.normal(size=1000)])
    >>> sorted(learn(table).cpdag.edges)
    [(0, 2), (1, 2)]
    """
    with recorded() as warnings:
        draft = learn_draft(data, Run.of(Options(**options)))
        return describe(draft, warnings)


def learn_draft(data: Any, run: Run) -> Draft:
    """Read a table, and learn its graph with the lags that it needs."""
    dataset, run = read(data, run)
    draft = draft_graph(with_offered_lags(dataset, run.options), run)
    for choose_lags in (lags_of_originals, lags_in_use):
        lags = choose_lags(draft)
        if len(lags) < len(draft.dataset.lags):
            draft = draft_graph(with_lags(dataset, lags), run)
    return draft


def draft_graph(dataset: Dataset, run: Run) -> Draft:
    """Learn the graph of a table whose kinds, design and lags are settled."""
    features = choose_features(dataset)
    prior = screen(features, run)
    if run.options.paper:
        draft = draft_as_published(prior)
    elif run.options.score is None:
        draft = draft_by_tests(prior)
    else:
        draft = confirm(prior, search(prior))
    for refine in REFINEMENTS:
        draft = refine(draft)
    return draft
