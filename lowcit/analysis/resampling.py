"""`stability`: how often each edge and direction recurs over half-samples."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from lowcit.analysis.stability_presentation import StabilityPresentation
from lowcit.data import Dataset, label_key
from lowcit.evidence.tables import tabulate, tabulate_with_lags
from lowcit.graphs.equivalence import to_dag
from lowcit.graphs.knowledge import make_rules, read_knowledge
from lowcit.independence.decisions import pair
from lowcit.learning.learning import draft_graph, learn_draft
from lowcit.learning.options import OPTIONS, Options
from lowcit.learning.run import Run
from lowcit.learning.weighing import weigh
from lowcit.networks import Schema
from lowcit.reports import Circumstances, View
from lowcit.support.arguments import RandomState, check_alpha, check_count, check_jobs, generator
from lowcit.support.progress import progress
from lowcit.support.warnings import listed, recorded
from lowcit.support.workers import Workers

_TASKS_PER_WORKER = 8
"""Each worker gets this many batches of resamples, so that none waits long for the others."""
_MIN_CASES = 4
"""A table needs this many cases, so that each half has two."""
_SHARE_COLUMNS = {
    "frequency": float,
    "forward": float,
    "backward": float,
    "undirected": float,
    "sign": int,
}
"""These are the columns of `Stability.edges` after the source and the target, with their type."""


@dataclass(frozen=True, repr=False, eq=False)
class Stability(View):
    """What recurs over resamples.

    Attributes
    ----------
    edges : DataFrame
        A row for each pair that was ever adjacent, the most frequent first. Its `frequency` is the
        sum of the shares `forward` (compelled from source to target), `backward` and `undirected`.
        Its `sign` is as in `Result.edges` if most resamples with the edge agree on it, and else 0.
    consensus : networkx.DiGraph
        A DAG of the pairs that are adjacent in more than `threshold` of the resamples. An arrow is
        `compelled` if most of those compel that direction, unless it would close a cycle. The rest
        are directed so as to add no collider where that can be done. Each carries `frequency`.
    resamples : int
        The number of half-samples.
    threshold : float
        The share of them that an edge of the consensus exceeds.
    lagged : DataFrame
        A row for each effect of `source` on `target`, `lag` steps later, that any resample had,
        with its `frequency` and `sign`. It is empty without `time`.
    circumstances : object
        How the table was read and what was known, for the page. Its layout is not public.
    """

    edges: pd.DataFrame
    consensus: nx.DiGraph
    resamples: int
    threshold: float
    lagged: pd.DataFrame
    circumstances: Circumstances

    @property
    def frequency(self) -> pd.DataFrame:
        """The frequencies of all pairs, as a symmetric matrix."""
        position = {label: place for place, label in enumerate(self.consensus)}
        shares = np.zeros((len(position), len(position)))
        for edge in self.edges.itertuples():
            shares[position[edge.source], position[edge.target]] = edge.frequency
        labels = pd.Index(list(position), tupleize_cols=False)
        return pd.DataFrame(shares + shares.T, index=labels, columns=labels)

    def _presentation(self, on_page: bool = False) -> StabilityPresentation:
        return StabilityPresentation(self, on_page)


def stability(
    data: Any,
    *,
    resamples: int = 200,
    threshold: float = 0.5,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    show_progress: bool = True,
    **options: Any,
) -> Stability:
    """Learn from many half-samples, and count how often each edge and direction recurs.

    Rows are drawn without replacement. The usual bootstrap repeats rows, which an independence
    test takes for dependence. With `groups` whole units are drawn, and with `time` blocks of
    steps. The lags are chosen once, from all the rows, and `lagged` says how often each recurs.

    Parameters
    ----------
    data : DataFrame or 2-D array
        As in `learn`. It is read once, so every resample has the same kinds.
    resamples : int
        The number of half-samples.
    threshold : float
        The consensus holds the pairs that are adjacent in more than this share of resamples.
    random_state : int, Generator or None
        Seeds the resamples.
    n_jobs : int, optional
        joblib's workers; None follows its current setting, such as a Dask cluster. The result
        does not depend on it.
    show_progress : bool
        Whether a run that lasts over a second shows a bar.
    **options
        Those of `learn`, such as `alpha`, `knowledge`, `kinds`, `counts` or `interventions`.

    Returns
    -------
    Stability
        The frequencies, and a consensus graph.
    """
    if unknown := options.keys() - OPTIONS.keys():
        raise TypeError(f"stability got the unknown keyword {listed(sorted(unknown))}.")
    resamples = check_count(resamples, "resamples")
    threshold = check_alpha(threshold, "threshold")
    workers = Workers(check_jobs(n_jobs), show_progress)
    rng = generator(random_state)
    checked = _check_options(options)

    # What each column is gets settled, and reported, once for the whole table.
    with recorded() as warnings:
        dataset = _read_with_lags(data, checked)
    cases = int(dataset.design.counts.sum())
    if cases < _MIN_CASES:
        raise ValueError(f"data has only {cases} rows; at least {_MIN_CASES} are needed.")
    lags = {dataset.labels[node] for node in dataset.lags}
    columns = [label for label in dataset.source.frame.columns.tolist() if label not in lags]
    knowledge = read_knowledge(checked.knowledge, columns)
    # Knowledge that contradicts the order is refused here, and not in a worker.
    make_rules(knowledge, None if dataset.source.timeline else checked.order, columns)
    checked = replace(checked, knowledge=knowledge)

    batches = _split_seeds(rng.integers(2**31, size=resamples), workers)
    counted = workers.spread(_count_arrows, [(dataset, seeds, checked) for seeds in batches])
    arrows: Counter[_LearnedArrow] = Counter()
    for batch in progress(counted, label="Resampling", show=show_progress, total=len(batches)):
        arrows.update(batch)
    circumstances = _describe(dataset, checked, columns, warnings)
    shares = _find_shares(arrows, resamples)
    edges = tabulate([tuple(row) for row in shares if row.source not in lags], _SHARE_COLUMNS)
    lagged = tabulate_with_lags(
        [(row.source, row.target, row.frequency, row.sign) for row in shares if row.source in lags],
        {"frequency": float, "sign": int},
        circumstances.lags,
        columns,
    )
    consensus = _find_consensus(edges[edges.frequency > threshold], columns, checked)
    return Stability(edges, consensus, resamples, threshold, lagged, circumstances)


class _LearnedArrow(NamedTuple):
    """An arrow of one half-sample's DAG."""

    source: Hashable
    target: Hashable
    compelled: bool
    sign: int


