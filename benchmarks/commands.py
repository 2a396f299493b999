"""Running the `facetrail` command as a user does, and measuring it."""

import os
import subprocess
import sys
from dataclasses import dataclass

from benchmarks.data import ROOT

SAMPLES = ROOT / "sample_videos"
FACETRAIL = [sys.executable, "-m", "facetrail"]
# pip leaves bytecode; without it every start would compile numba's source again.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float  # with the workers'
    peak_mb: float  # of the largest process
    messages: str


def measure(*command: object, **variables: str) -> Cost:
    """`variables` are added to the command's environment."""
    through = [sys.executable, "-I", str(ROOT / "benchmarks" / "cost.py"), *map(str, command)]
    result = subprocess.run(through, capture_output=True, text=True, env=ENVIRONMENT | variables)
    if result.returncode:
        sys.exit(result.stderr)
    return Cost(*map(float, result.stdout.split()), result.stderr)


def facetrail(*arguments: object, **variables: str) -> Cost:
    return measure(*FACETRAIL, *arguments, **variables)
