"""Fitting a DAG's distributions, and inference on rows with unknown cells.

`inference` sums discrete cells out row by row, `circuit` plans that once for EM from many starts,
`gaussian` is exact for lines, and `particles` serves any other mix of families.
"""

from lowcit.networks.fitting import fit_network
from lowcit.networks.network import Network
from lowcit.networks.schema import Schema

__all__ = ["Network", "Schema", "fit_network"]
