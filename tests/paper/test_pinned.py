"""The published algorithm stays as it is. `pinned.json` holds the results of the first release."""

import json
from pathlib import Path

import pytest

import lowcit
from lowcit.pgmpy import standard_network
from tests.cases import gaussian_table, with_gaps

PINNED = json.loads(Path(__file__).with_name("pinned.json").read_text())
SAMPLED = {"sachs": 2000, "child": 1000, "alarm": 3000}


def table_and_order(name):
    if name in SAMPLED:
        network = standard_network(name)
        return network.sample(SAMPLED[name], 1), network.order
    frame = gaussian_table(300) if "gaussian" in name else standard_network("child").sample(2000, 2)
    return with_gaps(frame) if "gaps" in name else frame, list(frame)


@pytest.mark.parametrize("case", PINNED)
@pytest.mark.filterwarnings("ignore::lowcit.LowcitWarning")
def test_graphs_and_test_counts_are_unchanged(case):
    name, how = case.split(", ")
    frame, order = table_and_order(name)
    result = lowcit.learn(frame, variant="paper", order=order if how == "ordered" else None)
    assert sorted(f"{a}>{b}" for a, b in result.dag.edges) == PINNED[case]["arrows"].split()
    assert result.tests_by_order == dict(PINNED[case]["tests"])
