"""From a column's distribution in each row to an interval, as [row, low and high]."""

import numpy as np

from lowcit.networks.particles import Outcomes


def central_interval(outcomes: Outcomes, confidence: float) -> np.ndarray:
    """The interval that leaves out equal shares on both sides."""
    rows = len(outcomes.values)
    values = outcomes.values.reshape(rows, -1)
    order = values.argsort(axis=1)
    below = np.take_along_axis(outcomes.weights.reshape(rows, -1), order, axis=1).cumsum(axis=1)
    tail = (1 - confidence) / 2
    places = np.transpose(
        [(below >= share * below[:, -1:]).argmax(axis=1) for share in (tail, 1 - tail)]
    )
    # An outcome stands for all that lies nearer to it than to the next. That matters where other
    # cells all but determine the column, so that one outcome has all the weight.
    in_order = np.take_along_axis(values, order, axis=1)
    outer_places = (places + np.array([-1, 1])).clip(0, values.shape[1] - 1)
    ends = np.take_along_axis(in_order, places, axis=1)
    return np.asarray((ends + np.take_along_axis(in_order, outer_places, axis=1)) / 2)


def shortest_run(chances: np.ndarray, confidence: float) -> np.ndarray:
    """The codes of the fewest neighbouring states that have this probability.

    With few states, equal shares on both sides would hold far more rows than were asked for.
    """
    rows, states = chances.shape
    below = np.pad(chances.cumsum(axis=1), ((0, 0), (1, 0)))
    ends = np.tile([0, states - 1], (rows, 1))
    for length in range(states - 1, 0, -1):
        held = below[:, length:] - below[:, :-length]
        suffices = held.max(axis=1) >= confidence
        if not suffices.any():
            break
        ends[suffices] = held[suffices].argmax(axis=1)[:, None] + [0, length - 1]
    return ends
