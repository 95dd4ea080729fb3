"""Models of one column given others."""

from lowcit.families.families import Families

__all__ = ["Families"]
