"""Training, beside dlib's: other schemes, few faces, hard faces, and adapting the shipped model.

dlib takes about half an hour the first time; its models are kept for later runs.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import facetrail
from benchmarks import clips
from benchmarks.commands import facetrail as run_facetrail
from benchmarks.data import DATA, OUT, afw_split, clip, faces, some
from benchmarks.dlib_rival import dlib_errors, train_dlib
from facetrail.video.reader import Video
from facetrail_training.evaluation.evaluate import evaluate
from facetrail_training.labels.coco import write_coco
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels
from facetrail_training.labels.read import read_labels
from facetrail_training.train import train

ADAPTED_CLIPS = ("carphone", "extreme_expressions", "head_turns", "webcam_warm_light")
ADAPTING_FRAMES = 20


def wings():
    with tempfile.TemporaryDirectory() as folder:
        cost = run_facetrail("train", DATA / "flywings" / "train.xml", "-o", Path(folder) / "wings.npz")
        model = facetrail.load_model(Path(folder) / "wings.npz")
    test = read_labels([DATA / "flywings" / "test.xml"], model.scheme)
    boxed = np.nanmean(evaluate(model, test).pixel_errors)
    unaided = np.nanmean(evaluate(model, test, "detector").pixel_errors)
    print(f"Fly wings: {boxed:.2f} px from a box, {unaided:.2f} px from the picture; trained in {cost.seconds:.0f} s")


def curve():
    """The last row has all of 300w-train but the AFW faces that are held out."""
    training, afw = afw_split()
    print("faces  300w-test: ours  dlib   held-out AFW: ours  dlib   CPU seconds: ours  dlib   our seconds  our MB")
    for labels in (*(some(training, count) for count in (25, 100, 400)), training):
        rival, rival_cost = train_dlib(labels)
        path = OUT / f"facetrail-{len(labels.faces)}.json"
        write_coco(labels, path)
        cost = run_facetrail("train", path, "-o", path.with_suffix(".npz"))
        model = facetrail.load_model(path.with_suffix(".npz"))
        errors = [
            e for test in (faces("300w-test"), afw) for e in (evaluate(model, test).errors, dlib_errors(rival, test))
        ]
        costs = cost.cpu_seconds, rival_cost["cpu_seconds"], cost.seconds, cost.peak_mb
        print(
            f"{len(labels.faces):5}", *(f"{e.mean():11.2f}" for e in errors), *(f"{c:11.0f}" for c in costs), flush=True
        )


def adapting(model=None):
    """The reference's points on frames spread over a clip's first half stand for a user's labels."""
    base = facetrail.load_model(model)
    print(f"The base model on 300w-test: {evaluate(base, faces('300w-test')).errors.mean():.2f}")
    for path in map(clip, ADAPTED_CLIPS):
        truth = clips.reference(path)
        half = len(truth) // 2
        with tempfile.TemporaryDirectory() as folder, Video(path) as video:
            chosen, pictures = np.linspace(0, half - 1, ADAPTING_FRAMES).astype(int), []
            for frame in (frame for frame in video.frames() if frame.index in chosen):
                picture = Path(folder) / f"{frame.index}.png"
                cv2.imwrite(str(picture), frame.picture.luma())
                pictures.append(LabelledPicture(picture, (LabelledFace.visible(truth[frame.index]),)))
            began = time.perf_counter()
            adapted = train(Labels(base.scheme, tuple(pictures)), base=base)
            seconds = time.perf_counter() - began
        before, after = (
            clips.errors(clips.points_of(clips.follow(path, m, 1))[half:], truth[half:]).mean() for m in (base, adapted)
        )
        others = evaluate(adapted, faces("300w-test")).errors.mean()
        print(f"{path.stem:28} second half {before:.2f} -> {after:.2f}; 300w-test {others:.2f}; {seconds:.0f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (wings, adapting, curve)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for part in [parts[only]] if only else parts.values():
        part()
