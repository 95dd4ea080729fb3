"""The learner as a function that stands where `pc` stood."""

import time
from collections.abc import Sequence
from typing import Any

import pandas as pd
from causallearn.graph.GraphClass import CausalGraph
from causallearn.utils.cit import CIT_Base

from lowcit.causallearn import independence, results
from lowcit.causallearn.columns import NamedTable
from lowcit.causallearn.registry import AdaptedTest
from lowcit.learning import Result
from lowcit.learning.learning import learn_draft
from lowcit.learning.options import Options
from lowcit.learning.run import Run
from lowcit.learning.weighing import describe
from lowcit.support.arguments import check_count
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
    cache_path: str | None = None,
    **options: Any,
) -> CausalGraph:
    """Learn a CPDAG, with the arguments and the result of causal-learn's `pc`.

    Parameters
    ----------
    data : array or DataFrame
        Any table that `lowcit.learn` takes.
    alpha : float
        The significance level of the tests.
    indep_test : name, test of causal-learn or pgmpy, or callable
        As `test` in `lowcit.learn`.
    stable, uc_rule, uc_priority : optional
        Those of `pc`. The result never depends on the order of the columns, and arrows are
        directed by an ordering, so a value other than the default only warns.
    mvpc, correction_name : optional
        These change nothing, since cells that are missing at random are always allowed for.
    background_knowledge : BackgroundKnowledge, Knowledge or ExpertKnowledge, optional
        It always holds, and an unknown name is refused.
    verbose : bool
        Print each edge and its reason.
    show_progress : bool
        Whether stages that last over a second show a bar.
    node_names : list of str, optional
        The default is a DataFrame's labels, or X1..Xn.
    max_k : int, optional
        The largest conditioning set.
    cache_path : str, optional
        A path only warns, since causal-learn's file can answer for other data.
    **options
        The other keywords of `lowcit.learn`, and the named test's own, such as `true_dag` or
        `kernelZ`. An unknown one is refused. A column is given by its position or its node name;
        on a DataFrame with integer labels, an integer is a label. The mask may be an array.

    Returns
    -------
    CausalGraph
        With `G`, `sepset`, `test` and `PC_elapsed`, and the whole `lowcit.Result` as `result`.
    """
    started = time.perf_counter()
    _warn_of_pc_steps(stable, uc_rule, uc_priority)
    independence.warn_of_cache_path(cache_path)
    if max_k is not None:
        options["max_order"] = check_count(max_k, "max_k", least=0)
    table = NamedTable(data, node_names)
    checked = table.options(indep_test, alpha, background_knowledge, show_progress, options)
    result = describe(learn_draft(table.frame, Run.of(checked)), warnings=[])

    learned = results.to_causal_graph(result, table.node_names(list(result.kinds)))
    learned.test = _as_host_test(indep_test, result, table.frame, checked)
    learned.result = result
    learned.PC_elapsed = time.perf_counter() - started
    if verbose:
        for edge in result.edges.itertuples():
            symbol = "-->" if edge.compelled else "---"
            print(f"{edge.source} {symbol} {edge.target}: {edge.reason}")
    return learned


def _warn_of_pc_steps(stable: bool, uc_rule: int, uc_priority: int) -> None:
    """Warn of the arguments that ask for another variant of PC than its default."""
    is_changed = {"stable": not stable, "uc_rule": uc_rule != 0, "uc_priority": uc_priority != 2}
    if ignored := [name for name, changed in is_changed.items() if changed]:
        warn(f"{', '.join(ignored)} will be ignored: such options choose steps that only PC has.")


def _as_host_test(test: Any, result: Result, frame: pd.DataFrame, options: Options) -> CIT_Base:
    """The test that was used, as `CausalGraph.test`: the user's own object where that fits."""
    if isinstance(test, CIT_Base) and test.data.shape[1] == len(result.kinds):
        return test
    name = test if isinstance(test, str) and test != "auto" else result.test
    return AdaptedTest(frame.copy(deep=False), name, options)
