"""What the rows say of any pair of columns, and the views that show it."""

from lowcit.evidence.explanations import Explanations
from lowcit.evidence.record import SURE, Evidence
from lowcit.evidence.views import View

__all__ = ["SURE", "Evidence", "Explanations", "View"]
