"""How soon the command answers: `--help` and the first row of a warm run, as medians of five; then the very first run.

python -m benchmarks.startup
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.commands import ENVIRONMENT, FACETRAIL, SAMPLES, facetrail, measure

REPEATS = 5
CLIP = SAMPLES / "moving.mp4"


def has_row(folder: str) -> bool:
    """Whether a table has a line below its header, in the hidden folder or in place."""
    try:
        tables = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names if name.endswith(".csv"))
        return any(table.read_bytes().count(b"\n") > 1 for table in tables)
    except FileNotFoundError:
        return has_row(folder)


def first_row() -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [*FACETRAIL, "track", CLIP, "-o", folder]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=ENVIRONMENT) as process:
            while not has_row(folder):
                if process.poll():
                    sys.exit("facetrail track failed")
                time.sleep(0.005)
            return time.perf_counter() - started


def photo() -> float:
    with tempfile.TemporaryDirectory() as folder:
        return facetrail("track", SAMPLES / "portrait.jpg", "-o", folder).seconds


def first_frame() -> float:
    script = f"import facetrail, os; next(facetrail.track({str(CLIP)!r})); os._exit(0)"
    return measure(sys.executable, "-c", script).seconds


def first_runs() -> None:
    """With an empty cache of kernels: one process alone, and a batch whose workers all compile at once."""
    for title, inputs in ("one process", [CLIP]), ("a worker per core", [SAMPLES]):
        with tempfile.TemporaryDirectory() as folder:
            cold, warm = (
                facetrail("track", *inputs, "-o", Path(folder, run), "--overlay", NUMBA_CACHE_DIR=folder)
                for run in ("cold", "warm")
            )
        notices = [cost.messages.count("Compiling") for cost in (cold, warm)]
        print(
            f"{'The very first run, ' + title:44}{cold.seconds:6.2f} s, then {warm.seconds:.2f} s; notices: {notices}"
        )


def main() -> None:
    first_row()  # fills numba's cache
    for title, run in [
        ("facetrail --help", lambda: facetrail("--help").seconds),
        ("facetrail track --help", lambda: facetrail("track", "--help").seconds),
        ("facetrail track: first row on disk", first_row),
        ("facetrail track: a photo, to the exit", photo),
        ("facetrail.track: first frame, with imports", first_frame),
    ]:
        print(f"{title:44}{statistics.median(run() for _ in range(REPEATS)):6.2f} s")
    first_runs()


if __name__ == "__main__":
    main()
