"""The profile plot of a latent class analysis."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lowcit.drawing.plots import check_axes
from lowcit.drawing.styles import INK, LITERAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK)
"""The colours of the classes, from Okabe and Ito's colour-blind set."""
_MARKERS = "osD^vPX*"
"""The markers of the classes. There is one more than of colours, so pairs repeat late."""
_MAX_ANSWERS = 600
"""The most answers in a plot, since each makes the figure a line higher."""
_LINE_INCHES = 0.22
"""The height of one answer's line, in inches, which holds a label of the default size."""
_GAP_LINES = 0.6
"""The height, in lines, of the gap around each group of answers."""
_MAX_LABEL = 60
"""The most characters that are shown of an item or a state, so that the plot keeps its room."""


def plot_profile(profile: pd.DataFrame, shares: pd.Series, ax: Axes | None) -> Axes:
    """Answers run down the page, so that long labels stay level and legible."""
    check_axes(ax)
    groups = _answer_groups(profile)
    shown = np.concatenate(groups)
    if len(shown) > _MAX_ANSWERS:
        raise ValueError(
            f"A profile plot holds at most {_MAX_ANSWERS} answers, and this one has "
            f"{len(shown):,}. Plot some rows of profile() with pandas."
        )
    # A gap of NaN between two groups breaks the lines there.
    gap = -1
    rows = np.concatenate([[*group, gap] for group in groups])[:-1]
    is_gap = rows == gap
    heights = np.cumsum(np.where(is_gap, _GAP_LINES, 1.0))
    probabilities = np.where(is_gap[:, None], np.nan, profile.to_numpy()[rows])
    labels = [f"{_shorten(item)} = {_shorten(state)}" for item, state in profile.index[shown]]

    if ax is None:
        ax = _new_axes(labels, lines=max(heights[-1], len(shares)))
    colours = itertools.cycle(_COLOURS)
    markers = itertools.cycle(_MARKERS)
    for class_probabilities, (state, share) in zip(probabilities.T, shares.items(), strict=False):
        ax.plot(
            class_probabilities,
            heights,
            color=next(colours),
            marker=next(markers),
            markersize=5,
            label=f"class {state} ({100 * share:.0f}%)",
            clip_on=False,
        )
    ax.set_yticks(heights[~is_gap], labels, **LITERAL)
    ax.set(xlim=(0, 1), ylim=(heights[-1] + _GAP_LINES, heights[0] - _GAP_LINES))
    ax.set_xlabel("probability of the answer", **LITERAL)
    _add_legend(ax, title=_shorten(shares.index.name))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.3)
    return ax


def _answer_groups(profile: pd.DataFrame) -> list[np.ndarray]:
    """The rows to show, in the groups that a line joins.

    A group is an item's answers. A binary item shows only its second answer, and if all items are
    binary they form one group.
    """
    items = profile.index.codes[0]
    by_item = np.split(np.arange(len(items)), np.flatnonzero(np.diff(items)) + 1)
    if all(len(rows) <= 2 for rows in by_item):
        return [np.array([rows[-1] for rows in by_item])]
    return [rows[1:] if len(rows) == 2 else rows for rows in by_item]


def _new_axes(labels: list[str], lines: float) -> Axes:
    """A figure that is wide enough for the longest label, and high enough for so many lines."""
    import matplotlib.pyplot as plt

    inches_per_character = 0.08
    width = 6.5 + inches_per_character * max(map(len, labels))
    height = max(3.0, 1 + _LINE_INCHES * lines)
    _, ax = plt.subplots(figsize=(width, height), layout="constrained")
    return ax


def _add_legend(ax: Axes, title: str) -> None:
    legend = ax.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    legend.set_title(title)
    for text in (legend.get_title(), *legend.get_texts()):
        text.set(**LITERAL)


def _shorten(label: object) -> str:
    """One line, cut in the middle: questions often share their opening words."""
    text = " ".join(str(label).split())
    if len(text) <= _MAX_LABEL:
        return text
    half = _MAX_LABEL // 2
    return f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"
