import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import lowcit
from lowcit.independence import outside
from lowcit.pgmpy import standard_network
from tests.cases import BASE_ARROWS, base_table, gaussian_table


def test_strong_edges_always_recur():
    found = lowcit.stability(base_table(), resamples=20)
    assert set(found.consensus.edges) == BASE_ARROWS
    assert (found.edges.frequency[:4] == 1).all()
    assert (found.edges.forward[:4] > 0.8).all()
    parts = found.edges[["forward", "backward", "undirected"]].sum(axis=1)
    assert np.allclose(parts, found.edges.frequency)
    assert found.frequency.loc["C", "A"] == 1
    assert "4 of" in repr(found)
    assert found.to_dot().count("->") == 4
    assert {text.get_text() for text in found.plot().texts} >= set("ABCDE")


def test_a_consensus_invents_no_collider():
    for seed in range(5):
        found = lowcit.stability(base_table()[["C", "D", "E"]], resamples=5, random_state=seed)
        assert found.consensus.in_degree("D") < 2
        assert not any(nx.get_edge_attributes(found.consensus, "compelled").values())


def test_a_consensus_is_acyclic_however_low_the_threshold():
    found = lowcit.stability(standard_network("sachs").sample(300), resamples=30, threshold=0.01)
    assert nx.is_directed_acyclic_graph(found.consensus)
    assert found.consensus.number_of_edges() == len(found.edges)


def test_independent_columns_give_nothing():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({levels: rng.integers(levels, size=2000) for levels in range(2, 11)})
    found = lowcit.stability(frame, resamples=50)
    assert found.frequency.to_numpy().mean() <= 0.05
    assert found.consensus.number_of_edges() == 0


def test_each_warning_comes_once():
    with pytest.warns(lowcit.LowcitWarning, match="identifier") as caught:
        found = lowcit.stability(base_table(90).assign(id=range(90)), resamples=5)
    assert len(caught) == 1
    assert found.frequency["id"].sum() == 0


def test_row_and_column_order_do_not_matter():
    frame = standard_network("sachs").sample(300)
    shuffled = frame.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=1)
    first, second = (lowcit.stability(table, resamples=8) for table in (frame, shuffled))
    pd.testing.assert_frame_equal(first.edges, second.edges)
    assert first.consensus.edges == second.consensus.edges


def test_a_cluster_gives_identical_results(monkeypatch):
    monkeypatch.setattr(outside, "_SECONDS_WORTH_SPREADING", 0)  # however quick the machine
    discrete, continuous = standard_network("sachs").sample(300), gaussian_table(100)

    def run():
        return lowcit.stability(discrete, resamples=8).edges, lowcit.learn(
            continuous, test="kci"
        ).edges

    alone = run()
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        LocalCluster(host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        spread = run()
        imported = client.run(
            lambda: "lowcit.causallearn.independence" in __import__("sys").modules
        )
    assert any(imported.values()), "the slow test never reached a worker"
    for first, second in zip(alone, spread, strict=True):
        pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resamples": 0}, "resamples"),
        ({"threshold": 1.5}, "threshold"),
        ({"alhpa": 0.1}, "alhpa"),
        ({"test": lambda x, y, given: 1.0}, "cannot be resampled"),
    ],
)
def test_misuse_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lowcit.stability(base_table(), **options)


def test_its_pictures_name_the_frequency():
    found = lowcit.stability(base_table().rename(columns={"A": "<i>"}), resamples=4, n_jobs=1)
    assert [text.get_text() for text in found.plot().get_legend().get_texts()] == ["frequency 1"]
    assert "width: frequency" in found.to_dot()
    assert "<img " in found._repr_html_()
    assert "&lt;i&gt;" in found._repr_html_()
