import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.stream_sender import load_clip


@pytest.fixture(scope="session")
def clip(samples):
    return load_clip(samples / "moving.mp4", (320, 240), 30)


@pytest.fixture
def run_live():
    """Starts `facetrail live` with these arguments."""
    processes = []

    def run(*arguments, **options):
        command = [Path(sys.executable).with_name("facetrail"), "live", *map(str, arguments)]
        processes.append(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
        )
        return processes[-1]

    yield run
    for process in processes:
        with process:
            process.kill()
