"""Linear models with hidden nodes, behind the same calls as the discrete ones.

- `model` states one, `treks` derives its constraints, and `parameters` counts its dimension.
- `measurements` reads the rows, and `gaps` sums their missing cells out.
- `estimation` fits a model through `networks.covariance`. `result` is what the user gets, with
  `errors`, `summary` and `equations` behind it.
- `checking` tests a model by the `statistics` of `moments`, which `ratings` corrects for coarse
  scales, and `advice` says what to change.
- `finding` searches for a model: `rotation` proposes groups of columns, `structure` learns the
  graph around them under `score`, and `judging` keeps the hidden nodes that are needed.
"""
