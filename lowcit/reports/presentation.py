"""`Presentation`: what one graph has to tell, before it is laid out as text or as a page."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Mapping
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import networkx as nx
import pandas as pd

from lowcit.evidence.tables import pairs_of
from lowcit.reports import assumptions
from lowcit.reports.assumptions import Assumption
from lowcit.reports.circumstances import Circumstances
from lowcit.reports.wording import Wording, counted, joined

SYMBOLS = {
    "->": "a -> b was assumed or inferred, as the column Direction says",
    "?>": "a ?> b is a doubtful direction",
    "--": "a -- b may run either way",
    "-->": "a --> b says that a is a cause of b",
    "<->": "a <-> b says that the two share a hidden cause, and neither causes the other",
    "o->": "a o-> b says that a causes b, or the two share a hidden cause, or both",
    "o-o": "a o-o b says that either may cause the other, or the two may share a hidden cause",
}
"""How an edge is printed, and what that means."""


class Origin(Enum):
    """Where a direction comes from: a label, and what is said of one direction and of several."""

    ASSUMED = "assumed", "was assumed", "were assumed"
    IMPLIED = "implied", "follows from other directions", "follow from other directions"
    TIME = "from time", "follows from time", "follow from time"
    EXPERIMENT = "from an experiment", "comes from an experiment", "come from experiments"
    ROWS = "from the rows", "comes from the rows", "come from the rows"
    RECURRING = "firm", "is firm", "are firm"
    DOUBTFUL = "doubtful", "is doubtful", "are doubtful"
    CONVENTION = "a convention", "is a convention", "are conventions"
    OPEN = "open", "is open", "are open"

    def __init__(self, label: str, of_one: str, of_several: str) -> None:
        self.label = label
        self.of_one = of_one
        self.of_several = of_several


class Link(NamedTuple):
    """An edge with all that is said of it. Its source may be the label of a lag."""

    source: Hashable
    target: Hashable
    symbol: str
    """One of `SYMBOLS`."""
    sign: float
    strength: float
    """In nats, or NaN."""
    belief: float
    """From 0 to 1, or NaN: how firmly the rows hold the edge. It sets the look of the line."""
    figure: str
    """The belief as it is printed."""
    verdict: str
    """The belief in a few words."""
    evidence: str
    """Sentences on why the edge is there."""
    origin: Origin
    direction: str
    """Sentences on where its direction comes from."""
    direction_figure: str = ""
    """As it is printed: how firmly the rows hold the direction, if it was theirs to settle."""
    meaning: str = ""
    """A sentence on what the marks of a PAG's edge claim."""


class Remark(NamedTuple):
    """What there is to say of a pair of columns, apart from any link between them."""

    source: Hashable
    target: Hashable
    text: str


class Section(NamedTuple):
    """A part of a page that lists pairs. It is left out if there are none."""

    key: str
    title: str
    introduction: str
    remarks: list[Remark]


