"""Play a labeller on 300w-test: how many drags does a face take, with refitting and without, and do refits drift?

The labeller always drags the worst of iBUG's 68 points to its label, until the face's mean error is under 2% of the
distance between the eye corners. It starts as in the window: from the detected face, or else from a rough box.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.data import DATA
from facetrail.align.model import load_model
from facetrail.model.face import box_around, same_place
from facetrail.video.photo import read_photo
from facetrail_training.evaluation.errors import face_errors, point_errors, rough_box, scored_points
from facetrail_training.labels.read import read_labels
from napari_facetrail.editing import edits
from napari_facetrail.editing.edits import ModelFitter

GOOD_ENOUGH = 2.0
REFITS = 50


def first_fit(fitter, image, truth, rng):
    found = (face for face in fitter.predict(image) if same_place(box_around(face.points), box_around(truth)))
    return next(found, None) or fitter.from_box(image, rough_box(truth, rng))


def correct(face, image, truth, fitter, refitting):
    """The face when the labeller is content. Its pins count the drags."""
    scheme = fitter.model.scheme
    while face_errors(face.points, truth, scheme) >= GOOD_ENOUGH:
        worst = int(np.nanargmax(point_errors(face.points, truth, scheme)[scored_points(scheme)]))
        dragged = edits.pin(face, [worst], truth[worst])
        face = edits.refit(dragged, face, image, fitter) if refitting else dragged
    return face


def drift(face, image, truth, fitter):
    """How far REFITS refits in a row move a face, and its error before and after."""
    scheme = fitter.model.scheme
    first = last = edits.refit(face, face, image, fitter)
    for _ in range(REFITS):
        last = edits.refit(last, last, image, fitter)
    return [
        face_errors(a, b, scheme) for a, b in ((last.points, first.points), (first.points, truth), (last.points, truth))
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=Path, default=DATA / "faces" / "300w-test.json")
    parser.add_argument("--model", help="a model file; the shipped one by default")
    parser.add_argument("--faces", type=int, help="only this many, drawn at random")
    parser.add_argument("--drift-faces", type=int, default=50, help="how many of them are also refitted 50 times")
    options = parser.parse_args()

    fitter, rng = ModelFitter(load_model(options.model)), np.random.default_rng(0)
    labels = read_labels([options.labels], fitter.model.scheme)
    faces = [(picture.path, face.points) for picture in labels.pictures for face in picture.faces]
    drags, drifts = [], {"no pins": [], "the labeller's pins": []}
    for number, chosen in enumerate(rng.permutation(len(faces))[: options.faces]):
        path, truth = faces[chosen]
        image = read_photo(path)
        start = first_fit(fitter, image, truth, rng)
        by_hand, refitted = (correct(start, image, truth, fitter, refitting) for refitting in (False, True))
        drags.append((by_hand.pinned.sum(), refitted.pinned.sum()))
        if number < options.drift_faces:
            for results, face in zip(drifts.values(), (start, refitted), strict=True):
                results.append(drift(face, image, truth, fitter))

    print(f"Drags until the mean error is under {GOOD_ENOUGH:g}, on {len(drags)} faces of {options.labels.name}")
    for name, counts in zip(("without refitting", "with refitting"), np.transpose(drags), strict=True):
        print(f"  {name:18} median {np.median(counts):4.1f}, mean {counts.mean():4.1f}")
    for name, results in drifts.items():
        if results:
            moved, before, after = np.transpose(results)
            print(
                f"{REFITS} refits with {name}, on {len(moved)} faces: the mean error goes from {before.mean():.2f} to "
                f"{after.mean():.2f}; points move by a median of {np.median(moved):.2f}, at most {moved.max():.2f}"
            )


if __name__ == "__main__":
    main()
