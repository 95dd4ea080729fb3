"""What a `Stability` tells its reader."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import networkx as nx
import pandas as pd

from lowcit.evidence import SURE
from lowcit.evidence.tables import pairs_of
from lowcit.graphs import Knowledge
from lowcit.reports import Link, Origin, Presentation, Remark, Section
from lowcit.reports.assumptions import is_assumed, why_assumed
from lowcit.reports.wording import counted

if TYPE_CHECKING:
    from lowcit.analysis.resampling import Stability


class StabilityPresentation(Presentation):
    """It shows the consensus. A direction is firm if a share `SURE` of an edge's halves give it."""

    probability = "frequency"
    ranking = "most frequent"
    figure_name = "Frequency"
    figure_key = "Frequency is the share of the half-samples that have the edge."
    direction_key = "The figure after a direction is the share of those that agree on it."

    def __init__(self, stable: Stability, on_page: bool) -> None:
        super().__init__(stable.circumstances, on_page)
        self.stable = stable

    @cached_property
    def edges(self) -> pd.DataFrame:
        return self._every_edge[self._every_edge.frequency > self.stable.threshold]

    def graph(self) -> nx.DiGraph:
        graph = nx.empty_graph(self.stable.consensus, nx.DiGraph)
        for edge in self.edges.itertuples():
            graph.add_edge(edge.source, edge.target)
            if self._symbol(edge) == "--":
                graph.add_edge(edge.target, edge.source)
        return graph

    def style(self) -> dict[str, Any]:
        agreement = map(self._agreement, self.edges.itertuples())
        return {
            "strength": self._figures("frequency")["frequency"],
            "strength_name": "frequency",
            "direction_probability": dict(zip(pairs_of(self.edges), agreement, strict=True)),
            "tiers": self.circumstances.knowledge.tiers,
        }

    def origin(self, edge: Any) -> Origin:
        if edge.source in self.circumstances.lags:
            return Origin.TIME
        symbol = self._symbol(edge)
        if symbol == "--":
            return Origin.OPEN
        if is_assumed(self.circumstances, edge.source, edge.target):
            return Origin.ASSUMED
        if symbol == "?>":
            return Origin.DOUBTFUL
        if {edge.source, edge.target} & set(self.circumstances.set_by_experiment):
            return Origin.EXPERIMENT
        return Origin.RECURRING

    def link(self, edge: Any) -> Link:
        evidence = f"It was found in {self._halves(edge.frequency)}."
        verdict = "Stable" if edge.frequency >= SURE else "Not always found"
        if (edge.source, edge.target) in self.circumstances.required:
            verdict = "Assumed"
            evidence = "The analyst required it, so every half has it."
        origin = self.origin(edge)
        is_counted = origin not in (Origin.TIME, Origin.ASSUMED, Origin.OPEN)
        return Link(
            source=edge.source,
            target=edge.target,
            symbol=self._symbol(edge),
            sign=edge.sign,
            strength=math.nan,
            belief=edge.frequency,
            figure=f"{edge.frequency:.2f}",
            verdict=verdict,
            evidence=evidence,
            origin=origin,
            direction=self._direction(edge),
            direction_figure=f"{self._agreement(edge):.2f}" if is_counted else "",
        )

    def title(self) -> str:
        return "Which links hold up when the rows change"

    def findings(self) -> list[str]:
        stable = self.stable
        halves = "1 random half" if stable.resamples == 1 else f"{stable.resamples:,} random halves"
        found = counted(len(self._every_edge), self.words.edge)
        recurring = f"{len(self.edges):,} of the {found} that it saw"
        verb = "recurs" if len(self.edges) == 1 else "recur"
        outcome = f"{recurring} {verb} in more than {stable.threshold:.0%} of the halves."
        return [
            f"lowcit learned a graph from each of {halves} of a table of {self._size_of_table()}.",
            outcome if len(self._every_edge) else f"It saw {found} in any of them.",
            *self._on_lags(),
            *self._on_directions(),
        ]

    def caveats(self) -> list[str]:
        if self.edges.empty:
            return []
        return [
            f"If {self.words.edge}s recur, they do not depend on a few rows. They can still be "
            "wrong, since a false assumption misleads every half alike."
        ]

    def guide(self) -> list[str]:
        return [
            f"The most frequent links come first. A direction is firm if at least {SURE:.0%} of "
            "the halves that have the link agree on it. It is doubtful if a smaller majority "
            "does, and otherwise it is open."
        ]

    def method(self) -> list[str]:
        arrangement = self.circumstances.schema.arrangement
        drawn = "Rows"
        if arrangement.time is not None or arrangement.series_found:
            drawn = (
                "Blocks of time" if arrangement.unit is None else "Whole units or blocks of time"
            )
        elif arrangement.unit is not None:
            drawn = "Whole units"
        lines = [f"{drawn} were drawn for each half, without replacement."]
        if self.circumstances.schema.time is not None:
            lines.append("Only the lags that have an effect in the whole table were tried.")
        return lines

    def appendices(self) -> list[Section]:
        rare = self._every_edge[self._every_edge.frequency <= self.stable.threshold]
        remarks = [
            Remark(edge.source, edge.target, f"It was found in {self._halves(edge.frequency)}.")
            for edge in rare.itertuples()
        ]
        introduction = "These links turned up in some halves, but in too few to be in the picture."
        return [Section("rare", "Links that seldom recur", introduction, remarks)]

    @cached_property
    def _every_edge(self) -> pd.DataFrame:
        every = self._with_lagged(self.stable.edges, self.stable.lagged)
        return every.sort_values("frequency", ascending=False, kind="stable")

    def _agreement(self, edge: Any) -> float:
        """Of the halves that have an edge, the share that direct it from source to target."""
        return 1.0 if edge.source in self.circumstances.lags else edge.forward / edge.frequency

    def _symbol(self, edge: Any) -> str:
        if edge.source in self.circumstances.lags:
            return "->"
        arrow = self.stable.consensus.get_edge_data(edge.source, edge.target)
        if arrow is None or not arrow["compelled"]:
            return "--"
        return "->" if self._agreement(edge) >= SURE else "?>"

    def _direction(self, edge: Any) -> str:
        origin = self.origin(edge)
        if origin == Origin.TIME:
            return "The earlier value comes first."
        if origin == Origin.ASSUMED:
            return why_assumed(self.words, edge.source, edge.target)
        text = (
            f"It pointed to {self.words.name(edge.target)} in {self._halves(edge.forward)}, the "
            f"other way in {self._count(edge.backward):,}, and was open in "
            f"{self._count(edge.undirected):,}."
        )
        if origin != Origin.OPEN and self.circumstances.knowledge != Knowledge():
            return f"{text} It may rest on the assumed directions nearby."
        return text

    def _halves(self, share: float) -> str:
        return f"{self._count(share):,} of the {self.stable.resamples:,} halves"

    def _count(self, share: float) -> int:
        return round(share * self.stable.resamples)
