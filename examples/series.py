"""What drives what in the US economy, from quarterly figures that statsmodels ships."""

import numpy as np
import pandas as pd
from statsmodels.datasets import macrodata

import lowcit

raw = macrodata.load_pandas().data  # from the Federal Reserve Bank of St. Louis; public domain
economy = pd.DataFrame(
    {
        "quarter": pd.period_range("1959Q1", periods=len(raw), freq="Q"),
        "output": np.log(raw["realgdp"]),
        "consumption": np.log(raw["realcons"]),
        "investment": np.log(raw["realinv"]),
        "unemployment": raw["unemp"],
        "inflation": raw["infl"],
        "interest": raw["tbilrate"],
    }
)

result = lowcit.learn(economy, time="quarter")
print(result)

across = result.lagged.query("source != target")
print("\nWhat acts on another column a few quarters later:")
print(across[["source", "target", "lag", "sign", "edge_probability"]].to_string(index=False))

naive = lowcit.learn(economy.drop(columns="quarter"), lags=0)
print(f"\nTaken as independent rows, the same figures give {len(naive.edges)} edges within a row,")
print(f"where the series has {len(result.edges)}.")
