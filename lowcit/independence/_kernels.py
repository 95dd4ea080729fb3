"""The built-in tests, on counts and on moments.

A query lists the conditioning variables and then the two being tested, x and y. A test writes an
`outcome`: an array with the fields of `Outcome`, all but the last.
"""

import math

import numpy as np

from lowcit.data._count_kernels import STATE_BITS, n_log_n, tabulate
from lowcit.data._layout import MAX_FEATURES, Counts, Moments, Scratch
from lowcit.families._feature_kernels import count_degrees
from lowcit.families._moment_kernels import RIDGE, factor, gather, layer_of
from lowcit.independence._stratum_kernels import (
    MARGIN_X,
    MARGIN_Y,
    STATES_X,
    STATES_Y,
    chance_information,
    permutation_cumulants,
    states_in,
    stratum_trend,
)
from lowcit.independence._tail_kernels import gamma_tail, skewed_tail
from lowcit.independence.protocol import DEGENERATE, P_VALUE, ROWS, SIGN, STRENGTH
from lowcit.support.jit import inlined_kernel, inner_kernel, lean_kernel

# The statistics.
G_FULL = 0
"""The G test, with degrees of freedom for every cell of the table."""
G_ADJUSTED = 1
"""The G test, with degrees of freedom for just the states that occur in each stratum."""
PEARSON = 2
"""Pearson's test, with those same degrees of freedom."""
CALIBRATED = 3
"""On counts, Pearson's test with its moments under permutation. On features, Wilks's test."""
FISHER_Z = 4
"""The test of a partial correlation."""
SCORED = 5
"""`CALIBRATED` on just the features that the score uses."""

CLEAR_SLOPE = 2.0
"""A dependence gets a sign only if the z-score of its slope reaches this."""
_CLEAR_TURN = 3.0
"""A step against the trend that has this z-score shows an effect not to be monotone."""
_SKEW_OF_ONE_DEGREE = math.sqrt(8)
"""The skewness of the chi-squared law of a 2 x 2 table."""
_SPANNED = 10 * RIDGE
"""A feature with less residual variance than this is spanned by the others, but for the ridge."""


