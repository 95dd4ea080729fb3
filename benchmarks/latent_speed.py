"""CPU time of `lowcit.latent`: an EM step beside pgmpy's, large models, and the algebra.

python benchmarks/latent_speed.py
"""

import itertools
import warnings
from collections import Counter

from timing import timed  # isort: skip

import networkx as nx
import numpy as np
import pandas as pd
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteEM

from lowcit import latent
from lowcit.latent import LatentModel

PGMPY_STEPS = 5
MAX_PARENTS = 4


def classes(count: int, features: int, states: int) -> LatentModel:
    return LatentModel.naive_bayes(count, {f"x{at}": states for at in range(features)})


def tree(hidden: int) -> LatentModel:
    """A chain of binary hidden nodes, each with three binary children."""
    graph = nx.DiGraph((f"h{at // 3}", f"x{at}") for at in range(3 * hidden))
    graph.add_edges_from((f"h{at}", f"h{at + 1}") for at in range(hidden - 1))
    return LatentModel(graph, dict.fromkeys(graph, 2), [f"h{at}" for at in range(hidden)])


def random_dag(observed: int, hidden: int, density: float, rng: np.random.Generator) -> LatentModel:
    """The hidden nodes are binary and come first; the others have two or three states."""
    graph = nx.empty_graph(observed + hidden, nx.DiGraph)
    for node in graph:
        parents = rng.permutation(np.flatnonzero(rng.random(node) < density))[:MAX_PARENTS]
        graph.add_edges_from((int(parent), node) for parent in parents)
    sizes = {node: 2 if node < hidden else int(rng.integers(2, 4)) for node in graph}
    return LatentModel(graph, sizes, range(hidden))


def simulate(model: LatentModel, rows: int) -> pd.DataFrame:
    rng, drawn = np.random.default_rng(0), {}
    for node in model.order:
        table = rng.dirichlet([1] * model.sizes[node], model.shape(model.parents[node]))
        bounds = table.cumsum(axis=-1)[..., :-1][tuple(drawn[p] for p in model.parents[node])]
        drawn[node] = (rng.random((rows, 1)) >= bounds).sum(axis=-1)
    return pd.DataFrame({model.nodes[node]: drawn[node] for node in model.visible})


def pgmpy_step(model: LatentModel, data: pd.DataFrame) -> float:
    """The time of its further steps, so that its set-up is not counted against it."""
    states, seconds = {node: model.cardinalities[node] for node in model.hidden}, []
    for steps in (1, 1, 1 + PGMPY_STEPS):
        network = DiscreteBayesianNetwork(model.graph.edges, latents=set(model.hidden))
        em = DiscreteEM(latent_card=states, max_iter=steps, atol=0, seed=0, show_progress=False)
        seconds.append(timed(network.fit, data, estimator=em)[1])
    return (seconds[2] - seconds[1]) / PGMPY_STEPS


def em_steps() -> None:
    print("| model | rows | pgmpy, ms a step | lowcit, ms a step | ratio | default fit, s |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, model, rows in [
        ("2 classes, 4 binary features", classes(2, 4, 2), 2_000),
        ("3 classes, 8 ternary features", classes(3, 8, 3), 5_000),
        ("3 hidden nodes, 9 binary leaves", tree(3), 5_000),
    ]:
        data = simulate(model, rows)
        latent.fit(model, data, restarts=1)
        # One start, with reading the data and planning the elimination counted against lowcit.
        single, seconds = timed(latent.fit, model, data, restarts=1)
        ours, theirs = seconds / single.iterations, pgmpy_step(model, data)
        whole = timed(latent.fit, model, data, show_progress=False)[1]
        figures = f"{1e3 * theirs:.0f} | {1e3 * ours:.3f} | {theirs / ours:,.0f} | {whole:.3f}"
        print(f"| {name} | {rows:,} | {figures} |", flush=True)


def large_models() -> None:
    print("\n| model | effective dimension | s | constraints | s | check of 5,000 rows, s |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, model in [
        ("5 classes, 100 binary features", classes(5, 100, 2)),
        ("4 classes, 100 ternary features", classes(4, 100, 3)),
        ("33 hidden nodes, 99 binary leaves", tree(33)),
        ("random, 100 observed and 15 hidden", random_dag(100, 15, 0.03, np.random.default_rng(0))),
    ]:
        dimension, first = timed(latent.effective_dimension, model)
        found, second = timed(latent.constraints, model)
        third = timed(latent.check, model, simulate(model, 5_000), show_progress=False)[1]
        figures = f"{dimension:,} | {first:.1f} | {len(found):,} | {second:.1f} | {third:.1f}"
        print(f"| {name} | {figures} |", flush=True)


def algebra() -> None:
    sextic = LatentModel([(4, 3), (4, 1), (3, 2), (2, 1)], {1: 2, 2: 3, 3: 3, 4: 2}, [4])
    print("\n| model | up to degree | generators by degree | s |")
    print("|---|--:|---|--:|")
    for name, model, degree in [
        ("(2: 2,2,2,2)", classes(2, 4, 2), 3),
        ("(3: 2,2,2,2)", classes(3, 4, 2), 4),
        ("(3: 3,3,3)", classes(3, 3, 3), 4),
        ("section 5.3, (2,3,3,2)", sextic, 6),
        ("section 5.3, (3,2,3,2)", sextic.with_cardinalities({1: 3, 2: 2}), 6),
    ]:
        found, seconds = timed(latent.implicitize, model, degree, show_progress=False)
        degrees = dict(Counter(int(polynomial.total_degree()) for polynomial in found))
        print(f"| {name} | {degree} | {degrees} | {seconds:.1f} |", flush=True)

    rng = np.random.default_rng(0)
    models = (random_dag(4, int(rng.integers(1, 3)), 0.55, rng) for _ in itertools.count())
    constrained = (found for found in map(latent.coverage, models) if found.codimension)
    whole = sum(
        found.explained == found.codimension for found in itertools.islice(constrained, 200)
    )
    print(f"\nThe constraints explain the whole codimension in {whole} of 200 random DAGs.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    latent.coverage(classes(2, 4, 2))  # loads the compiled kernels
    em_steps()
    large_models()
    algebra()
