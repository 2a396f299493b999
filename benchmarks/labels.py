"""Send labels through every format and back, time the checks, and have dlib train from our XML."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.data import faces, some
from facetrail_training.labels.checks import check_labels
from facetrail_training.labels.convert import FORMATS, write_labels
from facetrail_training.labels.read import read_labels
from facetrail_training.labels.split import split

DLIB_PICTURES = 40


def timed(job, *arguments):
    began = time.perf_counter()
    return job(*arguments), f"{time.perf_counter() - began:.1f} s"


def shapes_by_content(labels):
    """Formats that copy the pictures also rename and reorder them."""
    pictures = sorted(labels.pictures, key=lambda picture: picture.path.read_bytes())
    return np.array([face.points for picture in pictures for face in picture.faces])


def round_trips(labels, folder):
    given = shapes_by_content(labels)
    for name, form in FORMATS.items():
        path = folder / f"{name}{form.suffix}"
        _, writing = timed(write_labels, labels, path, name)
        back, reading = timed(read_labels, [path])
        shapes = shapes_by_content(back)
        changed = np.sum(np.isnan(shapes[..., 0]) != np.isnan(given[..., 0]))
        print(
            f"{name}: write {writing}, read {reading}; "
            f"coordinates move by at most {np.nanmax(abs(shapes - given)):.4f} px, and {changed} points come or go"
        )


def dlib_trains(labels, folder):
    """dlib's parts are compared with our points by position, so this also shows that it keeps their order."""
    write_labels(labels, folder / "few.xml")
    fitted = np.array(peers.run("dlib_from_xml", folder / "few.xml"))
    error = np.nanmean(np.linalg.norm(fitted - labels.shapes, axis=2))
    gaps = np.isnan(labels.shapes[..., 0]).sum()
    print(f"dlib learned {fitted.shape[1]} parts from {len(fitted)} faces with {gaps} gaps, to {error:.2f} px on them")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, help="of 300w-train; all by default")
    labels = some(faces("300w-train"), parser.parse_args().pictures)
    labels, checking = timed(check_labels, labels, "300w-train")
    _, splitting = timed(split, labels, 0.2, 0)
    print(f"{len(labels.faces)} faces of {len(labels.scheme)} points: check {checking}, hold back {splitting}")
    with tempfile.TemporaryDirectory() as folder:
        round_trips(labels, Path(folder))
        dlib_trains(some(labels, DLIB_PICTURES), Path(folder))


if __name__ == "__main__":
    main()
