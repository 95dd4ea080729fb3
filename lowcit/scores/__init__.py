"""Scores of families."""
