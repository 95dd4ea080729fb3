"""`Dynamics`: what a network of a series, a panel or clustered rows knows beyond one row.

The fitted model is an ordinary network of one row, with further roots that are given: for each
column that needs them its level, its course and its unrest, as `baselines` describes. It sees a
measurement as its `Motion` says, so perhaps as the change of its logarithm.

Here *values* are the nodes' codes and measurements, and *cells* are what the model sees of them.
After the nodes' cells comes, for each node, its scaled value at the step before.
"""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lowcit.data.design import Design
from lowcit.networks._memory_kernels import Memory
from lowcit.networks.baselines import (
    HINGE,
    INDICATOR,
    LINE,
    Baseline,
    BaselineFitter,
    Feature,
    Inputs,
    Offer,
)
from lowcit.networks.clock import Clock
from lowcit.networks.gaussian import GaussianFit, centres_and_scales, fit_line
from lowcit.networks.grid import Grid, Placement
from lowcit.networks.memory import states_before
from lowcit.networks.motion import Anchor, Motion, choose_motion
from lowcit.networks.structure import Structure

_MAX_INDICATORS = 24
"""A category acts on a baseline by so many of its commonest states, which bounds the work."""
_MAX_SIGNALS = 6
"""So many states of a category have a baseline of their own, as each adds parents to its family."""
_HINGES = (0.25, 0.5, 0.75)
"""The quantiles at which a parent's line may bend, lest its curve pass for a level or season."""


class Layout(NamedTuple):
    """How the nodes stand to each other in time, and within units."""

    lags: dict[int, tuple[int, int]]
    """For each lag's node, the node that it repeats and how many steps later."""
    constant: tuple[int, ...]
    """The nodes that never change within a unit."""
    units: list[Any]
    """The names of the fitted units."""
    clock: Clock | None
    """None if the rows have no time."""
    last_time: Any = None
    """The cell that holds the last fitted time."""