@lean_kernel
def run_tests(
    counts: Counts,
    moments: Moments,
    scratch: Scratch,
    statistic: int,
    full: bool,
    featured: bool | None,
    queries: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    """Write each query's outcome. Shorter queries start with -1s.

    Unless `full`, a table of counts gets no sign, and its information is not adjusted for chance.
    `featured` is None if there are no features, by which their test is not compiled.
    """
    on_counts = CALIBRATED if statistic == SCORED else statistic
    members = scratch.members
    for index in range(len(queries)):
        # The query is listed after y's filter, which leaves out the rows in which y was set.
        row_filter = counts.filter_of[queries[index, -1]]
        members[0] = row_filter
        size = 1
        is_counted = True
        for member in queries[index]:
            if member >= 0:
                members[size] = member
                size += 1
                is_counted = is_counted and moments.counted[member]
        x, y = members[size - 2], members[size - 1]
        if moments.counted[x] and moments.counted[y] and moments.absorbed[x] + moments.absorbed[y]:
            is_counted = True  # learned features hold nothing of other counted columns
        if statistic != FISHER_Z and (is_counted or on_counts != CALIBRATED):
            first = 0 if row_filter >= 0 else 1
            _test_counts(counts, scratch, on_counts, full, members[first:size], outcomes[index])
        elif featured is not None:
            layer = layer_of(moments, row_filter)
            _test_moments(moments, scratch, statistic, layer, members[1:size], outcomes[index])


@inner_kernel
def _test_counts(
    counts: Counts,
    scratch: Scratch,
    statistic: int,
    full: bool,
    query: np.ndarray,
    outcome: np.ndarray,
) -> None:
    """Count the query's table, and add up what each of its strata says."""
    cells = tabulate(counts, scratch, query)
    keys = scratch.keys
    sizes = scratch.counts
    logs = counts.n_log_n
    margin_x, margin_y = scratch.margins[MARGIN_X], scratch.margins[MARGIN_Y]
    states_x, states_y = scratch.margins[STATES_X], scratch.margins[STATES_Y]
    levels_x, levels_y = counts.levels[query[-2]], counts.levels[query[-1]]
    wants_sign = full and levels_x[0] >= 0 and levels_y[0] >= 0
    if statistic == CALIBRATED and counts.unit != 1:
        statistic = PEARSON  # weighted rows cannot be permuted

    all_rows = 0
    entropy_x = entropy_y = entropy_xy = by_chance = 0.0
    degrees = pearson = centred = variance = third = 0.0
    slope = slope_variance = rise = fall = 0.0
    start = 0
    while start < cells:
        # Find the stratum's cells and its margins.
        stratum = keys[start] >> (2 * STATE_BITS)
        stop = start
        rows = seen_x = seen_y = 0
        while stop < cells and keys[stop] >> (2 * STATE_BITS) == stratum:
            x, y = states_in(keys[stop])
            states_x[seen_x] = x  # it stays only if it is new, which spares a branch
            states_y[seen_y] = y
            seen_x += margin_x[x] == 0
            seen_y += margin_y[y] == 0
            margin_x[x] += sizes[stop]
            margin_y[y] += sizes[stop]
            rows += sizes[stop]
            entropy_xy -= n_log_n(logs, sizes[stop])
            stop += 1

        degrees += (seen_x - 1) * (seen_y - 1)
        if seen_x > 1 and seen_y > 1:
            if statistic == PEARSON:
                for cell in range(start, stop):
                    x, y = states_in(keys[cell])
                    pearson += float(sizes[cell]) ** 2 * rows / (float(margin_x[x]) * margin_y[y])
                pearson -= rows
            elif statistic == CALIBRATED and rows > 3:
                value, its_variance, its_third = permutation_cumulants(
                    scratch, start, stop, seen_x, seen_y, rows
                )
                centred += value
                variance += its_variance
                third += its_third
            if full:
                by_chance += chance_information(scratch, seen_x, seen_y, rows, counts.unit)
            if wants_sign:
                covariance, its_variance, its_rise, its_fall = stratum_trend(
                    scratch, start, stop, levels_x, levels_y, counts.unit
                )
                slope += covariance
                slope_variance += its_variance
                rise = max(rise, its_rise)
                fall = max(fall, its_fall)

        # Finish the entropies, and clear the margins for the next stratum.
        for state in states_x[:seen_x]:
            entropy_x -= n_log_n(logs, margin_x[state])
            margin_x[state] = 0
        for state in states_y[:seen_y]:
            entropy_y -= n_log_n(logs, margin_y[state])
            margin_y[state] = 0
        whole = n_log_n(logs, rows)
        entropy_x += whole
        entropy_y += whole
        entropy_xy += whole
        all_rows += rows
        start = stop

    half_g = max(entropy_x + entropy_y - entropy_xy, 0.0) * counts.unit
    if degrees == 0:
        p_value = 1.0
    elif statistic == CALIBRATED:
        p_value = _calibrated_tail(centred, variance, third)
    elif statistic == PEARSON:
        p_value = gamma_tail(degrees / 2, pearson / 2 * counts.unit)
    elif statistic == G_ADJUSTED:
        p_value = gamma_tail(degrees / 2, half_g)
    else:
        all_degrees = (counts.states[query[-1]] - 1.0) * (counts.states[query[-2]] - 1.0)
        for variable in query[:-2]:
            all_degrees *= counts.states[variable]
        p_value = gamma_tail(all_degrees / 2, half_g)

    # Adjusted for chance as by Vinh et al. (2010): 0 for unrelated columns, and whole for a copy.
    most = min(entropy_x, entropy_y) * counts.unit
    information = max(half_g - by_chance, 0.0) * most / max(most - by_chance, 1e-9)
    cases = all_rows * counts.unit
    turn = fall if slope > 0 else rise
    is_monotone = slope**2 > CLEAR_SLOPE**2 * slope_variance and turn < _CLEAR_TURN
    outcome[P_VALUE] = p_value
    outcome[STRENGTH] = information / max(cases, 1.0)
    outcome[ROWS] = cases
    outcome[DEGENERATE] = degrees == 0
    outcome[SIGN] = math.copysign(1.0, slope) if is_monotone else 0.0


@inlined_kernel
def _calibrated_tail(statistic: float, variance: float, third: float) -> float:
    """The p-value of a statistic that has mean zero and these moments under permutation."""
    if variance == 0:
        return 1.0
    z = statistic / math.sqrt(variance)
    skew = third / (variance * math.sqrt(variance))
    p_value = skewed_tail(z, skew)
    # A rare coincidence can carry most of the skewness, and then a gamma tail is too thin near the
    # centre. The skewness of a 2 x 2 table gives a floor there.
    if skew > _SKEW_OF_ONE_DEGREE:
        p_value = max(p_value, skewed_tail(z, _SKEW_OF_ONE_DEGREE))
    return p_value


@inner_kernel
def _test_moments(
    moments: Moments,
    scratch: Scratch,
    statistic: int,
    layer: int,
    query: np.ndarray,
    outcome: np.ndarray,
) -> None:
    """Wilks's test of two blocks of features: all of them, and then those that the score uses."""
    x, y = query[-2], query[-1]
    cases = moments.cases[layer]
    if len(moments.observed):
        cases *= moments.observed[x, y]
    outcome[P_VALUE] = 1.0
    outcome[STRENGTH] = 0.0
    outcome[ROWS] = cases
    outcome[DEGENERATE] = False
    outcome[SIGN] = 0.0
    features = 0
    for member in query:
        features += moments.starts[member + 1] - moments.starts[member]
    if statistic != SCORED:
        _test_blocks(moments, scratch, statistic, layer, query, False, outcome)
    if statistic == SCORED or features > min(len(query), MAX_FEATURES):
        _test_blocks(moments, scratch, statistic, layer, query, True, outcome)


@inner_kernel
def _test_blocks(
    moments: Moments,
    scratch: Scratch,
    statistic: int,
    layer: int,
    query: np.ndarray,
    scored_only: bool,
    outcome: np.ndarray,
) -> None:
    """One of the two tests of `_test_moments`, which revises what the other wrote."""
    x, y = query[-2], query[-1]
    features = scratch.features
    matrix = scratch.matrix
    size = first_x = first_y = 0
    for member in query:
        first_x = first_y
        first_y = size
        start = moments.starts[member]
        count = moments.scored[member] if scored_only else moments.starts[member + 1] - start
        for feature in range(start, start + count):
            features[min(size, MAX_FEATURES)] = feature
            size += 1
    if size > MAX_FEATURES or first_x == first_y or first_y == size:
        outcome[DEGENERATE] = True
        return

    # The information is how much x shrinks the log-determinant of y's residual covariance.
    gather(moments.covariance[layer], features[:size], matrix)
    with_x = factor(matrix, size, first_y)
    slope = matrix[first_y, first_x]
    free_x = free_y = 0
    for i in range(first_x, first_y):
        free_x += matrix[i, i] ** 2 > _SPANNED
    _covariance_without_x(matrix, first_x, first_y, size)
    without_x = factor(matrix, size - first_y, 0)
    for i in range(size - first_y):
        free_y += matrix[i, i] ** 2 > _SPANNED
    information = max(without_x - with_x, 0.0) / 2

    # Fisher's and Bartlett's corrections for the rows that the fit has used up.
    spent = free_x + free_y + moments.absorbed[x] + moments.absorbed[y]
    correction = 3.0 if statistic == FISHER_Z else (spent + 3) / 2
    spare = outcome[ROWS] - first_x - correction
    for member in query[:-2]:
        spare -= moments.absorbed[member]
    outcome[DEGENERATE] = free_x == 0 or free_y == 0
    if outcome[DEGENERATE] or spare <= 0:
        return

    degrees = count_degrees(moments, x, y, free_x, free_y)
    if statistic == FISHER_Z:
        correlation = math.sqrt(-math.expm1(-2 * information))
        outcome[P_VALUE] = math.erfc(math.atanh(correlation) * math.sqrt(spare / 2))
    else:  # the two tests share the level
        outcome[P_VALUE] = min(outcome[P_VALUE], 2 * gamma_tail(degrees / 2, spare * information))
    outcome[STRENGTH] = max(information - degrees / (2 * spare), 0.0)
    # The first features must carry most of the dependence for their slope to speak for it.
    linear_information = -math.log1p(-(slope**2) / matrix[0, 0] ** 2) / 2
    outcome[SIGN] = math.copysign(1.0, slope) if 2 * linear_information > information else 0.0


@inlined_kernel
def _covariance_without_x(matrix: np.ndarray, first_x: int, first_y: int, size: int) -> None:
    """From the Cholesky factor, put at the top left y's covariance given the conditioning set.

    That is the product of y's rows of the factor, from x's columns on. It is first written above
    the diagonal, where it overwrites nothing of the factor.
    """
    for i in range(size - 1, first_y - 1, -1):
        for j in range(i, first_y - 1, -1):
            entry = 0.0
            for k in range(first_x, j + 1):
                entry += matrix[i, k] * matrix[j, k]
            matrix[j - first_y, i - first_y + 1] = entry
    for i in range(size - first_y):
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i + 1]
        matrix[i, i] -= RIDGE  # the next factoring adds it again


@lean_kernel
def choose_next_given(strength: np.ndarray, share: float, queries: np.ndarray) -> None:
    """Replace the node in each query (given, x, y) by the next likeliest to separate x from y.

    A separator carries about as much information on each of the two as they do on each other,
    or more, so nodes are ranked by the weaker of those. -1 stands for none, before and after.
    """
    for index in range(len(queries)):
        tried, x, y = queries[index, 0], queries[index, 1], queries[index, 2]
        with_x = strength[x]
        with_y = strength[y]
        ceiling = np.inf if tried < 0 else min(with_x[tried], with_y[tried])
        best = -1
        best_strength = share * with_x[y]
        for node in range(len(strength)):
            weaker = min(with_x[node], with_y[node])
            if not weaker > best_strength:
                continue
            is_untried = weaker < ceiling or (weaker == ceiling and node > tried)
            if is_untried:
                best = node
                best_strength = weaker
        queries[index, 0] = best
