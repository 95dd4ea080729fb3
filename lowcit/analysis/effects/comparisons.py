"""Which rows are compared with which: within units, within periods, and given their past."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from lowcit.analysis.confounders import EffectRoles
from lowcit.analysis.effects.adoption import SINCE_ADOPTION, Adoption, find_adoption
from lowcit.analysis.effects.layout import Layout
from lowcit.analysis.effects.question import TIME, Added, NotIdentifiedError, Question
from lowcit.analysis.effects.reading import EffectRows
from lowcit.analysis.effects.sample import Sample
from lowcit.analysis.effects.variance import count_waves
from lowcit.data import label_key
from lowcit.data.columns import Column
from lowcit.data.measurements import MAX_INDICATORS
from lowcit.data.past import Past, earlier_values
from lowcit.data.timeline import name_lag

_MIN_VARYING = 10
"""The treatment varies within units, or periods, if it does so in this many, or in half of them."""
_ROWS_PER_PERIOD = 3
"""Each period gets a level if it has this many rows on average, so that most evidence is left."""
_MAX_LEVELS = 2_000
"""It gets none if both the units and the periods are more than this, which limits the work."""
_MANY_UNITS = 20
"""So many units give a steady variance, and assume nothing of how their rows depend in time."""
_STEPS_PER_POWER = 4
"""A trend gets a line, and then a parabola, for so many steps each."""
_MAX_DEPTH = 7
"""Every lag of the treatment and the outcome is adjusted for up to this one, if the graph needs."""
_ROWS_PER_LAG = 10
"""Lags that have no arrow are adjusted for as long as so many rows are left for each."""
_MAX_LAGS = 60
"""They are at most so many, which limits the work."""

Lags = Mapping[Hashable, tuple[Hashable, int]]
"""The name of each lagged column, with its column and its lag."""


@dataclass(frozen=True)
class Comparison:
    """Some rows, ready to be compared, with the columns that their design adds."""

    rows: np.ndarray
    """[row of the table]: whether it is in the sample."""
    sample: Sample
    question: Question
    lags: Lags
    """The past that is adjusted for."""
    time: tuple[Hashable, ...] = ()
    """The column of the time, if it may act along a curve."""
    trend: tuple[Hashable, ...] = ()
    """The columns of the trend and the seasons."""
    adoption: Adoption | None = None


class Planner:
    """Sets up the comparison of any rows of one table."""

    def __init__(
        self, table: EffectRows, layout: Layout, roles: EffectRoles, lag: int | None
    ) -> None:
        self._table = table
        self._layout = layout
        self._roles = roles
        self._lag = lag
        known = table.result.evidence.lags
        named = sorted(roles.adjustment & known.keys(), key=label_key)
        self._graph_lags: Lags = {name: known[name] for name in named}

    def compare(self, sample: Sample, question: Question, rows: np.ndarray) -> Comparison:
        """`sample` has all the table's rows, and `rows` are those that may be used."""
        layout = self._layout
        sample = replace(sample, units=layout.units, steps=layout.steps)
        seen = rows & sample.present([question.treatment])
        doses = sample.cells[question.treatment][seen]
        within = layout.units is not None and _varies_within(layout.units[seen], doses)
        if layout.units is not None and not within:
            sample = replace(sample, clustering=_rows_in_each(layout.units[seen]))
        # If the treatment moves rows between units, their levels would hide some of the effect.
        within = within and layout.unit not in self._roles.after
        sample = replace(sample, within=within)
        if layout.steps is None:
            return self._finish(sample, question, rows, lags={})

        if layout.is_series or layout.units is not None:
            adoption = find_adoption(sample, question, seen, self._lag)
            if adoption is not None:
                return self._compare_adopters(sample, question, rows, adoption)
        if layout.units is not None and not within:
            if self._lag:
                raise NotIdentifiedError(
                    f"the treatment hardly changes within the units of {layout.unit!r}, so there "
                    "is no step from which lag= could count"
                )
            comparison = self._finish(sample, question, rows, self._unmoved_lags(question))
            return self._with_trend(comparison)

        sample = self._with_variance_and_levels(sample, seen, doses)
        lags = self._choose_past(sample, question) if layout.is_series else {}
        comparison = self._finish(sample, question, rows, lags, lead=self._lag or 0)
        return comparison if sample.period_levels else self._with_trend(comparison)

    def _compare_adopters(
        self, sample: Sample, question: Question, rows: np.ndarray, adoption: Adoption
    ) -> Comparison:
        sample = replace(sample, within=True, period_levels=True, clustering=1.0)
        sample = sample.with_column(SINCE_ADOPTION, adoption.steps_since)
        comparison = self._finish(sample, question, rows, self._unmoved_lags(question))
        return replace(comparison, adoption=adoption)

    def _with_variance_and_levels(
        self, sample: Sample, seen: np.ndarray, doses: np.ndarray
    ) -> Sample:
        """Rows in time, with levels for the periods if they can, and a variance that suits them."""
        if sample.units is None:
            return replace(sample, serial=True)
        periods = int(sample.periods.max()) + 1
        units = int(sample.units.max()) + 1
        crowded = len(sample) >= _ROWS_PER_PERIOD * periods
        varies = _varies_within(sample.periods[seen], doses)
        # A treatment that all units share meets shocks that they share too.
        shared = crowded and not varies
        few_units = units < _MANY_UNITS and count_waves(periods) >= units
        return replace(
            sample,
            period_levels=crowded and varies and min(units, periods) <= _MAX_LEVELS,
            serial=shared or few_units,
            clustering=_rows_in_each(sample.periods[seen]) if shared else 1.0,
        )

    def _unmoved_lags(self, question: Question) -> Lags:
        """The graph's lags, less those that a lasting treatment may have moved already."""
        moved = {question.treatment, question.outcome, *self._roles.following}
        return {name: lag for name, lag in self._graph_lags.items() if lag[0] not in moved}

    def _choose_past(self, sample: Sample, question: Question) -> Lags:
        """The graph's lags, and the nearest past of the other columns that bear on the effect.

        The treatment and the outcome go back one step further than seems needed, which keeps the
        interval right in a series that hardly forgets (Montiel Olea and Plagborg-Møller 2021).
        """
        arrangement = self._layout.arrangement
        longest = max((lag for _, lag in self._graph_lags.values()), default=0)
        bearable = int(np.median(self._past(sample).age)) // 2
        depth = min(max(longest + 1, arrangement.memory), bearable, _MAX_DEPTH)
        depth = max(depth, min(arrangement.memory, 1))
        asked = question.treatment, question.outcome
        wanted = [(label, lag) for lag in range(1, depth + 1) for label in asked]
        if depth:
            others = {*arrangement.drifting, *self._roles.adjustment, *self._roles.mediators}
            others -= {*asked, *arrangement.constant, *self._graph_lags}
            others -= {self._layout.unit, self._layout.time}
            held = others.intersection(self._table.frame.columns)
            wanted += [(label, 1) for label in sorted(held, key=label_key)]

        lags = dict(self._graph_lags)
        room = min(len(sample) / sample.clustering // _ROWS_PER_LAG, _MAX_LAGS)
        for label, lag in wanted:
            width = self._table.with_columns(sample, [label]).width([label])
            if width <= room and (label, lag) not in self._graph_lags.values():
                lags[Added(repr(name_lag(label, lag)))] = label, lag
                room -= width
        return lags

    def _finish(
        self, sample: Sample, question: Question, rows: np.ndarray, lags: Lags, lead: int = 0
    ) -> Comparison:
        """With the lags, and the outcome `lead` steps later, in the rows that have those."""
        rows = rows & ~self._is_cut_off(sample, question, lead)
        if not rows.any():
            raise NotIdentifiedError(
                "the outcome, or a column that leads to it, was set in every row"
            )
        if lags or lead:
            past = self._past(sample)
            sample = self._table.with_columns(sample, [label for label, _ in lags.values()])
            for name, (label, lag) in lags.items():
                earlier = past.rows(lag)
                sample = _with_cells_of(sample, name, label, earlier)
                rows = rows & (earlier >= 0)
            if lead:
                later = _later_rows(past, lead)
                name = Added(f"{question.outcome!r} {lead} steps later")
                sample = _with_cells_of(sample, name, question.outcome, later)
                question = replace(question, outcome=name)
                rows = rows & (later >= 0)
            if not rows.any():
                raise NotIdentifiedError(
                    "the series is too short, since no row has all the earlier and later rows that "
                    "are needed"
                )
            sample = replace(sample, looks_back=True)
        return Comparison(rows, sample.on(rows), question, lags)

    def _is_cut_off(self, sample: Sample, question: Question, lead: int) -> np.ndarray:
        """Where an experimenter set the outcome or a mediator, and so hid some of the effect."""
        is_set = self._table.set_in([question.outcome, *self._roles.mediators])
        if not lead or not is_set.any():
            return is_set
        past = self._past(sample)
        later = [_later_rows(past, steps) for steps in range(1, lead + 1)]
        return is_set | np.any([is_set[rows] & (rows >= 0) for rows in later], axis=0)

    def _with_trend(self, comparison: Comparison) -> Comparison:
        """With the time as a column, and with the trend and the seasons that `learn` removed."""
        sample = comparison.sample
        assert sample.steps is not None
        if not self._layout.is_series:
            times = self._table.column(self._layout.time).values()[comparison.rows]
            return replace(comparison, sample=sample.with_column(TIME, times), time=(TIME,))

        trend = self._layout.arrangement.trend
        if trend is not None and trend.periods and sample.within:
            # A level for each period would leave nothing of a treatment that all units share.
            trend = replace(
                trend, periods=(), degree=min(len(trend.periods) // _STEPS_PER_POWER, 2)
            )
        terms = [] if trend is None else list(trend.terms(sample.steps, float))
        for column in self._date_parts(comparison.question):
            codes = column.codes[comparison.rows]
            terms += [codes == code for code in range(1, len(column.states))]
        names = tuple(Added(f"term {place + 1} of the trend") for place in range(len(terms)))
        for name, values in zip((TIME, *names), (sample.steps, *terms), strict=True):
            sample = sample.with_column(name, values)
        return replace(comparison, sample=sample, time=(TIME,), trend=names)

    def _date_parts(self, question: Question) -> list[Column]:
        """The columns, such as the month, in whose states `learn` gave every column a level."""
        labels = [label for label, _ in self._layout.arrangement.date_parts]
        held = [label for label in labels if label in self._table.frame.columns]
        columns = [self._table.column(label) for label in held if label != question.treatment]
        return [column for column in columns if len(column.states) <= MAX_INDICATORS]

    def _past(self, sample: Sample) -> Past:
        assert sample.steps is not None
        units = np.zeros(len(sample), np.int64) if sample.units is None else sample.units
        return Past(units, sample.steps)


def _varies_within(groups: np.ndarray, doses: np.ndarray) -> bool:
    """Whether the treatment takes several values in enough of these units or periods."""
    one_of_each = np.zeros(groups.max(initial=0) + 1)
    one_of_each[groups] = doses
    varying = len(np.unique(groups[doses != one_of_each[groups]]))
    return varying >= min(_MIN_VARYING, max(len(np.unique(groups)) / 2, 1))


def _rows_in_each(groups: np.ndarray) -> float:
    """The mean number of rows in these units or periods."""
    return len(groups) / len(np.unique(groups)) if len(groups) else 1.0


def _later_rows(past: Past, lead: int) -> np.ndarray:
    """The row so many steps after each, or -1."""
    earlier = past.rows(lead)
    later = np.full(len(earlier), -1)
    later[earlier[earlier >= 0]] = np.flatnonzero(earlier >= 0)
    return later


def _with_cells_of(sample: Sample, name: Hashable, label: Hashable, rows: np.ndarray) -> Sample:
    """With a column that holds another's cells in other rows."""
    cells = earlier_values(sample.cells[label], rows)
    return sample.with_column(name, cells, sample.states.get(label, 0))
