"""`score=` and `penalty=`."""

import math
import pickle

import networkx as nx
import numpy as np
import pytest
from pgmpy.structure_score import BDeu

import lowcit
from tests.cases import (
    BASE_ARROWS,
    base_table,
    gaussian_table,
    mixed_table,
    pairs,
    wide_table,
    with_gaps,
)

BASE, LINES = base_table(), gaussian_table()


class Bic:
    def __init__(self, frame):
        self.covariance, self.rows, self.asked = frame.cov(), len(frame), []

    def score(self, node, parents):
        self.asked.append((node, frozenset(parents)))
        return self.of(node, parents)

    def of(self, node, parents):
        family = [node, *parents]
        variance = 1 / np.linalg.inv(self.covariance.loc[family, family])[0, 0]
        return -(self.rows * math.log(variance) + len(parents) * math.log(self.rows)) / 2


class BicWithGains(Bic):
    batches = 0

    def gains(self, node, parents, candidates):
        self.batches += 1
        return [self.of(node, (*parents, new)) - self.of(node, parents) for new in candidates]


@pytest.mark.parametrize(
    ("frame", "name"),
    [
        *((BASE, name) for name in ("multinomial", "mixed", "k2", "BDeu", "bic-d", None)),
        *((LINES, name) for name in ("gaussian", "bic-g", None)),
        (mixed_table(), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_named_score_learns(frame, name):
    result = lowcit.learn(frame, score=name)
    assert (result.score, set(result.cpdag.edges)) == (name and name.lower(), BASE_ARROWS)
    assert result.edges.edge_probability.isna().all() == (name is None)
    assert result.explain("A", "C") and repr(result) and result.to_dot()


def test_a_conditional_gaussian_score_takes_a_mixed_table():
    frame = mixed_table(400)[["A", "C", "D"]]
    assert pairs(lowcit.learn(frame, score="bic-cg").dag.edges) == pairs(["AC", "CD"])


def test_a_score_object_of_pgmpy_is_used(learn):
    result = learn(BASE, score=BDeu(BASE))
    assert (result.score, set(result.cpdag.edges)) == ("BDeu", BASE_ARROWS)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_local_score_is_asked_for_each_family_once(learn, n_jobs):
    score = Bic(LINES)
    result = learn(LINES, score=score, n_jobs=n_jobs)
    assert (result.score, set(result.cpdag.edges)) == ("Bic", BASE_ARROWS)
    assert len(score.asked) == len(set(score.asked)) > 10
    total = sum(score.of(node, tuple(result.dag.pred[node])) for node in LINES)
    assert result.ordering.fitness == pytest.approx(total, abs=0.01)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_gains_save_calls_and_change_nothing():
    frame, _ = wide_table(500, 8)
    plain, batched = Bic(frame), BicWithGains(frame)
    assert (
        lowcit.learn(frame, score=batched).cpdag.edges
        == lowcit.learn(frame, score=plain).cpdag.edges
    )
    assert batched.batches and len(batched.asked) < len(plain.asked)


def test_minus_infinity_rules_a_family_out():
    class OneParent(Bic):
        def score(self, node, parents):
            return -math.inf if len(parents) > 1 else self.of(node, parents)

    assert nx.is_branching(lowcit.learn(LINES, score=OneParent(LINES)).dag)


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("calls", [0, 12])
def test_an_error_in_a_score_reaches_the_caller(error, calls):
    class Failing(Bic):
        def score(self, node, parents):
            if len(self.asked) == calls:
                raise error("broken")
            return super().score(node, parents)

    with pytest.raises(error, match="broken"):
        lowcit.learn(LINES, score=Failing(LINES))


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_score_that_is_no_number_is_refused(value):
    broken = type("Broken", (), {"score": lambda self, node, parents: value})()
    with pytest.raises(ValueError, match=f"The score of '.'.* is {value}"):
        lowcit.learn(LINES, score=broken)


@pytest.mark.parametrize("own", [False, True], ids=["built-in", "own"])
def test_a_larger_penalty_gives_fewer_arrows(learn, own):
    frame, _ = wide_table(150, 8)
    score = Bic(frame) if own else "auto"
    usual, strict = (len(learn(frame, score=score, penalty=p).edges) for p in (1, 8))
    assert usual > strict > 0


def test_the_penalty_reaches_every_kind_and_a_resample(make_table):
    assert lowcit.learn(make_table(300), penalty=500).edges.empty
    assert lowcit.stability(make_table(300), penalty=500, resamples=2).edges.empty


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "best"}, "no score named 'best'.*gaussian.*bdeu"),
        ({"score": len}, "method score"),
        ({"score": BDeu}, "name or an object"),
        ({"score": "gaussian", "test": "gsq"}, "Leave one"),
        ({"score": "k2", "variant": "paper"}, "no score"),
        *(({"penalty": bad}, "penalty must") for bad in (0, -1, math.nan, math.inf, "2", True)),
    ],
    ids=str,
)
def test_misuse_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lowcit.learn(BASE, **options)


@pytest.mark.filterwarnings("ignore:.*cells are missing")
def test_a_score_that_cannot_follow_the_rows_is_refused():
    with pytest.raises(ValueError, match="cannot allow for missing"):
        lowcit.learn(with_gaps(BASE), score="k2")
    with pytest.raises(ValueError, match="cannot be resampled"):
        lowcit.stability(LINES, score=Bic(LINES))
