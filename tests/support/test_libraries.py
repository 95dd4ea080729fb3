"""Agreeing with joblib, pandas and packaging."""

import subprocess
import sys

import joblib
import pandas as pd
import pytest
from packaging.version import Version
from threadpoolctl import threadpool_info, threadpool_limits

import lowcit
from lowcit.support.blas import one_blas_thread
from lowcit.support.workers import Workers
from tests.cases import BASE_ARROWS, base_table, gaussian_table


@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
def test_work_is_spread_on_any_backend(backend):
    with joblib.parallel_config(backend=backend):
        assert list(Workers(2).spread(pow, [(2, 3), (3, 2), (5, 1)])) == [8, 9, 5]


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize(
    ("frame", "dtype"), [(gaussian_table(), ">f8"), (base_table() * 1000 - 7, ">i4")]
)
def test_big_endian_numbers_are_read_like_any_others(frame, dtype):
    swapped = pd.DataFrame(frame.to_numpy().astype(dtype), columns=frame.columns)
    assert set(lowcit.learn(swapped).dag.edges) == BASE_ARROWS


def test_the_version_is_well_formed():
    assert str(Version(lowcit.__version__)) == lowcit.__version__


def test_short_work_in_one_thread_imports_neither_joblib_nor_tqdm():
    code = """
import sys, types
sys.modules["lowcit"] = package = types.ModuleType("lowcit")  # to import this layer alone
package.__path__ = sys.argv[1:]
from lowcit.support.workers import Workers
Workers(1, show_progress=True).map(abs, [1, 2], "two")
Workers(None).map(abs, [1], "one")
assert not {"joblib", "tqdm"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, *lowcit.__path__], check=True)


def test_overlapping_limits_give_the_users_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2):
        usual = threads()
        first.__enter__()
        second.__enter__()
        assert 1 in threads()
        first.__exit__(None, None, None)
        second.__exit__(None, None, None)
        assert threads() == usual
