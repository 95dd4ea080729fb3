"""The covariance of the columns' features, allowing for missing cells."""

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from scipy.special import chdtri

from lowcit.data._layout import Moments
from lowcit.support.least_squares import invert_gram
from lowcit.support.switches import Switch

MEDIATING_CURVES = Switch(
    "mediating curves", "A curve is scored if it carries the link between two others' curves."
)

MAX_MOMENTS = 500_000_000
_CELLS_AT_ONCE = 2**21
_BURN_IN, _MAX_KEPT = 12, 12
_IMPUTED_WORK = 2e10
"""Incomplete rows times features squared times completions kept. Many rows need few."""
_CURVE_LEVEL, _MIN_CURVE_SHARE = 0.01, 0.05
_BENT, _BENT_BY_STATES = 0.15, 1.0
"""The share of a line from which a missing cell's curves are drawn freely, if an ordered column or
a category follows them. States that shift a column always bend it somewhat."""
_MIN_CARRIED = 0.75
"""Of a correlation between two curves. One that lies between them carries all of it."""

Features = Callable[[int, np.ndarray | slice], np.ndarray]


def compute_moments(
    features: Features,
    widths: np.ndarray,
    least: np.ndarray,
    indicated: np.ndarray,
    mass: np.ndarray,
    kept: np.ndarray,
) -> Moments:
    """The moments of all the rows, and of those that each row of `kept` marks.

    The score uses at `least` so many of each column's features. Those of the `indicated` columns
    are indicators.
    """
    ordered, unset = ~indicated, (least, least, np.empty((0, 5), np.int64))
    starts, nodes = np.append(0, widths.cumsum()), widths.nonzero()[0].tolist()
    size, observed = int(starts[-1]), np.empty((0, 0), np.float32)
    if not nodes:
        return Moments(
            widths == 0, starts, widths, np.empty((0, 0, 0)), np.empty(0), observed, *unset
        )
    if (len(kept) + 1) * size**2 > MAX_MOMENTS:
        raise ValueError(
            f"These columns have {size:,} features, and with {len(kept):,} distinct targets of "
            f"experiments their covariances would pass the limit of {MAX_MOMENTS:,} numbers. "
            "Select fewer columns, or merge rare states."
        )

    def block_of(rows: np.ndarray | slice) -> np.ndarray:
        """[feature, row], and a last feature of ones."""
        block = np.empty((size + 1, len(mass[rows])))
        block[-1] = 1
        for node in nodes:
            block[starts[node] : starts[node + 1]] = features(node, rows)
        return block

    def add(sums: np.ndarray, block: np.ndarray, rows: np.ndarray, share: float = 1.0) -> None:
        """Layer 0 gets all these rows, and each other layer those that its filter leaves out."""
        block = block if (mass[rows] == 1).all() else block * np.sqrt(mass[rows])
        sums[0] += share * (block @ block.T)
        for layer, own in enumerate(kept, 1):
            part = block[:, ~own[rows]]
            sums[layer] += share * (part @ part.T)

    def finish(sums: np.ndarray) -> Moments:
        covariance, cases = _standardise(sums)
        scored = count_scored(covariance[0], starts, least, cases[0], observed)
        return Moments(widths == 0, starts, scored, covariance, cases, observed, *unset)

    complete, incomplete = np.zeros((len(kept) + 1, size + 1, size + 1)), []
    step = max(_CELLS_AT_ONCE // size, 2_000)
    for start in range(0, len(mass), step):
        block, rows = (
            block_of(slice(start, start + step)),
            np.arange(start, min(start + step, len(mass))),
        )
        if (lacking := np.isnan(block[starts[nodes]]).any(axis=0)).any():
            incomplete.append(rows[lacking])
            block, rows = block[:, ~lacking], rows[~lacking]
        add(complete, block, rows)
    if not incomplete:
        return finish(complete)

    rows = np.concatenate(incomplete)
    present = ~np.isnan(block_of(rows)[starts[:-1]])
    shared = (present * mass[rows]) @ present.T + complete[0, -1, -1]
    observed = (np.maximum(shared, 1) / mass.sum()).astype(np.float32)
    # Curves follow from the drawn line unless they prove to matter: a sum of lines fits them badly.
    drawn, lacking = np.where(least == 1, 1, widths), ~present.all(axis=1)
    shares = np.where(ordered[nodes], _BENT, _BENT_BY_STATES)
    count = int(np.clip(_IMPUTED_WORK / len(rows) / size**2, 1, _MAX_KEPT))

    def completions() -> Iterator[np.ndarray]:
        derived = (lacking & (drawn < widths)).nonzero()[0]
        curves = {node: features(node, slice(2_000)) for node in derived}
        return _completions(block_of(rows), mass[rows], starts, ordered, curves, complete[0])

    blocks = completions()
    if (lacking & (drawn < widths)).any():
        add(trial := complete.copy(), next(blocks), rows)
        covariance, cases = _standardise(trial)
        bent = _followed(covariance[0], starts, least, cases[0], observed, shares)
        if (curved := lacking & (bent > drawn)).any():
            drawn[curved] = widths[curved]
            blocks = completions()
    sums = complete.copy()
    for block in itertools.islice(blocks, count):
        add(sums, block, rows, 1 / count)
    return finish(sums)


def _standardise(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each layer's covariance, in units of the first layer's spread, and its number of cases."""
    sums[1:] = sums[0] - sums[1:]
    cases = np.maximum(sums[:, -1, -1], 1e-9)
    covariance = sums[:, :-1, :-1] / cases[:, None, None]
    for layer, means in zip(covariance, sums[:, -1, :-1] / cases[:, None], strict=True):
        for row, mean in zip(layer, means, strict=True):
            row -= mean * means
    spread = np.sqrt(np.where((variance := covariance[0].diagonal()) > 1e-13, variance, np.inf))
    covariance /= spread
    covariance /= spread[:, None]
    return covariance, cases


def _completions(
    block: np.ndarray,
    mass: np.ndarray,
    starts: np.ndarray,
    ordered: np.ndarray,
    curves: dict[int, np.ndarray],
    complete: np.ndarray,
) -> Iterator[np.ndarray]:
    """Stochastic EM: redraw each column's missing features from their regression on all others.

    That is unbiased where cells are missing at random, given the other columns. For the columns in
    `curves` only the first feature is drawn, and the rest follow from it as in that sample.
    """
    rng, used = np.random.default_rng(0), np.ones(len(block), bool)
    holes = {
        node: np.isnan(block[at]).nonzero()[0]
        for node, at in enumerate(starts[:-1])
        if at < starts[node + 1]
    }
    holes = {node: rows for node, rows in holes.items() if len(rows)}
    np.nan_to_num(block, copy=False)
    totals = complete[-1] + block @ mass
    for node, rows in holes.items():
        own = slice(starts[node], starts[node + 1])
        block[own, rows] = totals[own, None] / max(totals[-1] - mass[rows].sum(), 1e-9)
        used[own.start + 1 : own.stop] = node not in curves
    values, places = block[used].T.copy(), np.append(0, used.cumsum())[starts]
    scaled = values * np.sqrt(mass)[:, None]
    sums = complete[np.ix_(used, used)] + scaled.T @ scaled
    lines = ~ordered.repeat(np.diff(places))
    lines[places[:-1][np.diff(places) > 0]] = True
    for sweep in itertools.count():
        means = sums[-1, :-1] / sums[-1, -1]
        covariance = sums[:-1, :-1] / sums[-1, -1] - np.outer(means, means)
        # A ridge that fades lets columns move that determine each other. What stays of it allows
        # for more features than rows.
        ridge = 0.1 * 0.4**sweep + 0.1 * (len(means) / sums[-1, -1]) ** 2 + 1e-9
        covariance += np.diag(ridge * covariance.diagonal() + 1e-12)
        precisions = {True: np.linalg.inv(covariance)} if ordered[list(holes)].any() else {}
        if not ordered[list(holes)].all():
            # Curves are far from normal given a category, so it is drawn from the lines alone.
            precisions[False] = np.zeros_like(covariance)
            precisions[False][np.ix_(lines, lines)] = np.linalg.inv(
                covariance[np.ix_(lines, lines)]
            )
        for node, rows in holes.items():
            own, precision = slice(places[node], places[node + 1]), precisions[ordered[node]]
            cells = values.take(rows, axis=0)
            old = cells[:, own].T
            pull = precision[own] @ cells[:, :-1].T - (precision[own] @ means)[:, None]
            if ordered[node]:
                variances, axes = np.linalg.eigh(precision[own, own])
                root = axes / np.sqrt(np.maximum(variances, 1e-12))
                new = old + root @ (rng.standard_normal(pull.shape) - root.T @ pull)
            else:
                pull -= precision[own, own] @ (old - means[own, None])
                new = _draw_states(pull, precision[own, own], means[own], rng)
            values[rows, own], weighted = new.T, (new - old) * mass[rows]
            change = weighted @ cells
            sums[own] += change
            sums[:, own] += change.T
            sums[own, own] += weighted @ (new - old).T
        if sweep >= _BURN_IN:
            for node, rows in holes.items():
                drawn = values[rows, places[node] : places[node + 1]].T
                block[starts[node] : starts[node] + len(drawn), rows] = drawn
            for node, sample in curves.items():
                first, *others = sample[:, sample[0].argsort()[: np.isfinite(sample[0]).sum()]]
                for at, curve in enumerate(others if len(first) else (), starts[node] + 1):
                    block[at, holes[node]] = np.interp(
                        block[starts[node], holes[node]], first, curve
                    )
            yield block


def _draw_states(
    pull: np.ndarray, precision: np.ndarray, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Indicators drawn as in linear discriminant analysis, with the others normal given each.

    `pull` is the product of their deviations with this column's rows of the precision.
    """
    indicators = np.eye(len(shares) + 1)[:, 1:]
    centred, priors = indicators - shares, np.maximum(np.append(1 - shares.sum(), shares), 1e-9)
    alone = 1 / priors - 1  # each state's squared Mahalanobis distance from the mean
    own = np.log(priors) + (alone - ((centred @ precision) * centred).sum(axis=1)) / 2
    chances = own[:, None] - centred @ pull
    below = np.exp(chances - chances.max(axis=0)).cumsum(axis=0)
    return indicators[(below < below[-1] * rng.random(len(below.T))).sum(axis=0)].T


def count_scored(
    correlation: np.ndarray,
    starts: np.ndarray,
    least: np.ndarray,
    cases: float,
    observed: np.ndarray,
) -> np.ndarray:
    """How many of each column's features are worth their penalty.

    An ordered column keeps a curve only if some other column's mean follows it: significantly,
    and by more than the slight bends that noise which is not normal gives to a line.
    """
    scored = _followed(correlation, starts, least, cases, observed, _MIN_CURVE_SHARE)
    with_mediators = _with_mediators(correlation, starts, least, scored, cases)
    if (with_mediators != scored).any() and MEDIATING_CURVES.is_on():
        return with_mediators
    return scored


def count_scored_given_past(moments: Moments, lags: Iterable[int]) -> np.ndarray:
    """As `count_scored`, given the lags: any two drifting series seem to follow curves."""
    cases = moments.cases[0]
    past = [moments.starts[node] + lead for node in lags for lead in range(moments.leads[node])]
    past = past[: int(cases) // 3]
    covariance = moments.covariance[0]
    inverse = invert_gram(covariance[np.ix_(past, past)])
    partial = covariance - covariance[:, past] @ inverse @ covariance[past]
    spreads = np.sqrt(np.where(partial.diagonal() > 1e-6, partial.diagonal(), np.inf))
    correlation = partial / spreads / spreads[:, None]
    spare_cases = cases - len(past)
    return count_scored(correlation, moments.starts, moments.leads, spare_cases, moments.observed)


def _followed(
    correlation: np.ndarray,
    starts: np.ndarray,
    least: np.ndarray,
    cases: float,
    observed: np.ndarray,
    share: float | np.ndarray,
) -> np.ndarray:
    """Each column's features up to the last that another follows, by this share of its line."""
    widths = np.diff(starts)
    nodes, scored = widths.nonzero()[0], least.copy()
    sizes = scored[nodes]
    leads = np.concatenate([starts[node] + np.arange(scored[node]) for node in nodes])
    critical, ends = chdtri(sizes, _CURVE_LEVEL / len(nodes)), sizes.cumsum() - sizes
    for node in (widths > least).nonzero()[0]:
        own = slice(starts[node], starts[node + 1])
        factor = np.linalg.cholesky(correlation[own, own] + 1e-9 * np.eye(widths[node]))
        shares = np.add.reduceat((np.linalg.inv(factor) @ correlation[own, leads]) ** 2, ends, 1)
        rows = cases * (observed[node, nodes] if len(observed) else 1)
        significant = rows * shares > critical * (1 - shares[0] / sizes)
        followed = (significant & (shares > share * shares[: least[node]].sum(axis=0)))[
            :, nodes != node
        ]
        scored[node] = 1 + followed.any(axis=1).nonzero()[0].max(initial=least[node] - 1)
    return scored


def _with_mediators(
    correlation: np.ndarray, starts: np.ndarray, least: np.ndarray, scored: np.ndarray, cases: float
) -> np.ndarray:
    """`scored`, with each curve that carries the dependence between two other columns' curves.

    Without it, its column could not separate those two.
    """
    owners = np.arange(len(scored)).repeat(np.diff(starts))
    places = np.arange(len(owners)) - starts[owners]
    curves = ((places >= least[owners]) & (places < scored[owners])).nonzero()[0]
    spare, scored = (places >= scored[owners]).nonzero()[0], scored.copy()
    if len(curves) < 2 or not len(spare):
        return scored
    across = correlation[np.ix_(spare, curves)] * (owners[spare, None] != owners[curves])
    nearest = curves[abs(across).argmax(axis=1)]
    between = correlation[np.ix_(nearest, curves)] * (owners[nearest, None] != owners[curves])
    carried = across * (correlation[spare, nearest] * across.any(axis=1))[:, None]
    worth_an_arrow = cases * between**2 > 3 * np.log1p(cases)
    needed = worth_an_arrow & (carried * between > _MIN_CARRIED * between**2)
    for feature in spare[needed.any(axis=1)]:
        scored[owners[feature]] = places[feature] + 1
    return scored
