"""The trend and the seasons that columns may share, as terms of a regression on time."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lowcit.data.past import Past, innovations
from lowcit.support.switches import Switch

TREND = Switch("trend", "A series is learned apart from a parabola in time.")
SEASONS = Switch("seasons", "A series is learned apart from the waves in its periodogram.")
PERIOD_LEVELS = Switch(
    "period levels", "A panel of many units gets a level for each period, in place of a trend."
)

_MANY_UNITS = 20
"""From so many rows in each period, a level for each period costs few of the rows."""
_MAX_PERIODS = 100
"""The most periods that get a level each. This limits the work."""
_STEPS_PER_SEASON = 12
"""The steps that a series needs for each wave, which takes up to four terms."""
_MIN_CYCLES = 2.5
"""A wave that fits into the series fewer times than this cannot be told from a trend."""
_MIN_SHARED_CYCLES = 10
"""A wave shows a series only if it comes round so often. A single jump makes slower peaks."""
_MAX_SHARED_PERIOD = 53
"""In steps: the weeks of a year. In a long table, a single jump makes peaks of longer periods."""
_MAX_SEASONS = 12
"""The most waves that are sought. This limits the work."""
_MAX_COLUMNS = 64
"""The most columns whose periodograms are taken. This limits the work."""
_MAX_SPAN = 2**21
"""In steps. No wave is sought in a longer series, which limits the memory."""
_LEVEL = 0.01
"""The chance of a false wave, among all the columns and frequencies."""
_BACKGROUND = 41
"""The frequencies in the running median that a peak is compared with."""


@dataclass(frozen=True)
class Season:
    """One wave."""

    frequency: float
    """In cycles per step."""
    exact: bool
    """Whether its period is a whole number of steps. If not, it may slowly change its phase."""

    def terms(self, steps: np.ndarray, progress: np.ndarray) -> list[np.ndarray]:
        phase = 2 * np.pi * (self.frequency * steps % 1)
        waves = [np.cos(phase)]
        if self.frequency != 0.5:  # With a period of two steps, the sine is always 0.
            waves.append(np.sin(phase))
        if self.exact:
            return waves
        # The second pair allows for an error in the frequency.
        return waves + [wave * progress for wave in waves]


@dataclass(frozen=True)
class Trend:
    """Which functions of the time a series needs. It holds no row, and no coefficient."""

    span: int
    """The learned rows lie in the steps from 0 up to this one, which is the first of the future."""
    degree: int = 0
    """Of the polynomial in time."""
    seasons: tuple[Season, ...] = ()
    periods: tuple[int, ...] = ()
    """The steps that have a level of their own. Any other step has that of the first."""

    def terms(self, steps: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """[term, row] at any steps, future ones too: powers, then waves, then periods."""
        progress = 2 * steps / self.span - 1
        terms = [progress**power for power in range(1, self.degree + 1)]
        for season in self.seasons:
            terms += season.terms(steps, progress)
        terms += [steps == period for period in self.periods[1:]]
        return np.array(terms, dtype).reshape(len(terms), len(steps))


def find_trend(values: np.ndarray, steps: np.ndarray, past: Past) -> Trend:
    """A parabola and the waves that stand out, or in a wide panel each period's level.

    `values` is [column, row], standardised within units, and 0 where missing.
    """
    periods = np.unique(steps)
    trend = Trend(span=int(steps.max()) + 1)
    wide_panel = len(steps) >= _MANY_UNITS * len(periods) and len(periods) <= _MAX_PERIODS
    if wide_panel and PERIOD_LEVELS.is_on():
        return replace(trend, periods=tuple(periods.tolist()))
    degree = min(len(periods) // 4, 2)  # Each power needs four periods.
    if degree and TREND.is_on():
        trend = replace(trend, degree=degree)
    most_seasons = min(_MAX_SEASONS, len(periods) // _STEPS_PER_SEASON)
    if not most_seasons or trend.span > _MAX_SPAN:
        return trend

    values = values[:_MAX_COLUMNS]
    previous = past.rows(1)
    for _ in range(most_seasons):
        season = _clearest_season(_surprises(values, trend, steps, previous), steps, trend.span)
        if season is None or not SEASONS.is_on():
            break
        trend = replace(trend, seasons=(*trend.seasons, season))
    return trend


def share_a_season(values: np.ndarray, steps: np.ndarray, past: Past) -> np.ndarray:
    """Whether each column has a short wave that another has too. `values` is as in `find_trend`."""
    sharing = np.zeros(len(values), bool)
    trend = Trend(span=int(steps.max()) + 1, degree=2)
    if trend.span <= _MAX_SPAN:
        surprises = _surprises(values[:_MAX_COLUMNS], trend, steps, past.rows(1))
        heights = _peak_heights(_by_step(surprises, steps, trend.span))
        is_peak = heights > math.log(heights.size / _LEVEL)
        least_cycles = max(_MIN_SHARED_CYCLES, trend.span // _MAX_SHARED_PERIOD)
        is_peak[:, : 2 * least_cycles] = False
        sharing[:_MAX_COLUMNS] = is_peak[:, is_peak.sum(axis=0) > 1].any(axis=1)
    return sharing


def _surprises(
    values: np.ndarray, trend: Trend, steps: np.ndarray, previous: np.ndarray
) -> np.ndarray:
    """The columns without the trend and without their memory, so that a spectrum is nearly flat."""
    terms = np.vstack([np.ones(len(steps)), trend.terms(steps, float)])
    basis = np.linalg.qr(terms.T).Q
    return innovations(values - values @ basis @ basis.T, previous)


def _by_step(values: np.ndarray, steps: np.ndarray, span: int) -> np.ndarray:
    """[column, step]: the sum of the rows at each step."""
    return np.array([np.bincount(steps, cells, span) for cells in values])


def _clearest_season(values: np.ndarray, steps: np.ndarray, span: int) -> Season | None:
    """The wave at which a column's periodogram stands highest above its neighbourhood."""
    series = _by_step(values, steps, span)
    heights = _peak_heights(series)
    column, peak = np.unravel_index(heights.argmax(), heights.shape)
    if heights[column, peak] < math.log(heights.size / _LEVEL):
        return None

    nearby = np.minimum((peak + np.linspace(-1, 1, 21)) / (2 * span), 0.5)
    amplitudes = [
        abs(np.exp(2j * np.pi * frequency * np.arange(span)) @ series[column])
        for frequency in nearby
    ]
    frequency = float(nearby[np.argmax(amplitudes)])
    whole_period = round(1 / frequency)
    cycles_apart = abs(frequency - 1 / whole_period) * span
    if cycles_apart < 0.25:
        return Season(1 / whole_period, exact=True)
    return Season(frequency, exact=False)


def _peak_heights(series: np.ndarray) -> np.ndarray:
    """[column, half cycles in the series]: the power, over the mean power of nearby frequencies."""
    # Only a series needs these, and they are slow to import.
    from scipy import fft
    from scipy.ndimage import median_filter

    span = series.shape[1]
    power = abs(fft.rfft(series, 2 * span)) ** 2
    stride = max(2, span // 500)
    medians = median_filter(power[:, ::stride], (1, _BACKGROUND), mode="mirror")
    # The power of noise is exponential, so its median is log 2 times its mean.
    background = medians[:, np.arange(power.shape[1]) // stride] / math.log(2)
    heights: np.ndarray = power / np.maximum(background, 1e-9)
    heights[:, : round(2 * _MIN_CYCLES)] = 0
    return heights
