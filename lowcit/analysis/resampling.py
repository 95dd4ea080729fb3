"""`stability`: how often each edge and direction recurs over half-samples."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import joblib
import networkx as nx
import numpy as np
import pandas as pd

from lowcit.data import Dataset, label_key
from lowcit.evidence.views import View, tabulate
from lowcit.graphs.equivalence import to_dag
from lowcit.graphs.knowledge import make_rules, read_knowledge
from lowcit.graphs.orderings import Genetics
from lowcit.learning.evidence import weigh_evidence
from lowcit.learning.options import OPTIONS, Options
from lowcit.learning.recipes import read_for_resampling, solve
from lowcit.support.arguments import RandomState, check_alpha, check_count, check_jobs, generator
from lowcit.support.progress import progress
from lowcit.support.warnings import listed
from lowcit.support.workers import Workers

_TASKS_PER_WORKER = 8
_SHARES = dict.fromkeys(["frequency", "forward", "backward", "undirected"], float)


@dataclass(frozen=True, repr=False, eq=False)
class Stability(View):
    """What recurs over resamples.

    Attributes
    ----------
    edges : DataFrame
        A row for each pair that was ever adjacent, the most frequent first. Its `frequency` is the
        sum of the shares `forward` (compelled from source to target), `backward` and `undirected`.
    consensus : networkx.DiGraph
        A DAG of the pairs that are adjacent in more than `threshold` of the resamples. An arrow is
        `compelled` if most of those compel that direction, unless it would close a cycle. The rest
        are directed so as to add no collider where that can be done. Each carries `frequency`.
    resamples : int
        The number of half-samples.
    threshold : float
        The share of them that an edge of the consensus exceeds.
    """

    edges: pd.DataFrame
    consensus: nx.DiGraph
    resamples: int
    threshold: float

    _probability = "frequency"
    _key = "The share of half-samples with each edge, and with each of its directions."

    @property
    def frequency(self) -> pd.DataFrame:
        """The frequencies of all pairs, as a symmetric matrix."""
        position = {label: at for at, label in enumerate(self.consensus)}
        shares = np.zeros((len(position),) * 2)
        for edge in self.edges.itertuples():
            shares[position[edge.source], position[edge.target]] = edge.frequency
        labels = pd.Index(list(position), tupleize_cols=False)
        return pd.DataFrame(shares + shares.T, index=labels, columns=labels)

    def _summary(self) -> list[str]:
        return [
            f"Stability over {self.resamples} half-samples: {self.consensus.number_of_edges()} "
            f"of {len(self.edges)} edges recur in more than {self.threshold:.0%}"
        ]

    def _printed(self, edges: pd.DataFrame) -> list[tuple[str, str]]:
        return [("", "  ".join(f"{name:>10}" for name in _SHARES))] + [
            (f"{source}, {target}", "  ".join(f"{share:10.2f}" for share in shares))
            for source, target, *shares in edges.itertuples(index=False)
        ]

    def _ranked(self) -> pd.DataFrame:
        return self.edges

    def _style(self) -> dict[str, Any]:
        shares = nx.get_edge_attributes(self.consensus, "frequency")
        return {"strength": shares, "strength_name": "frequency"}

    def _graph(self) -> nx.DiGraph:
        graph = nx.DiGraph(self.consensus)
        marked = self.consensus.edges(data="compelled")
        graph.add_edges_from((head, tail) for tail, head, compelled in marked if not compelled)
        return graph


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
    steps. The lags are chosen once, and only the edges within a row are counted.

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
    resamples, threshold = check_count(resamples, "resamples"), check_alpha(threshold, "threshold")
    workers, rng = Workers(check_jobs(n_jobs), show_progress), generator(random_state)
    checked = Options(**options, n_jobs=1, show_progress=False)
    if checked.test.reading is None or (checked.score and not checked.score.follows_rows):
        name = checked.test.name if checked.test.reading is None else options["score"]
        raise ValueError(
            f"{name} does not read the table that it is given, so it cannot be resampled. "
            "Pass the name of a test or a score, or the class of a test."
        )
    # What each column is gets settled, and reported, once for the whole table.
    dataset = read_for_resampling(data, checked)
    if (cases := int(dataset.design.counts.sum())) < 4:
        raise ValueError(f"data has only {cases} rows; at least 4 are needed.")
    lags = {dataset.labels[node] for node in dataset.lags}
    columns = [label for label in dataset.source.frame.columns.tolist() if label not in lags]
    knowledge = read_knowledge(checked.knowledge, columns)
    make_rules(knowledge, None if dataset.source.timeline else checked.order, columns)
    checked = replace(checked, knowledge=knowledge)

    seeds = rng.integers(2**31, size=resamples)
    jobs = joblib.effective_n_jobs(workers.n_jobs)
    tasks = resamples if jobs == 1 else min(resamples, _TASKS_PER_WORKER * jobs)
    calls = [(dataset, batch.tolist(), checked) for batch in np.array_split(seeds, tasks)]
    arcs: Counter[tuple[Hashable, Hashable, bool]] = Counter()
    done = workers.spread(_count_arcs, calls)
    for counted in progress(done, label="Resampling", show=show_progress, total=tasks):
        arcs.update(counted)
    edges = _tabulate(arcs, resamples)
    consensus = _consensus(edges[edges.frequency > threshold], columns, checked)
    return Stability(edges, consensus, resamples, threshold)


def _count_arcs(
    dataset: Dataset, seeds: list[int], options: Options
) -> Counter[tuple[Hashable, Hashable, bool]]:
    """How often each (source, target, compelled) occurs in these half-samples."""
    arcs: Counter[tuple[Hashable, Hashable, bool]] = Counter()
    for seed in seeds:
        rng = np.random.default_rng(seed)
        half = dataset.half(rng)
        evidence = weigh_evidence(solve(half, options, rng, Genetics()), graph_only=True)
        reversible, labels = set(evidence.reversible()), dataset.labels
        within = (arrow for arrow in evidence.arrows if not any(map(evidence.is_past, arrow)))
        arcs.update((labels[a], labels[b], (a, b) not in reversible) for a, b in within)
    return arcs


def _tabulate(arcs: Counter[tuple[Hashable, Hashable, bool]], resamples: int) -> pd.DataFrame:
    rows: list[tuple[Any, ...]] = []
    for ends in {frozenset(arc[:2]) for arc in arcs}:
        a, b = sorted(ends, key=label_key)
        if (arcs[b, a, True], arcs[b, a, False]) > (arcs[a, b, True], arcs[a, b, False]):
            a, b = b, a
        counts = arcs[a, b, True], arcs[b, a, True], arcs[a, b, False] + arcs[b, a, False]
        rows.append((a, b, *(count / resamples for count in (sum(counts), *counts))))
    rows.sort(key=lambda row: (-row[2], -row[3], label_key(row[:2])))
    return tabulate(rows, _SHARES)


def _consensus(edges: pd.DataFrame, labels: list[Hashable], options: Options) -> nx.DiGraph:
    """Direct an edge as most of its resamples do, the surest first, and the rest consistently."""
    allowed = make_rules(options.knowledge, None, labels).allowed
    index = {label: at for at, label in enumerate(labels)}
    directed, undirected = nx.DiGraph(list(options.knowledge.required)), []
    directed.add_nodes_from(labels)
    for edge in edges.sort_values("forward", ascending=False, kind="stable").itertuples():
        a, b = edge.source, edge.target
        settled = options.order is not None or 2 * edge.forward > edge.frequency
        if settled and not nx.has_path(directed, b, a):
            directed.add_edge(a, b)
        elif allowed[index[b], index[a]]:
            undirected += [(a, b), (b, a)]
    partial = nx.DiGraph([*directed.edges, *undirected])
    arrows = to_dag(partial)
    consensus = nx.DiGraph()
    consensus.add_nodes_from(labels)
    for edge in edges.itertuples():
        for a, b in ((edge.source, edge.target), (edge.target, edge.source)):
            if arrows.has_edge(a, b):
                compelled = a == edge.source and 2 * edge.forward > edge.frequency
                consensus.add_edge(a, b, frequency=edge.frequency, compelled=compelled)
    return consensus
