import os
import shutil
import signal
import subprocess
import sys
import time
from collections import namedtuple
from contextlib import suppress

import pytest

from facetrail.cli.app import main

Result = namedtuple("Result", "code lines")


@pytest.fixture
def facetrail(tmp_path, monkeypatch, capfd):
    """Run the command in this process, in an empty folder. Gives the exit code and the lines on standard error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capfd.readouterr()
        handler = signal.getsignal(signal.SIGTERM)
        with pytest.raises(SystemExit) as end:
            main(list(map(str, arguments)))
        signal.signal(signal.SIGTERM, handler)
        return Result(end.value.code, capfd.readouterr().err.splitlines())

    return run


@pytest.fixture
def start(tmp_path):
    """Start the command in a process group of its own, as a shell does."""
    started = []

    def run(*arguments, **options):
        command = [sys.executable, "-m", "facetrail", *map(str, arguments)]
        started.append(
            subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, process_group=0, **options)
        )
        return started[-1]

    yield run
    for process in started:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


@pytest.fixture
def put(tmp_path, samples):
    """Copy a sample to a path in the test's folder."""

    def copy(name, sample="moving.mp4"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(samples / sample, path)
        return path

    return copy


@pytest.fixture
def files(tmp_path):
    """Every file in a folder, hidden ones too, with its content."""

    def read(folder):
        paths = sorted(path for path in (tmp_path / folder).rglob("*") if path.is_file())
        return {path.relative_to(tmp_path / folder).as_posix(): path.read_bytes() for path in paths}

    return read


@pytest.fixture
def wait_for():
    def wait(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.005)
        return result

    return wait
