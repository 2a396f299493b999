"""What measures add to a run: decoding, tracking, smoothing and the CSV, with and without them, taking turns.

python -m benchmarks.measures

The clip is small and has one face, so that the rest of the run is as cheap as it gets. Start-up is left out.
"""

import statistics
import tempfile
import time
from pathlib import Path

import facetrail
from facetrail.stages import smooth_faces, track_faces
from facetrail.stages.measure import measure_faces, measure_names
from facetrail.tracks import TrackWriter
from facetrail.video.reader import Video

CLIP = Path(__file__).parents[2] / "shared/data/clips/webcam_warm_light_300p.mp4"
TURNS = 9


def run(model, table, measured, aligned=False):
    """CPU seconds per frame."""
    start = time.process_time()
    columns = measure_names(model.scheme, aligned) if measured else []
    with Video(CLIP, threads=1) as video, TrackWriter(table, model.scheme, columns) as writer:
        frames = smooth_faces(track_faces(video.frames(), facetrail.Tracker(model, max_faces=1, smooth=False)))
        for frame in measure_faces(frames, model.scheme, aligned) if measured else frames:
            writer.write(frame)
    return (time.process_time() - start) / (frame.index + 1)


def main():
    model = facetrail.load_model()
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "tracks.csv")
        run(model, table, True)
        turns = [
            (run(model, table, False), run(model, table, True), run(model, table, True, True)) for _ in range(TURNS)
        ]
    print(f"Without measures: {1e6 * statistics.median(turn[0] for turn in turns):.0f} us a frame")
    for column, title in (1, "Measures add"), (2, "Measures and --aligned add"):
        shares = [turn[column] / turn[0] - 1 for turn in turns]
        print(f"{title} {statistics.median(shares):.1%} (from {min(shares):.1%} to {max(shares):.1%})")


if __name__ == "__main__":
    main()
