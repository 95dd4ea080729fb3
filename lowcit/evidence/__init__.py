"""What the rows say of any pair of columns, and the views that show it."""

from lowcit.evidence.calibration import SURE
from lowcit.evidence.explanations import Explanations
from lowcit.evidence.record import Evidence
from lowcit.evidence.views import View

__all__ = ["SURE", "Evidence", "Explanations", "View"]
