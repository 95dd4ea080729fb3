"""Fitting a DAG's distributions, and inference on rows with unknown cells.

`schema` reads the rows, and `fitting` gives the table one of three kinds of network. `Network`
answers for any of them:

- `discrete`: a table for each node, which `smoothing` shrinks towards simpler ones;
- `gaussian`: a line with normal noise for each node;
- `mixed`: for each node whichever model of `families` suits it.

A family that is not a table is made of regressions, and smoothing fits one too. `terms` says how a
parent may act, `regression` chooses among those terms, and `additive` holds their sum under one of
the `losses`. Each term is weighed as one of `blocks`, and `posterior` fits them all together.

`inference` sums discrete cells out row by row. `circuit` and `likelihood` plan that once, for `em`
from many starts. `gaussian` is exact for lines, and `particles` serves any other mix of families.

For a series, a panel or clustered rows, `dynamics` gives that network further roots: the
`baselines` of each column, from its unit and the `clock`. They are regressions `within` units,
whose residuals may have a `memory`, and `offsets` hands them to the families. `motion` says whether
a column is modelled in logarithms or by its changes. `paths` simulates the blank steps of a `grid`.

`answers` puts rows into `scenarios`, and gives means, `intervals` and likelihoods. `sampling` draws
rows, `writing` turns numbers back into cells, and `exporting` leaves out what pgmpy cannot hold.
"""

from lowcit.networks.fitting import fit_network
from lowcit.networks.network import Network
from lowcit.networks.schema import Schema

__all__ = ["Network", "Schema", "fit_network"]
