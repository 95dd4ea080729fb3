"""What every rule for reading cells has in common."""

from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class CellRule:
    """A decision about one column, which holds for its new rows too.

    Each subclass rewrites cells in its own way. This class changes nothing, and is only a remark.
    """

    shown: str
    """The cells that a warning quotes."""
    keeps_categories: ClassVar[bool] = True
    """Whether a categorical column is still one after the rule."""

    def rewrite(self, values: list[Any]) -> list[Any]:
        """What each value means, with None for a gap. One that the rule does not know stays."""
        return values
