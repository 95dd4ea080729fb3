"""The built-in tests. A query lists the conditioning variables and then the two being tested."""

import math

import numpy as np

from lowcit.data._count_kernels import STATE_BITS, STATE_MASK, n_log_n, tabulate
from lowcit.data._layout import MAX_FEATURES, Counts, Moments, Scratch
from lowcit.families._feature_kernels import count_degrees
from lowcit.families._moment_kernels import RIDGE, factor, gather, layer_of
from lowcit.independence._effect_kernels import chance_information, stratum_trend
from lowcit.support.jit import inner_kernel, lean_kernel

G_FULL, G_ADJUSTED, PEARSON, CALIBRATED, FISHER_Z, SCORED = range(6)
"""The last is CALIBRATED on just the features that the score uses."""
_SKEW_OF_ONE_DEGREE = math.sqrt(8)
_SERIES_BEYOND = 5
"""So far beyond the mean, a tail is still large enough to be found as 1 less a quick series."""
_SPANNED = 10 * RIDGE
_CLEAR_TURN = 3.0
"""The z-score of a step against the trend that shows an effect not to be monotone."""


@inner_kernel
def gamma_tail(shape: float, x: float) -> float:
    """The regularised upper incomplete gamma function: a chi-squared tail at half its values."""
    if x <= 0:
        return 1.0
    if shape > 1e7:  # Wilson and Hilferty's cube root, whose error falls as 1 / shape
        z = ((x / shape) ** (1 / 3) - 1 + 1 / (9 * shape)) * math.sqrt(9 * shape)
        return 0.5 * math.erfc(z / math.sqrt(2))
    scale = math.exp(shape * math.log(x) - x - math.lgamma(shape))
    if x < shape + _SERIES_BEYOND:
        term = total = 1 / shape
        while term > total * 1e-17:
            shape += 1
            term *= x / shape
            total += term
        return max(1 - scale * total, 0.0)
    b = x + 1 - shape  # a continued fraction, by Lentz's method
    c, d = 1e300, 1 / b
    fraction, step, change = d, 0, 0.0
    while abs(change - 1) > 1e-15:
        step += 1
        a, b = -step * (step - shape), b + 2
        c, d = b + a / c, 1 / (a * d + b)
        change = c * d
        fraction *= change
    return scale * fraction


@inner_kernel
def _skewed_tail(z: float, skew: float) -> float:
    """The chance that a standardised gamma variable of this skewness exceeds z."""
    shape = 4 / max(skew, 1e-6) ** 2
    return gamma_tail(shape, shape + z * math.sqrt(shape))


@inner_kernel
def _centred_powers(margin: np.ndarray, seen: np.ndarray, rows: int) -> tuple[float, ...]:
    """What the permutation moments need to know of one variable's margin in one stratum.

    Give two rows in the same state, of m rows, the weight 1 / (m - 1), and centre that matrix
    so that its diagonal and its row sums are zero. Returns the number of rows that share their
    state, the sums of the squared and of the cubed entries, and the trace of the matrix cubed.
    """
    n, alone = float(rows), 0.0
    for state in seen:
        alone += margin[state] == 1
    shared, groups = n - alone, len(seen) - alone
    both_alone = shared / ((n - 1) * (n - 2))
    one_alone = both_alone - 1 / (n - 2)
    apart = one_alone - 1 / (n - 2)
    squares = cubes = trace = cubed_trace = 0.0
    for state in seen:
        m = float(margin[state])
        if m > 1:
            same = 1 / (m - 1) + apart
            squares += m * ((m - 1) * same**2 + (shared - m) * apart**2)
            cubes += m * ((m - 1) * same**3 + (shared - m) * apart**3)
            trace -= (m - 1) * same
            cubed_trace -= (m - 1) * same**3
    squares += alone * (2 * shared * one_alone**2 + (alone - 1) * both_alone**2)
    cubes += alone * (2 * shared * one_alone**3 + (alone - 1) * both_alone**3)
    # Contrasts between groups and between singletons are eigenvectors; zero trace gives the last.
    between, lone = max(groups - 1, 0.0), max(alone - 1, 0.0)
    trace += between * (1 - apart) - lone * both_alone
    cubed_trace += between * (1 - apart) ** 3 - lone * both_alone**3 - trace**3
    return shared, squares, cubes, cubed_trace


