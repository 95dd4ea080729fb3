"""The published algorithm of de Campos and Huete (2000)."""
