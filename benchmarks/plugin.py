"""Time the napari plugin in a real window: `xvfb-run python -m benchmarks.plugin`, or on a desktop without xvfb-run.

Each action is timed until its layers are updated, and again until the window is painted. Under Xvfb the painting is
done in software, which a desktop's graphics card does far faster.
"""

import argparse
import os
import shutil
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from qtpy.QtWidgets import QApplication, QOpenGLWidget

from benchmarks.data import ROOT
from facetrail import load_model, track
from facetrail.model.scheme import face87
from facetrail.tracks.writer import TrackWriter
from facetrail.video.photo import read_photo
from facetrail_training.labels.project import AnnotatedFace, Annotation, Project, Status
from napari_facetrail.editing import edits
from napari_facetrail.editing.check import check_labels
from napari_facetrail.editing.document import Document
from napari_facetrail.editing.review import Review
from napari_facetrail.window.workbench import launch

SAMPLES = ROOT / "sample_videos"
CLIP_FRAMES = 120
CHIN = 8
REPEATS = 15


def make_project(folder, count):
    """Every other picture is accepted; the rest are fitted when opened. The last three have 12 megapixels."""
    project = Project.create(folder, face87())
    small, large = Path(shutil.copy(SAMPLES / "portrait.jpg", folder.parent)), folder.parent / "large.jpg"
    cv2.imwrite(str(large), cv2.resize(cv2.imread(str(small))[:384], (4000, 3000)))
    done = (AnnotatedFace.at(load_model().detect(read_photo(small))[0].points, Status.ACCEPTED),)
    (folder / "pictures").mkdir()
    for number in range(count):
        is_large = number >= count - 3
        name = f"photo{number}.jpg"
        annotation = Annotation(name, name, done if number % 2 and not is_large else None)
        os.link(large if is_large else small, project.picture_path(annotation))
        project.write(annotation)
    return project


def make_video(path, loops):
    """The sample clip, repeated."""
    with av.open(path, "w") as output:
        stream = None
        for loop in range(loops):
            with av.open(SAMPLES / "moving.mp4") as clip:
                source = clip.streams.video[0]
                stream = stream or output.add_stream_from_template(source)
                for packet in clip.demux(source):
                    if packet.size:
                        packet.pts += loop * source.duration
                        packet.dts += loop * source.duration
                        packet.stream = stream
                        output.mux(packet)
    return path


def make_tracks(path, indices):
    """For these frames of the repeated clip."""
    frames = list(track(SAMPLES / "moving.mp4"))
    writer = TrackWriter(path, face87())
    for index in indices:
        writer.write(replace(frames[index % CLIP_FRAMES], index=index, time=index / 30))
    writer.close()
    return path


def once(title, action):
    start = time.perf_counter()
    result = action()
    print(f"{title:58} {time.perf_counter() - start:7.2f} s")
    return result


def repeatedly(title, action, bench=None, repeats=REPEATS, pause=0.0):
    """Prints medians. `action` is given the number of the turn."""
    updated, painted = [], []
    for turn in range(repeats):
        time.sleep(pause)
        start = time.perf_counter()
        action(turn)
        updated.append(time.perf_counter() - start)
        if bench:
            bench.window.findChild(QOpenGLWidget).update()
            QApplication.processEvents()
            painted.append(time.perf_counter() - start)
    suffix = f", painted after {1000 * np.median(painted):.0f} ms" if bench else ""
    print(f"{title:58} {1000 * np.median(updated):7.1f} ms{suffix}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=5000)
    parser.add_argument("--minutes", type=int, default=60, help="of tracks")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        project = make_project(Path(scratch) / "project", options.pictures)
        once(f"Opening a project of {options.pictures}", lambda: Document(project)).close()
        once(f"Checking its {options.pictures // 2} faces", lambda: check_labels(project, lambda *_: None))
        bench = launch(project)
        document = bench.document
        face, image = edits.pin(document.face, [CHIN], document.face.points[CHIN] + 5), document.page.image
        repeatedly("Refit", lambda _: edits.refit(face, face, image, document.fitter))
        repeatedly("A step of a drag: refit and layers", lambda turn: document.drag([CHIN], (0, turn)), bench)
        repeatedly("The end of a drag, saved", lambda turn: (document.drag([CHIN], (0, 1)), document.drop()), bench)
        repeatedly("Next picture, 512x512", lambda _: document.step(1), bench)
        repeatedly(
            "Next unlabelled picture, not prefetched", lambda turn: document.open(f"photo{40 + 4 * turn}"), bench
        )
        once("A 12-megapixel picture, not prefetched", lambda: document.open(f"photo{options.pictures - 3}"))
        repeatedly("Next picture, 12 megapixels, after a second", lambda _: document.step(1), bench, 2, pause=1)

        # The same frames of the same video, so that only the amount of tracks differs.
        length = options.minutes * 60 * 30
        video = make_video(Path(scratch) / "long.mp4", length // CLIP_FRAMES)
        jumps, steps = np.random.default_rng(0).integers(length, size=REPEATS).tolist(), range(40, 40 + REPEATS)
        for name, indices in (
            ("the visited frames", sorted({*jumps, *steps})),
            (f"{options.minutes} min", range(length)),
        ):
            tracks = make_tracks(Path(scratch) / f"{len(indices)}.csv", indices)
            bench.set_review(once(f"Opening tracks of {name}", partial(Review, tracks, video)))
            repeatedly(f"Jump, with tracks of {name}", lambda turn: bench.navigator.go_to(jumps[turn]), bench)
            repeatedly(f"Next frame, with tracks of {name}", lambda turn: bench.navigator.go_to(steps[turn]), bench)
        bench.close()
        bench.viewer.close()


if __name__ == "__main__":
    main()
