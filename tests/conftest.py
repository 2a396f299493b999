import os
import signal
from pathlib import Path

import pytest

import facetrail

ROOT = Path(__file__).parent.parent

# A shell's background job ignores Ctrl-C, and so would the commands that the tests start, unless we handle it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_data():
    """The research data, which cannot be distributed. Without it a test is skipped, except in CI."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{folder} is missing")
    return folder


@pytest.fixture(scope="session")
def samples():
    return ROOT / "sample_videos"


@pytest.fixture(scope="session")
def model():
    return facetrail.load_model()
