"""Models of one column given others."""

from lowcit.families.features import Features, choose_features

__all__ = ["Features", "choose_features"]
