"""How much a treatment changes an outcome, estimated by adjustment in a learned graph.

| Step | Modules |
|---|---|
| Check the arguments, and read the rows | `request`, `reading`, `layout`, `sample` |
| Settle which rows are compared, under each open order | `study`, `comparisons` |
| Deal with gaps, and with too many columns | `missing`, `imputation`, `shrinkage` |
| Estimate | `contrasts`, or `adoption` for a treatment that stays |
| Fit the regressions | `models`, `candidates`, `regression`, `terms`, `trees`, `levels` |
| Average them, and find the variance | `standardisation`, `overlap`, `summary`, `variance` |
| Put it into words | `report`, `doubts`, `effect` |
"""

from lowcit.analysis.effects.effect import Effect
from lowcit.analysis.effects.estimation import estimate_effect

__all__ = ["Effect", "estimate_effect"]
