"""How often `latent.check` rejects at 5% as a model widens, and with survey weights.

    python benchmarks/latent_wide.py [--runs 200] [--only TEXT]

Every run draws new parameters and a new sample. In a false model, one item copies another in
some of the rows. "Derived" is Holm's verdict on the constraints that the graph alone gives.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

from latent_speed import classes, tree  # isort: skip

import numpy as np
import pandas as pd

from lowcit import latent
from lowcit.latent import LatentModel

ALPHA = 0.05
Draw = Callable[[np.random.Generator], pd.DataFrame]


def sample(model: LatentModel, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """A column for every node, the hidden ones included."""
    drawn: dict[int, np.ndarray] = {}
    for node in model.order:
        evenness = 1 if node in model.visible or model.parents[node] else 10
        table = rng.dirichlet([evenness] * model.sizes[node], model.shape(model.parents[node]))
        bounds = table.cumsum(axis=-1)[..., :-1][tuple(drawn[p] for p in model.parents[node])]
        drawn[node] = (rng.random((rows, 1)) >= bounds).sum(axis=-1)
    return pd.DataFrame({model.nodes[node]: cells for node, cells in drawn.items()})


def with_copies(draw: Draw, share: float, rng: np.random.Generator) -> pd.DataFrame:
    data = draw(rng)
    source, copy = rng.choice(data.filter(like="x").columns, 2, replace=False)
    return data.assign(**{copy: data[copy].mask(rng.random(len(data)) < share, data[source])})


def with_blanks(draw: Draw, rng: np.random.Generator) -> pd.DataFrame:
    data = draw(rng)
    return data.mask(rng.random(data.shape) < 0.1)


def oversampled(draw: Draw, rng: np.random.Generator) -> pd.DataFrame:
    """A survey that takes only a third of the cases whose first two items agree."""
    data = draw(rng)
    chance = np.where(data["x0"] == data["x1"], 1 / 3, 1)
    return data.assign(weight=1 / chance)[rng.random(len(data)) < chance]


def cases() -> Iterator[tuple[str, LatentModel, Draw]]:
    for name, model, rows in [
        ("2 classes, 20 binary items", classes(2, 20, 2), 1_000),
        ("3 classes, 40 binary items", classes(3, 40, 2), 300),
        ("4 classes, 12 items of 5 states", classes(4, 12, 5), 500),
        ("6 hidden nodes, 18 binary items", tree(6), 1_000),
    ]:
        yield f"size: {name}, {rows:,} rows", model, partial(sample, model, rows)
    three = classes(3, 20, 2)
    plain = partial(sample, three, 1_000)
    yield "size: 3 classes where 1 is true", three, partial(sample, classes(1, 20, 2), 1_000)
    yield "size: a tenth of the cells missing", three, partial(with_blanks, plain)
    population = partial(sample, three, 3_000)
    yield "size: survey weights", three, partial(oversampled, population)
    yield (
        "power: survey weights",
        three,
        partial(oversampled, partial(with_copies, population, 0.25)),
    )
    for items in (12, 20, 40, 80):
        model = classes(3, items, 2)
        draw = partial(with_copies, partial(sample, model, 1_000), 0.25)
        yield f"power: {items} items", model, draw


def outcome(model: LatentModel, data: pd.DataFrame, rng: np.random.Generator) -> list[bool]:
    weights = "weight" if "weight" in data else None
    options = {"bootstrap": False, "random_state": rng, "show_progress": False}
    report = latent.check(model, data, weights=weights, **options)
    derived = report.table["p_value"].head(len(report.derivation.constraints))
    return [report.rejected, derived.min() * derived.count() <= ALPHA]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="the cases whose name holds this text")
    options = parser.parse_args()
    print("| case | check | derived alone |\n|---|--:|--:|")
    for seed, (name, model, draw) in enumerate(cases()):
        if options.only in name:
            rng = np.random.default_rng(seed)
            outcomes = [outcome(model, draw(rng), rng) for _ in range(options.runs)]
            rates = " | ".join(f"{rate:.1f}" for rate in 100 * np.mean(outcomes, axis=0))
            print(f"| {name} | {rates} |", flush=True)


if __name__ == "__main__":
    main()
