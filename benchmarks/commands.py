"""Running the `facetrail` command as a user does, and measuring it."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_videos"
CLIPS = ROOT.parent / "shared" / "data" / "clips"
FACETRAIL = [sys.executable, "-m", "facetrail"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float  # with the workers'
    peak_mb: float  # of the largest process


def measure(*command: object) -> Cost:
    """A child's peak memory starts from its parent's, so measure from a process that is smaller."""
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    with process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(messages)
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)


def facetrail(*arguments: object) -> Cost:
    return measure(*FACETRAIL, *arguments)
