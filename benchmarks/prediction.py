"""`Result.fit`: its predictions beside pgmpy's, and beside models fitted to one target each."""

from timing import learn, median_seconds, timed  # isort: skip

import held_out
import numpy as np
import pandas as pd
import report
from pgmpy import config
from pgmpy.inference import VariableElimination
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lowcit.pgmpy import standard_network

_ROWS, _MISSING, _TARGET = 10_000, 0.2, "HYPOVOLEMIA"
_MAX_REAL_ROWS = 5_000


def _with_gaps(table: pd.DataFrame, share: float) -> pd.DataFrame:
    return table.mask(np.random.default_rng(0).random(table.shape) < share)


def alarm() -> str:
    """10,000 rows with a fifth of the cells missing, each checked against exact inference."""
    config.set_show_progress(False)
    truth = standard_network("alarm")
    train = truth.sample(_ROWS, 1)
    network = learn(train).fit(train)
    rows = _with_gaps(truth.sample(_ROWS, 2).drop(columns=_TARGET), _MISSING)
    ours = median_seconds(lambda: network.predict(rows, _TARGET))
    exported = network.to_pgmpy()
    query = VariableElimination(exported).query
    evidence = [row.dropna().astype(int).to_dict() for _, row in rows.iterrows()]
    exact, querying = timed(lambda: [query([_TARGET], known).values for known in evidence])
    difference = abs(network.predict_proba(rows, _TARGET).to_numpy() - exact).max()
    predicting = timed(exported.predict, rows.astype("Int64").astype(object), n_jobs=1)[1]
    return report.markdown(
        ["Method", "CPU seconds", "Times lowcit's", "Largest difference in a probability"],
        [
            ["lowcit's `predict`", ours, 1, None],
            ["pgmpy's `predict`", predicting, predicting / ours, None],
            ["pgmpy's `query`, row by row", querying, querying / ours, f"{difference:.0e}"],
        ],
    )


def measurements() -> str:
    """Held-out squared error as a share of the variance, over every measurement of each table."""
    lines = []
    for share in (0, _MISSING):
        errors = [error for name in held_out.BLIND for error in _errors(name, share)]
        lines.append([f"{share:.0%}", len(errors), *(f"{e:.3f}" for e in np.mean(errors, axis=0))])
    header = ["Cells missing", "Targets", "lowcit", "lowcit, binned", "Ridge", "Gradient boosting"]
    return report.markdown(header, lines)


def _errors(name: str, share: float) -> list[list[float]]:
    full = held_out.as_published(name)
    full = full.sample(min(len(full), _MAX_REAL_ROWS), random_state=0)
    table, cut = _with_gaps(full, share), len(full) * 4 // 5
    result = learn(table[:cut])
    network, binned = result.fit(table[:cut]), result.fit(table[:cut], binned=True)
    features, errors = pd.get_dummies(table[list(network.dag)], dtype=float).astype(float), []
    features.columns = features.columns.astype(str)
    for target in (c for c in network.dag if c not in network.states and c in features):
        train, test = (part.drop(columns=target) for part in (features[:cut], features[cut:]))
        known = table[target][:cut].dropna()
        means = known.groupby(result.discretize(known.to_frame())[target], observed=False).mean()
        guesses = [
            network.predict(table[cut:], target),
            binned.predict_proba(table[cut:], target) @ means.fillna(known.mean()).to_numpy(),
        ]
        ridge = make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(-1, 4, 11)))
        boosting = HistGradientBoostingRegressor(early_stopping=True, random_state=0)
        guesses += [m.fit(train.loc[known.index], known).predict(test) for m in (ridge, boosting)]
        truth = full[target][cut:]
        errors.append([((truth - guess) ** 2).mean() / truth.var() for guess in guesses])
    return errors


PARTS = report.by_name(alarm, measurements)

if __name__ == "__main__":
    report.main(PARTS, __doc__)
