"""Is there one hidden cause behind these answers, and with how many states?"""

import numpy as np
import pandas as pd

from lowcit import latent

# A survey of three kinds of people. The kind is not recorded.
rng = np.random.default_rng(0)
chance_of_yes = pd.DataFrame(
    {
        "recycles": [0.9, 0.8, 0.2],
        "cycles": [0.8, 0.2, 0.1],
        "eats_meat": [0.2, 0.8, 0.9],
        "flies": [0.2, 0.8, 0.4],
        "donates": [0.7, 0.7, 0.1],
        "owns_car": [0.2, 0.9, 0.8],
    }
)
kinds = rng.choice(3, size=2_000, p=[0.25, 0.4, 0.35])
said_yes = chance_of_yes.iloc[kinds].reset_index(drop=True) > rng.random((2_000, 6))
answers = said_yes.map({True: "yes", False: "no"}.get)

# How many states? Rank one model for each number.
models = {k: latent.LatentModel.naive_bayes(k, answers.nunique()) for k in range(1, 6)}
ranking = latent.select(models, answers)
print(ranking[["log_likelihood", "effective_dimension", "bic", "sbic", "singular"]].round(1))

# The best of several models may still be wrong. Does one hidden cause explain the answers?
best = ranking.index[0]
print(f"\nWith {best - 1} states: {latent.check(models[best - 1], answers).verdict}")
print(f"With {best} states: {latent.check(models[best], answers)}")

# What are the states?
fitted = ranking["fit"].iloc[0]
print("\n", fitted.profile().xs("yes", level="state").round(2))
print("Shares:", fitted.class_shares().round(2).tolist())
