"""A latent class analysis of a weighted survey with blanks, with covariates of the class."""

import numpy as np
import pandas as pd

from lowcit import latent

# A survey that interviews half its people in towns, where 80% live. The class is not recorded.
rng, size = np.random.default_rng(0), 3_000
years, in_town = rng.uniform(18, 80, size), rng.random(size) < 0.5
online = rng.random(size) < 0.85 - 0.01 * (years - 18) - 0.15 * ~in_town
survey = pd.DataFrame(
    {
        "age": pd.cut(years, [17, 35, 60, 80]),
        "place": np.where(in_town, "town", "country"),
        "weight": np.where(in_town, 1600.0, 400.0),
    }
)
items = {"banks": (0.2, 0.9), "shops": (0.3, 0.85), "streams": (0.1, 0.7), "posts": (0.15, 0.6)}
for item, chances in items.items():
    answers = np.where(rng.random(size) < np.take(chances, online), "yes", "no")
    survey[item] = pd.Series(answers).mask(rng.random(size) < 0.05)

# Covariates are parents of the class. The arrow between them leaves their own table free.
arrows = [("age", "place"), ("age", "user"), ("place", "user"), *(("user", item) for item in items)]
states = {**survey.drop(columns="weight").nunique(), "user": 2}
model = latent.LatentModel(arrows, states, hidden="user")
fitted = latent.fit(model, survey, weights="weight")
print(fitted)

# Does the class explain everything, the covariates' effect on each item included?
print("\n", fitted.bivariate_residuals().head(3).round(2))
print("\nThe model is", latent.check(model, survey, weights="weight").verdict)

# Each person's class, and that of someone new who answered one question.
survey["class"] = fitted.predict_proba(survey).idxmax(axis=1)
newcomer = pd.DataFrame([{"age": pd.Interval(60, 80), "place": "town", "banks": "yes"}])
print("\n", fitted.predict_proba(newcomer.reindex(columns=survey.columns)).round(2))

fitted.plot_profile().figure.savefig("profile.png")
