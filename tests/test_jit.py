"""The cache of compiled kernels."""

import os
import subprocess
import sys

import pytest

CALLEE = "from facetrail.jit import kernel\n@kernel\ndef inner(x):\n    return x * {}\n"
CALLER = """from facetrail.jit import kernel
from facetrail_callee import inner
from facetrail_numbers import OFFSET
from facetrail_package import (
    more,
)
@kernel
def outer(x):
    return inner(x) + OFFSET + more.OFFSET
print(outer(1), outer(0.5))
"""
# Says for each file that goes into the cache whether another process could have taken the folder's lock just then.
WATCH = """import pathlib, sys, filelock
def watch(event, arguments):
    if event == "os.rename" and arguments[1].endswith((".nbi", ".nbc")):
        try:
            with filelock.FileLock(pathlib.Path(arguments[1]).with_name("lock"), blocking=False):
                print("free")
        except filelock.Timeout:
            print("locked")
sys.addaudithook(watch)
"""


@pytest.fixture
def run(tmp_path):
    def run(factor=2, offset=10, more=0, before="", after=""):
        (tmp_path / "facetrail_package").mkdir(exist_ok=True)
        (tmp_path / "facetrail_package" / "more.py").write_text(f"OFFSET = {more}")
        (tmp_path / "facetrail_caller.py").write_text(CALLER)
        (tmp_path / "facetrail_callee.py").write_text(CALLEE.format(factor))
        (tmp_path / "facetrail_numbers.py").write_text(f"OFFSET = {offset}")
        command = [sys.executable, "-B", "-c", f"{before}\nimport facetrail_caller\n{after}"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip(), "Compiling" in result.stderr

    return run


def test_a_kernel_is_compiled_again_only_when_something_that_it_uses_changes(run):
    assert run(2, 10) == ("12 11.0", True)
    assert run(2, 10) == ("12 11.0", False)
    assert run(4, 10) == ("14 12.0", True)
    assert run(4, 20) == ("24 22.0", True)
    assert run(4, 20, more=100) == ("124 122.0", True)


def test_the_cache_is_written_under_a_lock(run):
    *saves, _ = run(before=WATCH)[0].splitlines()
    assert saves == ["locked"] * 8  # an index and the code, for two kernels with two signatures each


def test_other_libraries_keep_numbas_settings(run, tmp_path):
    said, _ = run(after="import numba; print(numba.config.CACHE_DIR + numba.config.CACHE_LOCATOR_CLASSES)")
    assert said.splitlines()[-1] == str(tmp_path / "cache")
