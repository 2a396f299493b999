"""Where compiled kernels are kept. `convert` needs only one, so it stands in for the slower commands."""

import os
import shutil
from pathlib import Path

import facetrail

TABLE = Path(__file__).parent.parent / "fixtures" / "v1" / "tracks" / "wing.csv"


def said_by(process):
    said = process.communicate(timeout=300)[1]
    assert process.returncode == 0, said
    return said


def test_processes_may_compile_at_once_and_only_the_first_run_says_that_it_does(start, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    together = [start("convert", TABLE, f"{name}.csv", env=environment) for name in "ab"]
    assert "Compiling" in "".join(map(said_by, together))
    assert "Compiling" not in said_by(start("convert", TABLE, "c.csv", env=environment))
    assert {(tmp_path / f"{name}.csv").read_bytes() for name in "abc"} == {TABLE.read_bytes()}


def test_a_read_only_installation_works_even_without_a_home(start, tmp_path):
    package = tmp_path / "site" / "facetrail"
    shutil.copytree(Path(facetrail.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # Files stand where the caches' folders would go, since permissions do not stop root.
    home = tmp_path / "home"
    for blocked in [home, *(module.with_name("__pycache__") for module in package.rglob("__init__.py"))]:
        blocked.touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    environment = os.environ | places | {"PYTHONPATH": str(package.parent)}
    assert "Compiling" in said_by(start("convert", TABLE, "a.csv", env=environment))
    assert (tmp_path / "a.csv").read_bytes() == TABLE.read_bytes()
    assert not list(tmp_path.rglob("*.nbc"))
