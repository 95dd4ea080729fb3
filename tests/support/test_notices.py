import pytest

import lowcit
from lowcit.support import progress
from tests.cases import base_table


@pytest.mark.parametrize("fitness", ["likelihood", "paper"])
def test_long_work_shows_a_bar_unless_told_not_to(fitness, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    lowcit.search_order(base_table(), fitness=fitness, show_progress=False)
    assert "Ordering" not in capsys.readouterr().err
    lowcit.search_order(base_table(), fitness=fitness)
    assert "Ordering" in capsys.readouterr().err
