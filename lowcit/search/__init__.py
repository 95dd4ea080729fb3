"""The default search."""
