"""The tails of gamma laws, which compiled code cannot get from SciPy."""

import math

from lowcit.support.jit import inner_kernel

_SERIES_BEYOND = 5
"""Up to so far beyond the mean, a tail is large enough to be found as 1 less a quick series."""
_HUGE_SHAPE = 1e7
"""Beyond this shape the series is long, and an approximation errs by only about 1 / shape."""


@inner_kernel
def gamma_tail(shape: float, x: float) -> float:
    """The regularised upper incomplete gamma function: a chi-squared tail at half its values."""
    if x <= 0:
        return 1.0
    if shape > _HUGE_SHAPE:  # Wilson and Hilferty's cube root is nearly normal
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
    # A continued fraction with numerators a and denominators b, in the letters of Lentz's method.
    b = x + 1 - shape
    c = 1e300
    d = 1 / b
    fraction = d
    step = 0
    change = 0.0
    while abs(change - 1) > 1e-15:
        step += 1
        a = -step * (step - shape)
        b += 2
        c = b + a / c
        d = 1 / (a * d + b)
        change = c * d
        fraction *= change
    return scale * fraction


@inner_kernel
def skewed_tail(z: float, skew: float) -> float:
    """The chance that a standardised gamma variable of this skewness exceeds z."""
    shape = 4 / max(skew, 1e-6) ** 2
    return gamma_tail(shape, shape + z * math.sqrt(shape))
