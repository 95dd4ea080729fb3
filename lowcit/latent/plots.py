"""The profile plot of a latent class analysis."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from lowcit.drawing.styles import LITERAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colour-blind set; the markers tell more classes apart than it has colours.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#1F2933"
_MARKERS = "osD^vPX*"
_MAX_LINES = 600
_LINE_INCHES = 0.22
_MAX_LABEL = 60


def plot_profile(profile: pd.DataFrame, shares: pd.Series, ax: Axes | None) -> Axes:
    """Answers run down the page, so that long labels stay level and legible."""
    import matplotlib.pyplot as plt

    if ax is not None and not isinstance(ax, plt.Axes):
        raise TypeError(f"ax must be one matplotlib Axes or None, not a {type(ax).__name__}.")
    items = profile.index.codes[0]
    groups = np.split(np.arange(len(items)), np.flatnonzero(np.diff(items)) + 1)
    if all(len(group) <= 2 for group in groups):
        groups = [np.array([group[-1] for group in groups])]
    else:
        groups = [group[1:] if len(group) == 2 else group for group in groups]
    shown = np.concatenate(groups)
    if len(shown) > _MAX_LINES:
        raise ValueError(
            f"A profile plot holds at most {_MAX_LINES} answers, and this one has "
            f"{len(shown):,}. Plot some rows of profile() with pandas."
        )
    # A gap after each group breaks the lines there.
    rows = np.concatenate([[*group, -1] for group in groups])[:-1]
    heights = np.cumsum(np.where(rows < 0, 0.6, 1.0))
    values = np.where(rows[:, None] < 0, np.nan, profile.to_numpy()[rows])
    labels = [f"{_short(item)} = {_short(state)}" for item, state in profile.index[shown]]
    if ax is None:
        width = 6.5 + 0.08 * max(map(len, labels))
        height = max(3.0, 1 + _LINE_INCHES * max(heights[-1], len(shares)))
        _, ax = plt.subplots(figsize=(width, height), layout="constrained")
    styles = zip(itertools.cycle(_COLOURS), itertools.cycle(_MARKERS))
    for line, (state, share), (colour, marker) in zip(
        values.T, shares.items(), styles, strict=False
    ):
        name = f"class {state} ({100 * share:.0f}%)"
        ax.plot(line, heights, color=colour, marker=marker, markersize=5, label=name, clip_on=False)
    ax.set_yticks(heights[rows >= 0], labels, **LITERAL)
    ax.set(xlim=(0, 1), ylim=(heights[-1] + 0.6, heights[0] - 0.6))
    ax.set_xlabel("probability of the answer", **LITERAL)
    legend = ax.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    legend.set_title(_short(shares.index.name))
    for text in (legend.get_title(), *legend.get_texts()):
        text.set(**LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.3)
    return ax


def _short(label: object) -> str:
    """One line, cut in the middle: questions often share their opening words."""
    text, half = " ".join(str(label).split()), _MAX_LABEL // 2
    return (
        text if len(text) <= _MAX_LABEL else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}"
    )
