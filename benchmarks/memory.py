"""Peak memory of `facetrail track` at 1080p in each output format, on a clip and on one ten times as long.

python -m benchmarks.memory [LOOPS [OUTPUT...]]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.commands import facetrail
from benchmarks.data import clip
from benchmarks.loops import loop_clip

OUTPUTS = {name: ["--format", name] for name in ("csv", "parquet", "openface", "deeplabcut")} | {
    "overlay": ["--overlay"]
}


def main(loops: int, outputs: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "short.mp4"), Path(folder, "long.mp4")
        frames = [loop_clip(clip("mead_happy"), path, n) for path, n in ((short, loops), (long, 10 * loops))]
        facetrail("track", short, "-o", Path(folder, "warm"), "--end", 1)  # compiling takes memory of its own
        print(f"{'':12}{frames[0]:>8} frames{frames[1]:>8} frames  growth")
        for name in outputs:
            first, second = (
                facetrail("track", c, "-o", Path(folder, name), *OUTPUTS[name]).peak_mb for c in (short, long)
            )
            print(f"{name:12}{first:12.0f} MB{second:12.0f} MB{second / first - 1:+8.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1, sys.argv[2:] or list(OUTPUTS))
