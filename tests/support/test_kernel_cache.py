"""Compiling beside other people's numba code, and with caches that fail."""

import ast
import importlib.util
import logging
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core import caching

import lowcit
from lowcit.support import kernel_cache
from lowcit.support.jit import lean_kernel

PACKAGE = Path(lowcit.__file__).parent


@pytest.fixture
def new_run(tmp_path, monkeypatch, caplog):
    """Makes a kernel anew, as a new process would, and gives the notices of its first calls."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def run():
        kernel_cache._notify_once.cache_clear()
        caplog.clear()

        def double(x):
            return 2 * x

        with caplog.at_level(logging.WARNING, "lowcit"):
            compiled = lean_kernel(double)
            assert (compiled(2), compiled(0.25)) == (4, 0.5)
        return caplog.messages

    return run


def refuse(*_):
    raise OSError("read-only file system")


def test_compiling_is_announced_once_and_later_runs_use_the_cache(new_run):
    (notice,) = new_run()
    assert "is cached" in notice
    assert new_run() == []


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept", [0, 100])
def test_a_cut_cache_file_is_replaced(new_run, tmp_path, pattern, kept):
    new_run()
    for file in tmp_path.rglob(pattern):
        file.write_bytes(file.read_bytes()[:kept])
    assert len(new_run()) == 1
    assert new_run() == []


def test_with_no_writable_folder_no_cache_is_promised(new_run, monkeypatch):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    (notice,) = new_run()
    assert "in every run" in notice


def test_a_full_disk_costs_only_the_cache(new_run, monkeypatch):
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", refuse)
    assert "could not write" in new_run()[-1]


def test_other_numba_code_compiles_unannounced(caplog):
    kernel_cache._notify_once.cache_clear()

    @numba.experimental.jitclass([("size", numba.int64)])
    class Box:
        def __init__(self, size):
            self.size = size

    assert numba.njit(eval("lambda x: x + 1", {}))(1) == Box(2).size
    assert caplog.messages == []


def test_the_imports_that_key_a_cache_are_those_that_python_parses():
    files = {
        ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts): file
        for file in PACKAGE.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__") for name in files}
    for name, file in files.items():
        parsed = set()
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                parsed |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                written = "." * node.level + (node.module or "")
                package = importlib.util.resolve_name(written, name.rpartition(".")[0])
                parsed |= {package, *(f"{package}.{alias.name}" for alias in node.names)}
        assert parsed & modules <= kernel_cache.imported_by(name.removesuffix(".__init__"))


def test_a_kernel_is_compiled_again_only_when_code_that_it_imports_changes(tmp_path):
    package = tmp_path / "lowcit"
    shutil.copytree(PACKAGE / "support", package / "support")
    header = "from lowcit.support.jit import lean_kernel\n"
    sources = {
        "__init__": "",
        "constants": "STEP = 1",
        "inner": header
        + "from lowcit.constants import STEP\n@lean_kernel\ndef step(): return STEP",
        "outer": header
        + "from lowcit.inner import step\n@lean_kernel\ndef run(): return 10 + step()",
        "unrelated": header,
    }

    def run(**changed):
        for name, text in changed.items():
            (package / f"{name}.py").write_text(text)
        command = [sys.executable, "-Bc", "from lowcit.outer import run; print(run())"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        return int(done.stdout), "lowcit is compiling" in done.stderr

    assert run(**sources) == (11, True)
    assert run(unrelated="") == (11, False)
    assert run(constants="STEP = 2") == (12, True)
