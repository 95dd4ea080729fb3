import numpy as np
import pandas as pd

from lowcit.data.reading import read_dataset
from lowcit.families import choose_features
from lowcit.independence import regression
from lowcit.independence.compiled import CompiledTest
from lowcit.independence.protocol import P_VALUE
from lowcit.support.workers import Workers


def test_a_second_opinion_keeps_only_true_dependences_and_reads_few_rows(monkeypatch):
    rng = np.random.default_rng(0)
    a, b, *noise = rng.normal(size=(5, 40_000))
    c, d = a + b + noise[0] / 2, a + b + noise[1] / 2
    table = pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "e": c + noise[2]})
    test = CompiledTest(choose_features(read_dataset(table)), "mixed", 0.01)
    queries = np.array([[0, 1, 2, 3], [0, 1, 2, 4]])
    assert (test.run(queries, Workers(), screening=True)[:, P_VALUE] < 1e-6).all()

    regressed, regress = [], regression.StratifiedRegression

    def counting(*arguments):
        regressed.append(len((fit := regress(*arguments)).mass))
        return fit

    monkeypatch.setattr(regression, "StratifiedRegression", counting)
    as_scored = test.screen_as_scored(queries, Workers())[:, P_VALUE]
    for false, true in (as_scored, test.recheck(queries, Workers())):
        assert false > 0.01
        assert true < 1e-6
    assert max(regressed) <= 10_000
