"""An exported network's own `save` writes what its name says, and what can be read again."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.models import LinearGaussianBayesianNetwork

import lowcit
from tests.cases import gaussian_table


@pytest.mark.parametrize(
    ("name", "opening"),
    [("n.bifxml", "<"), ("n.XML", "<"), ("n.xmlbif", "<"), ("n.net", "net {"), ("n", "network")],
)
def test_the_suffix_chooses_the_format(name, opening, tmp_path):
    data = gaussian_table(300)[["C", "D"]]
    network = lowcit.learn(data).to_pgmpy(data, binned=True)
    network.save(tmp_path / name)
    assert (tmp_path / name).read_text().startswith(opening)
    loaded = type(network).load(tmp_path / name)
    assert loaded.get_cpds("D").values == pytest.approx(network.get_cpds("D").values, abs=1e-4)


def test_a_failed_export_leaves_the_earlier_file(tmp_path):
    data = gaussian_table(300)
    (tmp_path / "n").write_text("earlier")
    with pytest.raises(ValueError, match="format"):
        lowcit.learn(data).to_pgmpy(data, binned=True).save(tmp_path / "n", "unknown")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("labels", [[0, 1], ["a b", "é"], [1, "1"]], ids=str)
@pytest.mark.parametrize("second", ["plain", "large", "date"])
def test_a_gaussian_network_loads_again(labels, second, tmp_path):
    first, cells = np.random.default_rng(0).normal(size=(2, 500)).cumsum(axis=0)
    dates = pd.Timestamp("2020") + pd.to_timedelta(cells, "D")
    data = pd.DataFrame(
        {0: first, 1: {"plain": cells, "large": 1e6 * cells, "date": dates}[second]}
    )
    data.columns = labels
    network = lowcit.learn(data).to_pgmpy(data)
    path = str(tmp_path / "n.json")
    network.save(path)
    loaded = type(network).load(path)
    assert set(loaded.edges()) == set(network.edges())
    assert loaded.log_likelihood(data) == pytest.approx(network.log_likelihood(data))
    assert LinearGaussianBayesianNetwork.load(path).check_model()

    LinearGaussianBayesianNetwork.load(path).save(path)
    with open(path) as file:
        theirs = type(network).load(file)
    assert np.isfinite(theirs.log_likelihood(theirs.simulate(10, seed=0)))
