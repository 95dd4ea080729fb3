"""The trend and the seasons that columns may share, as terms of a regression on time."""

import math

import numpy as np
from scipy import fft
from scipy.ndimage import median_filter

from lowcit.data.timeline import Past, surprises_in

_MANY_UNITS, _MAX_PERIODS = 20, 100
_MIN_STEPS, _MIN_CYCLES = 12, 2.5
_MAX_WAVES, _MAX_COLUMNS, _MAX_SPAN = 12, 64, 2**21
_LEVEL, _BACKGROUND = 0.01, 41


def find_trends(values: np.ndarray, units: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """[term, row]: a parabola and the waves that stand out, or in a panel each period's level.

    `values` is [column, row], standardised within units, and 0 where missing.
    """
    periods, span = np.unique(steps), int(steps.max()) + 1
    if len(steps) >= _MANY_UNITS * len(periods) and len(periods) <= _MAX_PERIODS:
        return (steps == periods[1:, None]).astype(np.float32)
    progress = 2 * steps / span - 1
    terms = [progress, progress**2][: len(periods) // 4]
    if len(periods) < _MIN_STEPS or span > _MAX_SPAN:
        return np.array(terms, np.float32).reshape(-1, len(steps))
    before, values = Past(units, steps).rows(1), values[:_MAX_COLUMNS]
    for _ in range(min(_MAX_WAVES, len(periods) // _MIN_STEPS)):
        basis = np.linalg.qr(np.array([np.ones(len(steps)), *terms]).T)[0]
        frequency = _clearest_wave(values - values @ basis @ basis.T, before, steps, span)
        if frequency is None:
            break
        period = round(1 / frequency)
        if abs(frequency - 1 / period) * span < 0.25:
            terms += _waves(steps, 1 / period)
        else:  # the second pair allows for an error in the frequency
            terms += [wave * drift for drift in (1, progress) for wave in _waves(steps, frequency)]
    return np.array(terms, np.float32)


def _waves(steps: np.ndarray, frequency: float) -> list[np.ndarray]:
    phase = 2 * np.pi * (frequency * steps % 1)
    return [np.cos(phase), np.sin(phase)][: 1 if frequency == 0.5 else 2]


def _clearest_wave(
    values: np.ndarray, before: np.ndarray, steps: np.ndarray, span: int
) -> float | None:
    """The frequency at which a column's periodogram stands highest above its neighbourhood."""
    # Without its memory, a column's spectrum is nearly flat.
    surprises = surprises_in(values, before)
    series = np.array([np.bincount(steps, cells, span) for cells in surprises])
    power = abs(fft.rfft(series, 2 * span)) ** 2
    coarse = power[:, :: max(2, span // 500)]
    background = median_filter(coarse, (1, _BACKGROUND), mode="mirror") / math.log(2)
    background = background[:, np.arange(power.shape[1]) // max(2, span // 500)]
    heights = power / np.maximum(background, 1e-9)
    heights[:, : round(2 * _MIN_CYCLES)] = 0
    column, peak = np.unravel_index(heights.argmax(), heights.shape)
    if heights[column, peak] < math.log(heights.size / _LEVEL):
        return None
    near = np.minimum((peak + np.linspace(-1, 1, 21)) / (2 * span), 0.5)
    fits = [abs(np.exp(2j * np.pi * f * np.arange(span)) @ series[column]) for f in near]
    return float(near[np.argmax(fits)])
