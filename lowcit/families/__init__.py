"""Models of one column given others."""

from lowcit.families.choice import choose_features
from lowcit.families.features import Features

__all__ = ["Features", "choose_features"]
