"""What measures add to a run: decoding, tracking, smoothing and the CSV, with and without them, taking turns.

python -m benchmarks.measures

The clip is small and has one face, so that the rest of the run is as cheap as it gets. Start-up is left out.
"""

import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np

import facetrail
from benchmarks.data import clip
from facetrail.stages import measure_faces, smooth_faces, track_faces
from facetrail.tracking.measures import measure_names
from facetrail.tracks import TrackWriter
from facetrail.video.reader import Video

PASSES = 3
TURN = 32  # frames: runs take turns this often, so that a change in the machine's speed hits all alike


def run(model, table, measured, aligned):
    """Yields after each frame."""
    columns = measure_names(model.scheme, aligned) if measured else []
    with Video(clip("webcam_warm_light"), threads=1) as video, TrackWriter(table, model.scheme, columns) as writer:
        frames = smooth_faces(track_faces(video.frames(), facetrail.Tracker(model, max_faces=1, smooth=False)))
        for frame in measure_faces(frames, model.scheme, aligned) if measured else frames:
            writer.write(frame)
            yield 1


def seconds_per_frame(model, folder):
    """CPU time without measures, with them, and with aligned points too."""
    runs = [run(model, Path(folder, f"{kind}.csv"), kind > 0, kind > 1) for kind in range(3)]
    for each in runs:
        sum(islice(each, TURN))  # loads the kernels
    seconds, frames, done = np.zeros(3), np.zeros(3), TURN
    while done:
        for kind, each in enumerate(runs):
            start = time.process_time()
            done = sum(islice(each, TURN))
            seconds[kind] += time.process_time() - start
            frames[kind] += done
    return seconds / frames


def main():
    model = facetrail.load_model()
    with tempfile.TemporaryDirectory() as folder:
        plain, *others = np.transpose([seconds_per_frame(model, folder) for _ in range(PASSES)])
    print(f"Without measures: {1e6 * np.median(plain):.0f} us a frame")
    for title, seconds in zip(["Measures add", "Measures and --aligned add"], others, strict=True):
        shares = seconds / plain - 1
        print(f"{title} {np.median(shares):.1%} (from {shares.min():.1%} to {shares.max():.1%})")


if __name__ == "__main__":
    main()
