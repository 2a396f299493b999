"""An hour of one face at 30 frames a second: written, converted to each format, and read from it."""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.commands import SAMPLES, Cost, facetrail, measure
from facetrail import load_model, track
from facetrail.tracking.measures import measure_names
from facetrail.tracks import TrackWriter
from facetrail.video.frame import Frame

FRAMES = 30 * 3600


def write_hour(path: Path) -> None:
    """Real faces, so that the numbers compress as real ones do; a drift keeps them from repeating."""
    model, spent = load_model(), 0.0
    faces = [face for frame in track(SAMPLES / "moving.mp4", model, max_faces=1) for face in frame.faces]
    with TrackWriter(path, model.scheme, measure_names(model.scheme)) as writer:
        for index in range(FRAMES):
            face = faces[index % len(faces)]
            frame = Frame(index, index / 30, None, [replace(face, points=face.points + index * 0.00137)])
            started = time.thread_time()
            writer.write(frame)
            spent += time.thread_time() - started
    print(f"TrackWriter: {spent / FRAMES * 1e6:.1f} us of CPU a row", flush=True)


def shown(cost: Cost) -> str:
    return f"{cost.seconds:9.1f} s ({cost.cpu_seconds:3.1f} CPU){cost.peak_mb:6.0f} MB"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        hour = Path(folder, "hour.csv")
        write_hour(hour)
        print(f"{'':12}{'size':>8}{'convert from CSV':>30}{'read_tracks, with imports':>30}")
        for format in ("csv", "parquet", "openface", "deeplabcut"):
            path = Path(folder, f"{format}.{'parquet' if format == 'parquet' else 'csv'}")
            converting = facetrail("convert", hour, path, "--to", format)
            reading = measure(sys.executable, "-c", f"import facetrail; facetrail.read_tracks({str(path)!r})")
            print(f"{format:12}{path.stat().st_size / 1e6:5.0f} MB{shown(converting)}{shown(reading)}")
            path.unlink()
        for options in ("--events", "--report"), ("--smooth",):
            cost = facetrail("convert", hour, Path(folder, "edited.csv"), "--overwrite", *options)
            print(f"convert {' '.join(options):20}{shown(cost)}")


if __name__ == "__main__":
    main()