class Presentation(ABC):
    """Each kind of result says here what it found. `printing` and `pages` say how it looks."""

    probability = "edge_probability"
    """The column of `edges` that `min_probability` is compared with."""
    ranking = "strongest"
    """What the first rows of `edges` are."""
    figure_name = "Chance"
    """The heading of each link's `figure`."""
    figure_key = "Chance is the probability that the edge is real."
    """A sentence that explains it."""
    direction_key = "The figure after a direction is the probability that it is right."
    """One that explains each link's `direction_figure`."""

    def __init__(self, circumstances: Circumstances, on_page: bool) -> None:
        self.circumstances = circumstances
        self.words = Wording(circumstances, on_page)

    @property
    @abstractmethod
    def edges(self) -> pd.DataFrame:
        """A row for each edge of `graph`, the most notable first. A source may be a lag."""

    @abstractmethod
    def graph(self) -> nx.DiGraph:
        """What is drawn. An undirected edge is both arcs."""

    @abstractmethod
    def style(self) -> dict[str, Any]:
        """The options of `drawing.plot_graph`."""

    @abstractmethod
    def origin(self, edge: Any) -> Origin:
        """Of a row of `edges`. Every edge is asked, so this must be quick."""

    @abstractmethod
    def link(self, edge: Any) -> Link:
        """A row of `edges` in words."""

    @abstractmethod
    def title(self) -> str:
        """Of the page."""

    @abstractmethod
    def findings(self) -> list[str]:
        """The sentences with which a report opens."""

    @abstractmethod
    def caveats(self) -> list[str]:
        """Sentences on how far the graph can be trusted."""

    @abstractmethod
    def guide(self) -> list[str]:
        """Paragraphs on how to read the page's table of links."""

    @abstractmethod
    def method(self) -> list[str]:
        """Sentences on how the graph was computed."""

    def terms(self) -> str:
        """A paragraph that explains the words of `findings` to a newcomer."""
        return (
            "A link joins two columns that are related directly, and not only through other "
            "columns. Its direction runs from the likely cause to the effect. A direction is "
            "doubtful if the rows only lean towards it, and open if they fit both ways."
        )

    def objections(self) -> list[Section]:
        """The sections that stand before the links."""
        return []

    @property
    def opens_with_objections(self) -> bool:
        """Whether they are the main news, so that a page does not lead with its strongest links."""
        return False

    def appendices(self) -> list[Section]:
        """The sections that stand after them."""
        return []

    def assumptions(self) -> list[Assumption]:
        return [
            *self._known(),
            Assumption("Hidden causes", self._on_hidden_causes()),
            Assumption("No loops", "No chain of arrows may lead back to where it began."),
            *assumptions.of_rows(self.words),
        ]

    def links(self, most: int) -> list[Link]:
        return [self.link(edge) for edge in self.edges.head(most).itertuples()]

    @cached_property
    def origins(self) -> Counter[Origin]:
        """How many directions have each origin."""
        return Counter(map(self.origin, self.edges.itertuples()))

    def graph_without(self, pairs: list[tuple[Hashable, Hashable]]) -> nx.DiGraph:
        return nx.restricted_view(self.graph(), [], pairs + [(b, a) for a, b in pairs])

    def style_of(self, part: nx.DiGraph) -> dict[str, Any]:
        """The style of a part of the graph."""
        style = self.style()
        tiers = [[node for node in tier if node in part] for tier in style.get("tiers", ())]
        return style | {"tiers": tiers}

    def _known(self) -> list[Assumption]:
        return assumptions.of_knowledge(self.words)

    def _on_hidden_causes(self) -> str:
        return assumptions.NO_HIDDEN_CAUSES

    def _with_lagged(self, edges: pd.DataFrame, lagged: pd.DataFrame) -> pd.DataFrame:
        """One table of both, in which the source of a lagged edge is the label of its lag."""
        if lagged.empty:
            return edges
        label_of = {lag: label for label, lag in self.circumstances.lags.items()}
        sources = [label_of[lag] for lag in zip(lagged.source, lagged.lag, strict=True)]
        unrolled = lagged.drop(columns="lag").assign(source=pd.Series(sources, dtype=object))
        return pd.concat([edges, unrolled], ignore_index=True) if len(edges) else unrolled

    def _figures(self, *names: str) -> dict[str, Any]:
        """These columns of the edges, each by (source, target)."""
        pairs = pairs_of(self.edges)
        return {name: dict(zip(pairs, self.edges[name], strict=True)) for name in names}

    def _size_of_table(self) -> str:
        """Such as "10 columns and 944 rows"."""
        circumstances = self.circumstances
        noun = "row" if circumstances.schema.counts is None else "case"
        columns = counted(len(circumstances.kinds), "column")
        return f"{columns} and {counted(circumstances.rows, noun)}"

    def _on_lags(self) -> list[str]:
        """For a series, a sentence on how many of the edges reach across time."""
        if self.circumstances.schema.time is None or self.edges.empty:
            return []
        lags = self.circumstances.lags
        lagged = [(lags[tail][0], head) for tail, head in pairs_of(self.edges) if tail in lags]
        own_past = sum(column == head for column, head in lagged)
        within = len(self.edges) - len(lagged)
        clauses = {
            ("joins", "join", "columns at the same time"): within,
            ("runs", "run", "from one column to another at a later time"): len(lagged) - own_past,
            ("runs", "run", "from a column's own past"): own_past,
        }
        said = [
            f"{count:,} {of_one if count == 1 else of_several} {rest}"
            for (of_one, of_several, rest), count in clauses.items()
            if count
        ]
        sentences = [f"Of these, {joined(said)}."]
        if lagged and not self.words.on_page:
            sentences.append("The edges across time are in .lagged, and the others in .edges.")
        return sentences

    def _on_directions(self) -> list[str]:
        """A sentence on where the directions come from."""
        counts = {(origin.of_one, origin.of_several): self.origins[origin] for origin in Origin}
        return tally("direction", counts)


def tally(noun: str, counts: Mapping[tuple[str, str], int]) -> list[str]:
    """A sentence on some things, if there are any. Each key is said of one, and of several."""
    total = sum(counts.values())
    present = {predicates: count for predicates, count in counts.items() if count}
    if not present:
        return []
    if len(present) == 1:
        ((of_one, of_several),) = present
        if total == 1:
            return [f"The {noun} {of_one}."]
        return [f"{'Both' if total == 2 else f'All {total:,}'} {noun}s {of_several}."]
    clauses = (
        f"{count:,} {of_one if count == 1 else of_several}"
        for (of_one, of_several), count in present.items()
    )
    return [f"Of the {total:,} {noun}s, {joined(clauses, math.inf)}."]
