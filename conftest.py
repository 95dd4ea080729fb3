import matplotlib
import matplotlib.pyplot as plt
import pytest
import scipy.linalg  # noqa: F401  Its threads can be limited only once it is loaded.
from hypothesis import settings
from threadpoolctl import threadpool_limits

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def one_thread_for_each_worker():
    """The workers already fill the cores."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
