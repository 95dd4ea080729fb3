"""`learn` and `search_order`, as short recipes over the layers below, and their results."""

from lowcit.learning.learning import learn
from lowcit.learning.orders import Ordering, search_order
from lowcit.learning.result import Result

__all__ = ["Ordering", "Result", "learn", "search_order"]
