"""Learning a partial ancestral graph, which allows for hidden common causes."""

from lowcit.pag.learning import learn_pag
from lowcit.pag.result import PAG

__all__ = ["PAG", "learn_pag"]
