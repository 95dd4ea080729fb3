"""The colours and line styles of the pictures. The hues are Okabe and Ito's colour-blind set."""

from typing import Any, NamedTuple


class Style(NamedTuple):
    color: str
    linewidth: float
    linestyle: Any = "-"

    def faded(self) -> "Style":
        """Mixed with white, not made transparent, so that crossings stay even."""
        channels = (round(255 - 0.38 * (255 - value)) for value in bytes.fromhex(self.color[1:]))
        return self._replace(color=f"#{bytes(channels).hex().upper()}")


INK = "#1F2933"
PLAIN = Style("#44515E", 1.1)
POSITIVE, NEGATIVE = "#35709B", "#C7743C"  # muted, since most edges may have one
DASHED, DOTTED = (0, (4, 2.5)), (0, (1.5, 2))
SAME = Style("#8A949E", 1.0)
EXTRA = Style("#D55E00", 1.8, (0, (4, 1.8)))
MISSING = Style("#0072B2", 1.8, (0, (1, 1.4)))
REDIRECTED = Style("#009E73", 1.8, (0, (5, 1.3, 1, 1.3)))
CURVE = Style("#0072B2", 1.8)
TIER_FILL, TIER_INK = "#F3F4F6", "#6B7580"

# Users' text is never markup, whatever their rcParams say.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