@inner_kernel
def _permutation_cumulants(
    scratch: Scratch, start: int, stop: int, seen_x: int, seen_y: int, rows: int
) -> tuple[float, float, float]:
    """One stratum's centred Pearson statistic, with its exact variance and third moment.

    The statistic leaves out each row's pairing with itself, which is what makes Pearson's
    erratic on sparse tables. Over all permutations of one variable its mean is exactly zero.
    """
    margin_x, margin_y = scratch.margins[0], scratch.margins[1]
    shared_x, squares_x, u, t = _centred_powers(margin_x, scratch.margins[2, :seen_x], rows)
    shared_y, squares_y, v, w = _centred_powers(margin_y, scratch.margins[3, :seen_y], rows)
    if squares_x < 1e-9 or squares_y < 1e-9:
        return 0.0, 0.0, 0.0
    n, pairs, shared_both = float(rows), 0.0, 0.0
    for cell in range(start, stop):
        count = float(scratch.counts[cell])
        others_x = margin_x[scratch.keys[cell] >> STATE_BITS & STATE_MASK] - 1.0
        others_y = margin_y[scratch.keys[cell] & STATE_MASK] - 1.0
        if others_x and others_y:
            pairs += count * (count - 1) / (others_x * others_y)
            shared_both += count
    statistic = pairs - 2 * shared_both / (n - 2) + shared_x * shared_y / ((n - 1) * (n - 2))
    # One term for each number of distinct rows that three pairs of rows can involve.
    arrangements = n * (n - 1)
    third = 4 * u * v / arrangements
    arrangements *= n - 2
    third += (24 * u * v + 8 * t * w) / arrangements
    arrangements *= n - 3
    third += (56 * u * v + 24 * (u - t) * (v - w)) / arrangements
    if rows > 4:
        arrangements *= n - 4
        third += 48 * (2 * u - t) * (2 * v - w) / arrangements
    if rows > 5:
        third += 64 * (2 * u - t) * (2 * v - w) / (arrangements * (n - 5))
    return n * statistic, 2 * squares_x * squares_y * n / (n - 3), n**3 * third


