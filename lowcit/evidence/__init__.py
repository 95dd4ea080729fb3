"""What the rows say of any pair of columns."""

from lowcit.evidence.calibration import SURE
from lowcit.evidence.explanations import Explanations
from lowcit.evidence.record import Evidence

__all__ = ["SURE", "Evidence", "Explanations"]
