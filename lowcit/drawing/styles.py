"""The colours and line styles of the pictures. The hues are Okabe and Ito's colour-blind set."""

from typing import Any, NamedTuple


class Style(NamedTuple):
    """The look of a line, in matplotlib's keywords. Widths are in points."""

    color: str
    linewidth: float
    linestyle: Any = "-"

    def faded(self) -> "Style":
        """Mixed with white, not made transparent, so that crossings stay even."""
        strength = 0.38
        channels = bytes.fromhex(self.color.removeprefix("#"))
        mixed = bytes(round(255 - strength * (255 - channel)) for channel in channels)
        return self._replace(color=f"#{mixed.hex().upper()}")


INK = "#1F2933"
"""The colour of text."""
OUTLINE_WIDTH = 0.9
"""The width, in points, of the outline of a box, a circle or a hollow arrowhead."""
BOLD_WIDTH = 1.8
"""The width, in points, of a line whose colour or pattern must be easy to see."""

PLAIN = Style("#44515E", 1.1)
"""An edge of which nothing more is known."""
POSITIVE = "#35709B"
"""The blue of a positive edge. It is muted, since most edges may have a sign."""
NEGATIVE = "#C7743C"
"""The orange of a negative edge, muted likewise."""
DASHED = (0, (4, 2.5))
"""The pattern of an unlikely edge: an offset, then a dash and a gap, in line widths."""
DOTTED = (0, (1.5, 2))
"""The pattern of an edge whose strength was not measured."""

SAME = Style("#8A949E", 1.0)
"""An edge on which two graphs agree. It is grey, so that the differences stand out."""
EXTRA = Style("#D55E00", BOLD_WIDTH, (0, (4, 1.8)))
"""An edge that the reference lacks. Each difference has a pattern too, for print in grey."""
MISSING = Style("#0072B2", BOLD_WIDTH, (0, (1, 1.4)))
"""An edge that only the reference has."""
REDIRECTED = Style("#009E73", BOLD_WIDTH, (0, (5, 1.3, 1, 1.3)))
"""An edge that both graphs have, with different marks."""

CURVE = Style("#0072B2", BOLD_WIDTH)
"""The line of a convergence plot."""
TIER_FILL = "#F3F4F6"
"""The colour of a tier's band, pale enough for faded edges to show on it."""
TIER_INK = "#6B7580"
"""The colour of a tier's label."""

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The keywords that keep a user's text from being read as markup, whatever rcParams say."""