@inner_kernel
def _test_counts(
    counts: Counts, scratch: Scratch, statistic: int, full: bool, query: np.ndarray, out: np.ndarray
) -> None:
    cells = tabulate(counts, scratch, query)
    keys, sizes, logs = scratch.keys, scratch.counts, counts.n_log_n
    margin_x, margin_y = scratch.margins[0], scratch.margins[1]
    states_x, states_y = scratch.margins[2], scratch.margins[3]
    levels_x, levels_y = counts.levels[query[-2]], counts.levels[query[-1]]
    ordered = full and levels_x[0] >= 0 and levels_y[0] >= 0
    if statistic == CALIBRATED and counts.unit != 1:
        statistic = PEARSON  # weighted rows cannot be permuted
    total = start = 0
    joint = entropy_x = entropy_y = chance = slope = spread = rise = fall = 0.0
    degrees_of_freedom = pearson = centred = variance = third = 0.0
    while start < cells:
        stop, rows, seen_x, seen_y = start, 0, 0, 0
        while stop < cells and keys[stop] >> 2 * STATE_BITS == keys[start] >> 2 * STATE_BITS:
            x, y = keys[stop] >> STATE_BITS & STATE_MASK, keys[stop] & STATE_MASK
            states_x[seen_x], states_y[seen_y] = x, y
            seen_x += margin_x[x] == 0
            seen_y += margin_y[y] == 0
            margin_x[x] += sizes[stop]
            margin_y[y] += sizes[stop]
            rows += sizes[stop]
            joint -= n_log_n(logs, sizes[stop])
            stop += 1
        degrees_of_freedom += (seen_x - 1) * (seen_y - 1)
        if seen_x > 1 and seen_y > 1:
            if statistic == PEARSON:
                for cell in range(start, stop):
                    x, y = keys[cell] >> STATE_BITS & STATE_MASK, keys[cell] & STATE_MASK
                    pearson += float(sizes[cell]) ** 2 * rows / (float(margin_x[x]) * margin_y[y])
                pearson -= rows
            elif statistic == CALIBRATED and rows > 3:
                terms = _permutation_cumulants(scratch, start, stop, seen_x, seen_y, rows)
                centred, variance, third = centred + terms[0], variance + terms[1], third + terms[2]
            if full:
                chance += chance_information(scratch, seen_x, seen_y, rows, counts.unit)
            if ordered:
                trend = stratum_trend(scratch, start, stop, levels_x, levels_y, counts.unit)
                slope, spread = slope + trend[0], spread + trend[1]
                rise, fall = max(rise, trend[2]), max(fall, trend[3])
        for state in states_x[:seen_x]:
            entropy_x -= n_log_n(logs, margin_x[state])
            margin_x[state] = 0
        for state in states_y[:seen_y]:
            entropy_y -= n_log_n(logs, margin_y[state])
            margin_y[state] = 0
        whole = n_log_n(logs, rows)
        joint, entropy_x, entropy_y = joint + whole, entropy_x + whole, entropy_y + whole
        total, start = total + rows, stop
    half_g, determined = (
        max(entropy_x + entropy_y - joint, 0.0) * counts.unit,
        degrees_of_freedom == 0,
    )
    if statistic == G_FULL:
        degrees_of_freedom = (counts.states[query[-1]] - 1.0) * (counts.states[query[-2]] - 1.0)
        for variable in query[:-2]:
            degrees_of_freedom *= counts.states[variable]
    if determined or (statistic == CALIBRATED and variance == 0):
        p_value = 1.0
    elif statistic == CALIBRATED:
        # A rare coincidence can carry most of the skewness, and then a gamma tail is too thin
        # near the centre. The skewness of a 2 x 2 table gives a floor there.
        z, skew = centred / math.sqrt(variance), third / (variance * math.sqrt(variance))
        p_value = _skewed_tail(z, skew)
        if skew > _SKEW_OF_ONE_DEGREE:
            p_value = max(p_value, _skewed_tail(z, _SKEW_OF_ONE_DEGREE))
    else:
        half = pearson / 2 * counts.unit if statistic == PEARSON else half_g
        p_value = gamma_tail(degrees_of_freedom / 2, half)
    # Adjusted for chance as by Vinh et al. (2010): 0 for unrelated columns, and whole for a copy.
    cases, most = total * counts.unit, min(entropy_x, entropy_y) * counts.unit
    adjusted = max(half_g - chance, 0.0) * most / max(most - chance, 1e-9)
    monotone = slope**2 > 4 * spread and (fall if slope > 0 else rise) < _CLEAR_TURN
    out[0], out[1], out[2], out[3] = p_value, adjusted / max(cases, 1.0), cases, determined
    out[4] = math.copysign(1.0, slope) if monotone else 0.0


