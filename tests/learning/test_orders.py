import pytest

import lowcit
from lowcit.pgmpy import standard_network
from tests import papers
from tests.cases import Oracle, base_table, blank


@pytest.mark.parametrize(("fitness", "variant"), [("auto", "robust"), ("paper", "paper")])
def test_it_is_seeded_and_is_the_ordering_that_learn_finds(fitness, variant):
    frame = standard_network("sachs").sample(2000)
    found = lowcit.search_order(frame, fitness=fitness, random_state=3)
    assert found == lowcit.learn(frame, variant=variant, random_state=3).ordering
    assert found.order != lowcit.search_order(frame, fitness=fitness, random_state=4).order
    assert found.fitness == found.history[-1]
    assert found.plot().lines[0].get_ydata()[-1] == found.fitness


def test_the_likelihood_climbs_and_stops_by_itself():
    found = lowcit.search_order(standard_network("alarm").sample(2000))
    assert found.history == sorted(found.history)
    assert found.history[0] < found.history[-2] == found.history[-1]
    assert len(found.history) < 30


@pytest.mark.parametrize(
    "options",
    [{"fitness": "bic"}, {"population": 0}, {"mutation": 2}, {"crossover": "all"}],
    ids=str,
)
def test_misuse_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        lowcit.search_order(base_table(), **options)


def test_a_likelihood_cannot_be_asked_of_an_oracle():
    with pytest.raises(ValueError, match="no likelihood"):
        lowcit.search_order(blank(papers.FAN), test=Oracle(papers.FAN), fitness="likelihood")