def _describe(
    dataset: Dataset, options: Options, columns: list[Hashable], warnings: list[str]
) -> Circumstances:
    kinds = dict(zip(dataset.labels, dataset.kinds, strict=True))
    return Circumstances(
        kinds={label: kinds[label] for label in columns},
        schema=Schema.of(dataset),
        rows=int(dataset.source.design.counts.sum()),
        missing_share=dataset.source.missing_share,
        warnings=warnings,
        knowledge=options.knowledge,
        order=options.order,
        set_aside={dataset.labels[node]: cause for node, cause in dataset.set_aside.items()},
    )


def _check_options(options: dict[str, Any]) -> Options:
    """The options of each half-sample's run. Its test and score must read that half-sample."""
    checked = Options(**options, n_jobs=1, show_progress=False)
    if checked.test.reading is None:
        name = checked.test.name
    elif checked.score and not checked.score.follows_rows:
        name = options["score"]
    else:
        return checked
    raise ValueError(
        f"{name} does not read the table that it is given, so it cannot be resampled. "
        "Pass the name of a test or a score, or the class of a test."
    )


def _split_seeds(seeds: np.ndarray, workers: Workers) -> list[list[int]]:
    """A batch of seeds for each task. A single worker takes them one by one, to show progress."""
    jobs = workers.processes
    tasks = len(seeds) if jobs == 1 else min(len(seeds), _TASKS_PER_WORKER * jobs)
    return [batch.tolist() for batch in np.array_split(seeds, tasks)]


def _read_with_lags(data: Any, options: Options) -> Dataset:
    """The table as it is read; for a series, with the lags that all its rows give arrows."""
    if options.time is None and not options.dependence.needs_index:
        return options.read(data)
    return learn_draft(data, Run(options, np.random.default_rng(0))).dataset