@inner_kernel
def _test_moments(
    moments: Moments,
    scratch: Scratch,
    statistic: int,
    layer: int,
    query: np.ndarray,
    out: np.ndarray,
) -> None:
    """Wilks's test of two blocks of features: all of them, and then those that the score uses."""
    features, matrix, x, y = scratch.lists[4], scratch.matrix, query[-2], query[-1]
    cases = moments.cases[layer] * (moments.observed[x, y] if len(moments.observed) else 1.0)
    out[0], out[1], out[2], out[3], out[4] = 1.0, 0.0, cases, False, 0.0
    size = 0
    for member in query:
        size += moments.starts[member + 1] - moments.starts[member]
    first = int(statistic == SCORED)
    for scored in range(first, 2 if first or size > MAX_FEATURES else 1 + (size > len(query))):
        size = at_x = at_y = 0
        for member in query:
            at_x, at_y = at_y, size
            whole = moments.starts[member + 1] - moments.starts[member]
            for feature in range(moments.scored[member] if scored else whole):
                features[min(size, MAX_FEATURES)] = moments.starts[member] + feature
                size += 1
        if size > MAX_FEATURES or at_x == at_y or at_y == size:
            out[3] = True
            continue
        gather(moments.covariance[layer], features[:size], matrix)
        given_x, free_x, free_y = factor(matrix, size, at_y), 0, 0
        slope = matrix[at_y, at_x]
        for at in range(at_x, at_y):
            free_x += matrix[at, at] ** 2 > _SPANNED
        # What is left of y given the rest alone is the product of its rows of the factor.
        for i in range(size - 1, at_y - 1, -1):
            for j in range(i, at_y - 1, -1):
                entry = 0.0
                for k in range(at_x, j + 1):
                    entry += matrix[i, k] * matrix[j, k]
                matrix[j - at_y, i - at_y + 1] = entry
        for i in range(size - at_y):
            for j in range(i + 1):
                matrix[i, j] = matrix[j, i + 1] - RIDGE * (i == j)
        information = max(factor(matrix, size - at_y, 0) - given_x, 0.0) / 2
        for at in range(size - at_y):
            free_y += matrix[at, at] ** 2 > _SPANNED
        degrees = count_degrees(moments, x, y, free_x, free_y)
        spent = free_x + free_y + moments.absorbed[x] + moments.absorbed[y]
        spare = cases - at_x - (3 if statistic == FISHER_Z else (spent + 3) / 2)
        for member in query[:-2]:
            spare -= moments.absorbed[member]
        out[3] = free_x * free_y == 0
        if out[3] or spare <= 0:
            continue
        if statistic == FISHER_Z:
            correlation = math.sqrt(-math.expm1(-2 * information))
            out[0] = math.erfc(math.atanh(correlation) * math.sqrt(spare / 2))
        else:
            out[0] = min(out[0], gamma_tail(degrees / 2, spare * information) * 2)
        out[1] = max(information - degrees / (2 * spare), 0.0)
        # The first features must carry most of the dependence for their slope to speak for it.
        linear = -math.log1p(-(slope**2) / matrix[0, 0] ** 2) / 2
        out[4] = math.copysign(1.0, slope) if 2 * linear > information else 0.0


@lean_kernel
def run_tests(
    counts: Counts,
    moments: Moments,
    scratch: Scratch,
    statistic: int,
    full: bool,
    featured: bool | None,
    queries: np.ndarray,
    out: np.ndarray,
) -> None:
    """The first five fields of each query's `Outcome`.

    Unless `full`, a table of counts gets no sign, and its information is not adjusted for chance.
    `featured` is None if there are no features, by which their test is not compiled.
    """
    query, of_counts = scratch.lists[2], CALIBRATED if statistic == SCORED else statistic
    for at in range(len(queries)):
        query[0] = row_filter = counts.filter_of[queries[at, -1]]
        size, counted = 1, True
        for member in queries[at]:
            if member >= 0:
                query[size] = member
                size, counted = size + 1, counted and moments.counted[member]
        x, y = query[size - 2], query[size - 1]
        if moments.counted[x] and moments.counted[y] and moments.absorbed[x] + moments.absorbed[y]:
            counted = True  # learned features hold nothing of other counted columns
        if statistic != FISHER_Z and (counted or of_counts != CALIBRATED):
            members = query[int(row_filter < 0) : size]
            _test_counts(counts, scratch, of_counts, full, members, out[at])
        elif featured is not None:
            layer = layer_of(moments, row_filter)
            _test_moments(moments, scratch, statistic, layer, query[1:size], out[at])


@lean_kernel
def choose_next_given(strength: np.ndarray, share: float, queries: np.ndarray) -> None:
    """Replace the node in each query (given, x, y) by the next likeliest to separate x from y.

    A separator carries about as much information on each of the two as they do on each other,
    or more, so nodes are ranked by the weaker of those. -1 stands for none, before and after.
    """
    for at in range(len(queries)):
        tried, of_x, of_y = queries[at, 0], strength[queries[at, 1]], strength[queries[at, 2]]
        ceiling = np.inf if tried < 0 else min(of_x[tried], of_y[tried])
        best, strongest = -1, share * of_x[queries[at, 2]]
        for node in range(len(strength)):
            weaker = min(of_x[node], of_y[node])
            if weaker > strongest and (weaker < ceiling or (weaker == ceiling and node > tried)):
                best, strongest = node, weaker
        queries[at, 0] = best