@dataclass(frozen=True)
class Dynamics:
    """It holds no row. Nodes are numbered as in `structure`, which lacks the further roots."""

    structure: Structure
    layout: Layout
    motions: list[Motion]
    baselines: list[Baseline]
    usual: dict[int, Baseline]
    """Each measurement with a past, without its parents: that past, where it is not given."""
    anchors: dict[int, Anchor]

    @property
    def roots(self) -> list[tuple[int, str]]:
        """For each further root, the place of its baseline and what it holds."""
        roots = []
        for place, baseline in enumerate(self.baselines):
            needs = {
                "level": baseline.levels is not None,
                "course": baseline.has_course,
                "unrest": baseline.usual_size > 0,
            }
            roots += [(place, part) for part, is_needed in needs.items() if is_needed]
        return roots

    @property
    def wandering(self) -> list[int]:
        """The nodes that wander, without their lags."""
        return list(self.anchors)

    @property
    def recalled(self) -> list[int]:
        """The nodes whose value at the step before is needed: for their change, or for a course."""
        nodes = set(self.anchors)
        for baseline in self.baselines:
            nodes.update((baseline.inputs.nodes[baseline.is_earlier] - len(self.motions)).tolist())
        return sorted(nodes)

    @property
    def is_steady(self) -> bool:
        """Whether a row takes nothing from the rows before, but for its lags."""
        return not self.recalled and not any(baseline.remembers for baseline in self.baselines)

    @property
    def depth(self) -> int:
        """How many steps back a row looks."""
        return max([1, *(lag for _, lag in self.layout.lags.values())])

    def extended(self) -> Structure:
        """The model's structure: the further roots, and then the nodes."""
        roots = self.roots
        parents = [[len(roots) + node for node in family] for family in self.structure.parents]
        labels: list[Hashable] = []
        for root, (place, part) in enumerate(roots):
            parents[self.baselines[place].node].append(root)
            labels.append(f"the {part} of baseline {place}")
        return Structure(
            sizes=[*[0] * len(roots), *self.structure.sizes],
            parents=[*[()] * len(roots), *parents],
            nodes=[*labels, *self.structure.nodes],
        )

    def cells(self, values: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """From [node, row]: the cells and the scaled values, as [node, slot]."""
        scaled = grid.spread(np.array(list(map(Motion.scaled, self.motions, values))))
        if grid.steps is not None:
            for node in self.layout.constant:
                scaled[node] = grid.carried(scaled[node])
        count = len(scaled)
        cells = np.vstack([scaled, np.full(scaled.shape, np.nan)])
        for node, motion in enumerate(self.motions):
            if grid.steps is not None and node not in self.layout.lags:
                cells[count + node] = grid.earlier(scaled[node], 1)
            if motion.wanders and node not in self.layout.lags:
                cells[node] -= cells[count + node]
        for node, (source, lag) in self.layout.lags.items():
            # A lag that the rows hold by name stays, unless a change is wanted.
            is_open = np.isnan(cells[node]) | self.motions[node].wanders
            cells[node, is_open] = grid.earlier(cells[source], lag)[is_open]
            cells[count + node] = grid.earlier(cells[node], 1)
        return cells, scaled

    def timed(self, baseline: Baseline, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """As `Clock.course`, for each slot. It is NaN where the time matters and is not given."""
        clock = self.layout.clock
        nothing = np.zeros(len(grid.rows))
        if clock is None or not baseline.time_slopes.any():
            return nothing, nothing
        if grid.steps is None:
            return nothing + np.nan, nothing
        return clock.course(baseline.time_slopes, grid.steps)

    def with_roots(
        self, cells: np.ndarray, levels: np.ndarray, timed: np.ndarray, states: list[np.ndarray]
    ) -> np.ndarray:
        """The model's values. `levels` and `timed` are [baseline, row]. `states` are by memory."""
        given = []
        for place, part in self.roots:
            baseline = self.baselines[place]
            if part == "level":
                given.append(levels[place])
            elif part == "course":
                given.append(baseline.course(cells, timed[place], states[place]))
            else:
                given.append(baseline.unrest(states[place]))
        return np.vstack([*given, cells[: len(self.motions)]])


class History(NamedTuple):
    """All that the given cells settle about each slot. Arrays are [node or baseline, slot]."""

    grid: Grid
    cells: np.ndarray
    scaled: np.ndarray
    timed: np.ndarray
    doubts: np.ndarray
    """The standard deviation of `timed`."""
    levels: np.ndarray
    level_doubts: np.ndarray
    """These two are as `Baseline.levels_so_far` gives them."""
    residuals: np.ndarray
    """Of each baseline that remembers them; 0 for the others."""
    states: list[np.ndarray]
    """Of each baseline's memory, as `states_before` gives them."""

    @classmethod
    def of(cls, dynamics: Dynamics, values: np.ndarray, grid: Grid) -> "History":
        cells, scaled = dynamics.cells(values, grid)
        shape = (len(dynamics.baselines), len(grid.rows))
        timed, doubts, levels, level_doubts, residuals = np.zeros((5, *shape))
        states = []
        for place, baseline in enumerate(dynamics.baselines):
            timed[place], doubts[place] = dynamics.timed(baseline, grid)
            levels[place], level_doubts[place] = baseline.levels_so_far(cells, timed[place], grid)
            if baseline.remembers:
                residuals[place] = baseline.residuals(cells, timed[place], levels[place])
            states.append(
                states_before(baseline.memory, residuals[place], grid.ages, baseline.usual_size)
            )
        return cls(grid, cells, scaled, timed, doubts, levels, level_doubts, residuals, states)

    def model_values(self, dynamics: Dynamics, slots: np.ndarray) -> np.ndarray:
        """[the model's node, slot], NaN where unknown."""
        return dynamics.with_roots(
            self.cells[:, slots],
            self.levels[:, slots],
            self.timed[:, slots],
            [states[slots] for states in self.states],
        )


class DynamicsFitter:
    """Holds the rows of a table whose values are [node, row].

    The `drifting` nodes are those of a series that was found, and so has no lags in its graph.
    """

    def __init__(
        self,
        structure: Structure,
        layout: Layout,
        values: np.ndarray,
        placement: Placement,
        cases: Design,
        drifting: Collection[int],
    ) -> None:
        self._drifting = drifting
        self._structure = structure
        self._layout = layout
        self._values = values
        self._grid = Grid.of(placement, lead_in=0)
        self._mass = self._grid.spread(np.array(cases.mass, float), blank=0)
        self._is_set = self._grid.spread(cases.mask(structure.nodes).T, blank=False)
        self._plain = Dynamics(structure, layout, [Motion()] * len(values), [], {}, {})
        fixed = {*layout.lags, *layout.constant}
        self._varying = [node for node in range(len(values)) if node not in fixed]

    def fit(self, ordered: list[bool], steady: bool) -> tuple[Dynamics, np.ndarray]:
        """The dynamics, and the values that its model is to be fitted to.

        If they are to be `steady`, no column wanders, and none remembers its residuals.
        """
        grid = self._grid
        dynamics = replace(self._plain, motions=self._motions(may_wander=not steady))
        cells, scaled = dynamics.cells(self._values, grid)
        fitter = self._baseline_fitter(cells)
        fits = []
        for node in self._varying:
            mass = np.where(self._is_set[node], 0, self._mass)
            offer = self._offer(node, cells, ordered, dynamics.motions, steady)
            for signal in self._features(node, cells, ordered, _MAX_SIGNALS):
                fit = fitter.fit(Inputs.of([signal]), offer, mass)
                if not (steady or self._structure.sizes[node]):
                    fit = fit._replace(baseline=fitter.with_unrest(fit.baseline, mass))
                fits.append(fit)

        lagged = {source for source, _ in self._layout.lags.values()}
        lagged.update(self._drifting)
        usual = {}
        for node in sorted(lagged):
            if not self._structure.sizes[node]:
                offer = self._offer_of([], [], dynamics.motions[node], steady=True)
                usual[node] = fitter.fit(Inputs.of([(node, LINE, 0)]), offer, self._mass).baseline
        clock = self._layout.clock
        anchors = {
            node: Anchor.of(scaled[node], grid, clock.last, len(self._layout.units))
            for node in self._varying
            if clock is not None and dynamics.motions[node].wanders
        }
        baselines = [fit.baseline for fit in fits]
        dynamics = replace(dynamics, baselines=baselines, usual=usual, anchors=anchors)
        model_values = History.of(dynamics, self._values, grid).model_values(dynamics, grid.slots)
        for root, (place, part) in enumerate(dynamics.roots):
            if part == "level":
                model_values[root] = fits[place].fitted_levels[grid.slots]
        return dynamics, model_values

    def lines(self) -> GaussianFit:
        """For measurements alone: the slopes within units, and apart from the trend and seasons.

        What the levels and the time explain is left to each node's noise.
        """
        structure = self._structure
        centre, scale = centres_and_scales(self._values.T, self._mass[self._grid.slots])
        cells = self._grid.spread(((self._values.T - centre) / scale).T)
        fitter = self._baseline_fitter(cells)
        clock = self._layout.clock
        trend = range(0 if clock is None else len(fitter.terms) if clock.periods else 2)
        lines = []
        noise = np.ones(len(cells))
        for node, family in enumerate(structure.parents):
            parents = list(family)
            mass = np.where(self._is_set[node], 0, self._mass)
            offer = self._offer_of(
                [(parent, LINE, 0) for parent in parents], [], Motion(), steady=True
            )
            # As in `learn`, the slopes are apart from a parabola or from the periods' levels.
            offer = offer._replace(
                required=offer.required + [len(parents) + term for term in trend]
            )
            slopes = np.zeros(len(cells))
            if parents:
                fitted = fitter.fit(Inputs.of([(node, LINE, 0)]), offer, mass)
                slopes[fitted.baseline.inputs.nodes] = fitted.baseline.slopes
            residuals = cells[node] - slopes[parents] @ cells[parents]
            mass = np.where(np.isnan(residuals), 0, mass)
            intercept = np.zeros(1)
            if mass.any():
                intercept, noise[node] = fit_line(np.nan_to_num(residuals)[:, None], mass)
            lines.append(np.append(slopes[parents], intercept))
        return GaussianFit(structure, centre, scale, lines, noise)

    def deviations(self) -> np.ndarray:
        """The values less each unit's level and a parabola in time. Constants stay as they are."""
        grid = self._grid
        trends = self._baseline_fitter(grid.spread(self._values)).terms[:2, grid.slots]
        design = Design(
            self._mass[grid.slots], None, {}, units=grid.units[grid.slots] + 1, trends=trends
        )
        deviations = design.deviations(self._values)
        deviations[list(self._layout.constant)] = self._values[list(self._layout.constant)]
        return deviations

    def _baseline_fitter(self, cells: np.ndarray) -> BaselineFitter:
        clock = self._layout.clock
        steps = self._grid.steps
        terms = (
            np.empty((0, cells.shape[1])) if clock is None or steps is None else clock.terms(steps)
        )
        return BaselineFitter(cells, self._grid, clock, terms, max(len(self._layout.units), 1))

    def _motions(self, may_wander: bool) -> list[Motion]:
        motions = [Motion()] * len(self._values)
        for node in self._varying:
            if not self._structure.sizes[node] and not np.isnan(self._values[node]).all():
                values = self._grid.spread(self._values[node])
                clock = self._layout.clock
                motions[node] = choose_motion(values, self._grid, self._mass, clock, may_wander)
        for node, (source, _) in self._layout.lags.items():
            motions[node] = motions[source]
        return motions

    def _features(
        self, node: int, cells: np.ndarray, ordered: list[bool], most: int
    ) -> list[Feature]:
        """A line if the node has an order, and else whether it is in each of its common states."""
        present = cells[node][~np.isnan(cells[node])]
        if not len(present) or not np.ptp(present):
            return []
        if ordered[node] or self._structure.sizes[node] == 2:
            return [(node, LINE, 0)]
        counts = np.bincount(present.astype(int))
        by_frequency = (-counts).argsort(kind="stable")[: np.count_nonzero(counts)]
        return [(node, INDICATOR, state) for state in by_frequency[1 : most + 1].tolist()]

    def _offer(
        self, node: int, cells: np.ndarray, ordered: list[bool], motions: list[Motion], steady: bool
    ) -> Offer:
        """A node's parents. A present one may bend, and a lag may prove idle beside the memory."""
        parents = self._structure.parents[node]
        required = []
        optional = []
        for parent in parents:
            features = self._features(parent, cells, ordered, _MAX_INDICATORS)
            if parent in self._layout.lags and not steady and len(features) == 1:
                optional += features
            else:
                required += features
            may_bend = ordered[parent] and self._structure.sizes[parent] != 2
            if features and may_bend and parent in self._varying:
                knots = np.unique(np.nanquantile(cells[parent], _HINGES))
                optional += [(parent, HINGE, knot) for knot in knots]
        if motions[node].wanders:
            # A parent that keeps to a level may act on the column itself, and so by its own change.
            for parent in parents:
                if not (motions[parent].wanders or parent in self._layout.constant):
                    features = self._features(parent, cells, ordered, _MAX_INDICATORS)
                    optional += [(len(motions) + parent, form, knot) for _, form, knot in features]
        else:
            # A column that keeps to a level may follow that of a wandering parent.
            sources = {self._layout.lags.get(parent, (parent, 0))[0] for parent in parents}
            wandering = [source for source in sorted(sources) if motions[source].wanders]
            optional += [(len(motions) + source, LINE, 0) for source in wandering]
            if node in self._drifting and not (steady or self._structure.sizes[node]):
                optional.append((len(motions) + node, LINE, 0))
        return self._offer_of(required, optional, motions[node], steady)

    def _offer_of(
        self, required: list[Feature], optional: list[Feature], motion: Motion, steady: bool
    ) -> Offer:
        """These inputs, and the terms of the clock that suit a column."""
        inputs = Inputs.of(required + optional)
        width = len(inputs.nodes)
        is_constant = np.isin(inputs.nodes, self._layout.constant)
        groups = [[feature] for feature in range(len(required), width)]
        clock = self._layout.clock
        if clock is not None:
            # A trend in the changes would be a curve in the values. A memory follows a curve, and
            # is far safer than a parabola to carry into the future.
            trends = [[0], [0, 1]] if steady else [] if motion.wanders else [[0]]
            groups += [[width + term for term in group] for group in trends + clock.seasons]
        return Offer(
            inputs=inputs,
            is_earlier=inputs.nodes >= len(self._values),
            is_constant=is_constant,
            required=np.flatnonzero(~is_constant[: len(required)]).tolist(),
            optional=groups,
            memory=None if steady else Memory(of_changes=motion.wanders),
        )
