"""Which earlier rows of a series stand in the table as columns.

A series is offered many lags. The longest costs its first rows, and the idle ones cost power, so
the graph is learned again with just those that it used.
"""

from lowcit.data import Dataset
from lowcit.data.lags import Lag, offer_lags, with_lags
from lowcit.learning.draft import Draft
from lowcit.learning.options import Options


def with_offered_lags(dataset: Dataset, options: Options) -> Dataset:
    """Only a series whose time was named is offered any."""
    if not dataset.takes_lags:
        return dataset
    return with_lags(dataset, offer_lags(dataset, options.lags))


def lags_of_originals(draft: Draft) -> list[Lag]:
    """Without the lags of a column that is only a copy of another."""
    copies = {node for node, sources in draft.prior.derived.items() if len(sources) == 1}
    return [(column, lag) for column, lag in draft.dataset.lags.values() if column not in copies]


def lags_in_use(draft: Draft) -> list[Lag]:
    """Without the lags that act on nothing."""
    tails = {tail for tail, _ in draft.measured.arrows}
    return [lag for node, lag in sorted(draft.dataset.lags.items()) if node in tails]
