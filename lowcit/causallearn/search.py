"""The learner as a function that stands where `pc` stood."""

import time
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from causallearn.graph.GraphClass import CausalGraph
from causallearn.utils.cit import CIT_Base

from lowcit.causallearn import graphs, independence, results
from lowcit.causallearn.registry import AdaptedTest
from lowcit.data import as_frame
from lowcit.graphs.knowledge import list_order, read_knowledge
from lowcit.graphs.orderings import Genetics
from lowcit.learning.learning import describe
from lowcit.learning.options import Options
from lowcit.learning.oracles import learn_structure
from lowcit.support.arguments import RandomState, check_count, generator
from lowcit.support.warnings import warn


def lowcit_search(
    data: Any,
    alpha: float = 0.01,
    indep_test: Any = "auto",
    stable: bool = True,
    uc_rule: int = 0,
    uc_priority: int = 2,
    mvpc: bool = False,
    correction_name: str = "MV_Crtn_Fisher_Z",
    background_knowledge: Any = None,
    verbose: bool = False,
    show_progress: bool = True,
    node_names: Sequence[str] | None = None,
    max_k: int | None = None,
    *,
    order: Iterable[Hashable] | None = None,
    variant: str = "robust",
    kinds: Mapping[Hashable, str] | None = None,
    score: Any = "auto",
    penalty: float = 1.0,
    counts: Hashable = None,
    weights: Hashable = None,
    interventions: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    cache_path: str | None = None,
    **test_options: Any,
) -> CausalGraph:
    """Learn a CPDAG, with the arguments and the result of causal-learn's `pc`.

    Parameters
    ----------
    data : array or DataFrame
    alpha, indep_test, variant, random_state, n_jobs, show_progress
        As `alpha`, `test` and the rest in `lowcit.learn`.
    kinds, score, penalty, counts, weights, interventions
        As in `lowcit.learn`, with columns named as in `order`. The mask may be an array.
    order : list of column positions or node names, optional
        On a DataFrame with integer labels, an integer is a label.
    background_knowledge : BackgroundKnowledge, Knowledge or ExpertKnowledge, optional
    node_names : list of str, optional
        The default is a DataFrame's labels, or X1..Xn.
    max_k : int, optional
        The largest conditioning set.
    verbose : bool
        Print each edge and its reason.
    stable, uc_rule, uc_priority, mvpc, correction_name
        `pc`'s own. The result never depends on the order of the columns, and arrows are directed
        by an ordering, so `stable=False` or another rule for colliders only warns. Cells that
        are missing at random are always allowed for, so `mvpc` changes nothing.
    cache_path : str, optional
        A path only warns: no p-value is read from a file or written to one.
    **test_options
        The named test's own, such as `true_dag` or `kernelZ`.

    Returns
    -------
    CausalGraph
        With `G`, `sepset`, `test` and `PC_elapsed`, and the whole `lowcit.Result` as `result`.
    """
    started = time.perf_counter()
    changed = {"stable": not stable, "uc_rule": uc_rule != 0, "uc_priority": uc_priority != 2}
    if ignored := [name for name in changed if changed[name]]:
        warn(f"{', '.join(ignored)} cannot be honoured: lowcit has no such step as PC's.")
    independence.warn_of_cache_path(cache_path)
    max_order = test_options.pop("max_order", max_k)
    if max_k is not None:
        max_order = check_count(max_k, "max_k", least=0)

    frame, aliases = _named_frame(data, node_names)

    def label_of(name: Any) -> Hashable:
        return aliases.get(name, name) if isinstance(name, Hashable) else name

    counts, weights = label_of(counts), label_of(weights)
    columns = [label for label in frame.columns if label not in (counts, weights)]
    if isinstance(interventions, np.ndarray):
        interventions = pd.DataFrame(interventions)
    if isinstance(interventions, pd.DataFrame):
        interventions = interventions.rename(columns=label_of)
    options = Options.of(
        order=None if order is None else list(map(label_of, list_order(order))),
        alpha=alpha,
        test=independence.choose(indep_test, **test_options),
        variant=variant,
        knowledge=read_knowledge(background_knowledge, columns).relabelled(aliases),
        kinds={label_of(name): kinds[name] for name in kinds}
        if isinstance(kinds, Mapping)
        else kinds,
        score=score,
        penalty=penalty,
        counts=counts,
        weights=weights,
        interventions=interventions,
        max_order=max_order,
        n_jobs=n_jobs,
        show_progress=show_progress,
    )
    result = describe(learn_structure(frame, options, generator(random_state), Genetics()))
    learned = results.to_causal_graph(
        result, None if node_names is None else list(map(str, columns))
    )
    if isinstance(indep_test, CIT_Base) and indep_test.data.shape[1] == len(columns):
        learned.test = indep_test
    else:
        name = indep_test if isinstance(indep_test, str) and indep_test != "auto" else result.test
        learned.test = AdaptedTest(frame.copy(deep=False), name, options)
    learned.result, learned.PC_elapsed = result, time.perf_counter() - started
    if verbose:
        for edge in result.edges.itertuples():
            print(
                f"{edge.source} {'-->' if edge.compelled else '---'} {edge.target}: {edge.reason}"
            )
    return learned


def _named_frame(data: Any, names: Any) -> tuple[pd.DataFrame, dict[Any, Hashable]]:
    """The table under its node names, and the other ways to call each column."""
    frame = as_frame(data, least_rows=0)
    given = list(frame.columns)
    if names is not None:
        if isinstance(names, str) or not len(names) == len(set(names)) == len(given):
            raise ValueError(f"node_names must be {len(given)} different names, not {names!r}.")
        frame = frame.set_axis(pd.Index(list(names), tupleize_cols=False), axis="columns")
    columns = list(frame.columns)
    positions = () if any(isinstance(label, int) for label in given) else range(len(given))
    aliases: dict[Any, Hashable] = {}
    for others in (positions, graphs.node_names(columns), given, columns):
        aliases.update(zip(others, columns, strict=False))
    return frame, aliases
