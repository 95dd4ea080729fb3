"""Drawing new rows from a network, with some columns set by hand."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lowcit.data import as_frame
from lowcit.data.frames import MAX_CELLS
from lowcit.networks.answers import structure_of
from lowcit.networks.dynamics import Dynamics, History
from lowcit.networks.grid import Grid, Placement
from lowcit.networks.motion import Motion
from lowcit.networks.paths import continued
from lowcit.networks.scenarios import Model, as_mixed, draw
from lowcit.networks.schema import Reader, lags_of
from lowcit.networks.writing import Form, written
from lowcit.support.warnings import listed, silenced

_MAX_DRAWN_CELLS = MAX_CELLS // 10
"""A drawn cell takes eight bytes in each of several copies, where a learned one takes two."""


class _Past(NamedTuple):
    """The rows of a series that a sample continues."""

    frame: pd.DataFrame
    values: np.ndarray
    placement: Placement


@dataclass(frozen=True)
class Sampler:
    """The parts of a network. Values are [node, row], NaN where they are to be drawn."""

    reader: Reader
    model: Model
    dynamics: Dynamics | None
    forms: Mapping[Hashable, Form]

    def sample(self, count: int, do: Any, past: Any, rng: np.random.Generator) -> pd.DataFrame:
        """As `Network.sample`."""
        dynamics = self.dynamics
        if count * len(self.model.structure.nodes) > _MAX_DRAWN_CELLS:
            raise ValueError(
                f"n={count:,} is too many rows, as the limit is {_MAX_DRAWN_CELLS:,} cells. Draw "
                "them in parts, each with its own random_state."
            )
        settings = self._settings(do, count)
        values = self._set_values(settings, count, rng)
        past_values = np.empty((len(values), 0))
        if dynamics is not None and dynamics.layout.clock is not None:
            earlier_rows = self._read_past(dynamics, past)
            past_values = earlier_rows.values
            values, columns = self._next_steps(dynamics, values, earlier_rows, rng)
        elif past is not None:
            raise ValueError("past= needs a series. Name the column of the time as time= in learn.")
        elif dynamics is not None:
            values, columns = self._clustered_rows(dynamics, values, rng)
        else:
            values = draw(as_mixed(self.model), values, ~np.isnan(values), rng)
            columns = {}

        for label, cells, earlier in zip(self._labels, values, past_values, strict=True):
            form = self.forms.get(label, Form()).allowing(earlier)
            columns[label] = written(cells, self.reader.codings[label], form)
        columns |= dict(settings.items())
        in_order = dict.fromkeys([*self.reader.labels, *self.reader.codings, *columns])
        lags = lags_of(self.reader.timeline)
        drawn = pd.DataFrame(
            {
                label: columns[label].array
                for label in in_order
                if label in columns and label not in lags
            }
        )
        timeline = self.reader.arrangement.timeline
        return drawn.set_index(timeline.time) if timeline.indexed else drawn

    @property
    def _labels(self) -> tuple[Hashable, ...]:
        return structure_of(self.model, self.dynamics).nodes

    def _settings(self, do: Any, count: int) -> pd.DataFrame:
        """The cells that `do` sets in each row."""
        if not isinstance(do, Mapping | None):
            raise TypeError(f"do must map columns to values, such as {{'dose': 2}}, not {do!r}.")
        do = do or {}
        settable = [label for label in self._labels if label not in lags_of(self.reader.timeline)]
        if unknown := [label for label in do if label not in settable]:
            raise ValueError(f"do cannot set {listed(unknown)}, only {listed(settable)}.")
        columns = {}
        for label, value in do.items():
            is_many = isinstance(value, list | range | np.ndarray | pd.Series | pd.Index)
            if is_many and len(value) != count:
                raise ValueError(f"do has {len(value):,} values for {label!r}, but n is {count:,}.")
            columns[label] = pd.Series(list(value) if is_many else [value] * count)
        return pd.DataFrame(columns, range(count))

    def _set_values(
        self, settings: pd.DataFrame, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        if settings.columns.empty:
            return np.full((len(self._labels), count), np.nan)
        values, _ = self.reader.values(settings, self._labels, between=True)
        for label, cells in settings.items():
            is_lost = ~np.isfinite(values[self._labels.index(label)])
            if is_lost.any():
                states = getattr(self.reader.codings[label], "names", None)
                allowed = "a measured value" if states is None else f"one of {listed(states)}"
                raise ValueError(
                    f"do sets {label!r} to {cells[is_lost].tolist()[0]!r}; give it {allowed}."
                )
        if self.dynamics is not None:
            for label, cells, motion in zip(
                self._labels, values, self.dynamics.motions, strict=True
            ):
                if motion.logged and (cells <= 0).any():
                    raise ValueError(
                        f"do must give {label!r} a positive value, as it is fitted in logarithms."
                    )
        return self._with_whole_codes(values, rng)

    def _with_whole_codes(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A number between two states acts as either, the nearer one more often."""
        has_states = np.array(structure_of(self.model, self.dynamics).sizes) > 0
        return np.where(has_states[:, None], np.floor(values + rng.random(values.shape[1])), values)

    def _clustered_rows(
        self, dynamics: Dynamics, values: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[Hashable, Any]]:
        """The rows go to the known units in turn."""
        names = dynamics.layout.units
        units = np.resize(rng.permutation(len(names)), values.shape[1])
        grid = Grid.of(Placement(units, units, None), lead_in=0)
        given = History.of(dynamics, values, grid).model_values(dynamics, grid.slots)
        model = as_mixed(self.model)
        root_count = len(dynamics.roots)
        if constant := [root_count + node for node in dynamics.layout.constant]:
            first_rows = given[:, : len(names)]
            drawn = draw(model, first_rows, ~np.isnan(first_rows), rng)
            of_own_unit = drawn[constant][:, np.arange(len(units)) % len(names)]
            given[constant] = np.where(np.isnan(given[constant]), of_own_unit, given[constant])
        drawn = draw(model, given, ~np.isnan(given), rng)[root_count:]
        values = np.array(list(map(Motion.original, dynamics.motions, drawn)))
        return values, {self.reader.arrangement.unit: pd.Index(names, tupleize_cols=False)[units]}

    def _next_steps(
        self, dynamics: Dynamics, values: np.ndarray, past: _Past, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[Hashable, Any]]:
        """The rows go to the units of the past in turn, each one step after the unit's last."""
        arrangement = self.reader.arrangement
        frame, past_values, placement = past
        assert placement.steps is not None
        last_rows = pd.Series(placement.steps).groupby(placement.series).idxmax().to_numpy()
        rounds, turns = np.divmod(np.arange(values.shape[1]), len(last_rows))
        before = last_rows[turns]
        whole = Placement(
            series=np.append(placement.series, placement.series[before]),
            units=np.append(placement.units, placement.units[before]),
            steps=np.append(placement.steps, placement.steps[before] + rounds + 1),
        )
        grid = Grid.of(whole, dynamics.depth)
        history = History.of(dynamics, np.hstack([past_values, values]), grid)
        slots = grid.slots[len(frame) :]
        wanted = np.isin(np.arange(len(grid.rows)), slots)
        is_set = np.zeros(history.scaled.shape, bool)
        is_set[:, slots] = ~np.isnan(values)
        scaled = continued(dynamics, as_mixed(self.model), history, is_set, wanted, rng)[:, slots]

        _, examples, end_of = np.unique(
            placement.steps[before], return_index=True, return_inverse=True
        )
        length = rounds[-1] + 1
        first, *others = (
            arrangement.timeline.following(last_time, length)
            for last_time in frame[arrangement.time].iloc[before[examples]]
        )
        columns = {arrangement.time: first.append(others)[end_of * length + rounds]}
        if arrangement.unit in frame.columns:
            columns[arrangement.unit] = frame[arrangement.unit].iloc[before]
        return np.array(list(map(Motion.original, dynamics.motions, scaled))), columns

    def _read_past(self, dynamics: Dynamics, past: Any) -> _Past:
        """Without a past, each known unit has a blank row at the last fitted time."""
        reader = self.reader
        arrangement = reader.arrangement
        layout = dynamics.layout
        if past is None:
            past = pd.DataFrame({arrangement.time: [layout.last_time] * max(len(layout.units), 1)})
            if layout.units:
                past[arrangement.unit] = pd.Series(layout.units)
        frame = as_frame(past)
        if not reader.has_time(frame):
            raise ValueError(f"past lacks the column {arrangement.time!r}, which gives the time.")
        values, _ = reader.values(frame, self._labels, between=True)
        with silenced():
            frame = reader.read(frame).frame
        values = self._with_whole_codes(values, np.random.default_rng(0))
        return _Past(frame, values, reader.place(frame, layout.units))
