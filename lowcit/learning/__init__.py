"""`learn` and `search_order`, and their results. learning.py lists the stages."""

from lowcit.learning.learning import learn
from lowcit.learning.order_search import search_order
from lowcit.learning.orders import Ordering
from lowcit.learning.result import Result

__all__ = ["Ordering", "Result", "learn", "search_order"]
