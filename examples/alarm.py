"""Learn the ALARM network from 10,000 rows, and set it beside the truth and causal-learn's PC."""

from functools import partial

import networkx as nx
from causallearn.search.ConstraintBased.PC import pc

import lowcit
from lowcit.pgmpy import standard_network


def link(graph: nx.DiGraph, a: str, b: str) -> str:
    return {(1, 1): "--", (1, 0): "->", (0, 1): "<-"}.get(
        (graph.has_edge(a, b), graph.has_edge(b, a)), "."
    )


alarm = standard_network("alarm")
data = alarm.sample(10_000, random_state=1)
run_pc = partial(pc, alpha=0.01, indep_test="gsq", node_names=list(data), show_progress=False)

graphs = {
    "truth": lowcit.to_cpdag(alarm.dag),
    "lowcit": lowcit.learn(data).cpdag,
    "PC": lowcit.to_cpdag(run_pc(data.to_numpy())),
}
print("Each pair adjacent in any of the three (-- is either direction, . is no edge):\n")
print(" " * 28 + "".join(f"{name:>8}" for name in graphs))
pairs = {tuple(sorted(arc, key=alarm.order.index)) for g in graphs.values() for arc in g.edges}
for a, b in sorted(pairs):
    links = [link(graph, a, b) for graph in graphs.values()]
    print(
        f"{a:<14}{b:<14}"
        + "".join(f"{mark:>8}" for mark in links)
        + "   differs" * (len(set(links)) > 1)
    )

table = lowcit.compare({"lowcit": lowcit.learn, "PC": run_pc}, data, truth=alarm.dag)
print(
    "\n" + table[["edges", "shd", "precision", "recall", "tests", "seconds"]].round(2).to_string()
)