def _count_arrows(dataset: Dataset, seeds: list[int], options: Options) -> Counter[_LearnedArrow]:
    """How often each arrow is learned from the half-samples of these seeds."""
    arrows: Counter[_LearnedArrow] = Counter()
    for seed in seeds:
        rng = np.random.default_rng(seed)
        half = dataset.half(rng)
        evidence = weigh(draft_graph(half, Run(options, rng)), graph_only=True)
        reversible = set(evidence.reversible())
        for tail, head in evidence.arrows:
            # A lag has a parent only as a copy of another lag.
            if evidence.is_past(head):
                continue
            compelled = (tail, head) not in reversible
            outcome = evidence.decisions[pair(tail, head)].outcome
            sign = 0 if outcome is None else int(np.nan_to_num(outcome.sign))
            arrows[_LearnedArrow(dataset.labels[tail], dataset.labels[head], compelled, sign)] += 1
    return arrows


class _PairShares(NamedTuple):
    """A row of `Stability.edges`."""

    source: Hashable
    target: Hashable
    frequency: float
    forward: float
    backward: float
    undirected: float
    sign: int


def _find_shares(arrows: Counter[_LearnedArrow], resamples: int) -> list[_PairShares]:
    """A row for each pair that was ever adjacent, the most frequent first."""
    by_pair: dict[frozenset[Hashable], Counter[_LearnedArrow]] = defaultdict(Counter)
    for arrow, times in arrows.items():
        by_pair[frozenset((arrow.source, arrow.target))][arrow] = times
    rows = [_shares_of_pair(ends, own, resamples) for ends, own in by_pair.items()]
    rows.sort(key=lambda row: (-row.frequency, -row.forward, label_key((row.source, row.target))))
    return rows


def _shares_of_pair(
    ends: frozenset[Hashable], arrows: Counter[_LearnedArrow], resamples: int
) -> _PairShares:
    """The pair's row, turned the way in which it was more often compelled, or else learned."""
    directions: Counter[tuple[Hashable, Hashable, bool]] = Counter()
    signs: Counter[int] = Counter()
    for arrow, times in arrows.items():
        directions[arrow.source, arrow.target, arrow.compelled] += times
        signs[arrow.sign] += times
    ((commonest_sign, agreeing),) = signs.most_common(1)

    def count(tail: Hashable, head: Hashable) -> tuple[int, int]:
        """The times that the arrow was compelled, and that it was reversible."""
        return directions[tail, head, True], directions[tail, head, False]

    source, target = sorted(ends, key=label_key)
    if count(target, source) > count(source, target):
        source, target = target, source
    forward, reversible_forward = count(source, target)
    backward, reversible_backward = count(target, source)
    undirected = reversible_forward + reversible_backward
    return _PairShares(
        source,
        target,
        frequency=(forward + backward + undirected) / resamples,
        forward=forward / resamples,
        backward=backward / resamples,
        undirected=undirected / resamples,
        sign=commonest_sign if 2 * agreeing > arrows.total() else 0,
    )


def _find_consensus(edges: pd.DataFrame, labels: list[Hashable], options: Options) -> nx.DiGraph:
    """A DAG of these edges, each with its frequency and whether it is compelled."""
    dag = to_dag(_direct_by_majority(edges, labels, options))
    consensus = nx.DiGraph()
    consensus.add_nodes_from(labels)
    for edge in edges.itertuples():
        if dag.has_edge(edge.source, edge.target):
            compelled = _is_mostly_forward(edge)
            consensus.add_edge(
                edge.source, edge.target, frequency=edge.frequency, compelled=compelled
            )
        if dag.has_edge(edge.target, edge.source):
            consensus.add_edge(edge.target, edge.source, frequency=edge.frequency, compelled=False)
    return consensus


def _direct_by_majority(
    edges: pd.DataFrame, labels: list[Hashable], options: Options
) -> nx.DiGraph:
    """Direct each edge as most of its resamples do, the surest first. Any other is both arcs."""
    allowed = make_rules(options.knowledge, None, labels).allowed
    position = {label: place for place, label in enumerate(labels)}
    directed = nx.DiGraph(list(options.knowledge.required))
    directed.add_nodes_from(labels)
    undirected = []
    for edge in edges.sort_values("forward", ascending=False, kind="stable").itertuples():
        source, target = edge.source, edge.target
        settled = options.order is not None or _is_mostly_forward(edge)
        if settled and not nx.has_path(directed, target, source):
            directed.add_edge(source, target)
        elif allowed[position[target], position[source]]:
            undirected += [(source, target), (target, source)]
    return nx.DiGraph([*directed.edges, *undirected])


def _is_mostly_forward(edge: _PairShares) -> bool:
    """Whether most of the resamples that have the edge compel it from source to target."""
    return 2 * edge.forward > edge.frequency
