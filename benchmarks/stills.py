"""Accuracy on photos: error, detection, FairFace's groups, and how much confidence knows.

Errors are in percent of the distance between the outer eye corners, over iBUG's 68 points, unless
a line says otherwise.
"""

import argparse
import json

import numpy as np

import facetrail
from benchmarks.data import DATA, faces
from facetrail.model.face import box_around
from facetrail.model.scheme import face87
from facetrail.video.photo import read_photo
from facetrail_training.confidence import POINT_TOLERANCE
from facetrail_training.evaluation.errors import face_errors, failure_rate, rough_box
from facetrail_training.evaluation.evaluate import evaluate

BANDS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.01)  # of confidence


def roc_area(positives, negatives):
    """The chance that a positive scores above a negative."""
    ordered = np.sort(negatives)
    below = (ordered.searchsorted(positives, "left") + ordered.searchsorted(positives, "right")) / 2
    return below.mean() / len(negatives)


def with_a_ninth_covered(model, labels):
    """Paste a square of another photo, a third of the face's size on each side, anywhere inside the face's box.

    For every labelled point in the picture: its confidence, whether it is covered, and its error in face sizes.
    """
    rng, rows = np.random.default_rng(0), []
    for picture in labels.pictures:
        image, truth = read_photo(picture.path).copy(), picture.faces[0].points
        other = read_photo(labels.pictures[rng.integers(len(labels.pictures))].path)
        x, y, side, _ = box_around(truth)
        length, size = round(side / 3), np.array(image.shape[1::-1])
        left, top = corner = np.clip((x, y) + rng.random(2) * (side - length), 0, size - length).astype(int)
        from_y, from_x = rng.integers(np.subtract(other.shape[:2], length - 1))
        image[top : top + length, left : left + length] = other[from_y : from_y + length, from_x : from_x + length]
        face = model.fit(image, box=rough_box(truth[:68], rng))
        covered = ((truth >= corner) & (truth < corner + length)).all(axis=1)
        found = np.column_stack([face.point_confidence, covered, np.linalg.norm(face.points - truth, axis=1) / side])
        rows.append(found[((truth >= 0) & (truth < size)).all(axis=1)])
    confidence, covered, error = np.concatenate(rows).T
    return confidence, covered.astype(bool), error


def size_error(points, truth):
    """Over the labelled ones of iBUG's points, in percent of their box's size. A profile has no second eye."""
    return face_errors(points, truth, face87(), np.array(box_around(truth[:68])[2]))


def from_boxes(model, pictures):
    """The fit of each picture's face, from a rough box around its labelled points."""
    rng = np.random.default_rng(0)
    return [
        model.fit(read_photo(each.path, grey=True), box=rough_box(each.faces[0].points[:68], rng)) for each in pictures
    ]


def size_errors(fits, pictures):
    return np.array([size_error(fit.points, each.faces[0].points) for fit, each in zip(fits, pictures, strict=True)])


def yaws_of(name):
    annotations = json.loads((DATA / "faces" / f"{name}.json").read_bytes())["annotations"]
    return np.abs([each["attributes"]["yaw"] for each in annotations])


def really_covered(fits, pictures, frontal):
    """The confidences of the visible and of the covered ones among points 17-67 of the `frontal` faces."""
    confidence = np.array([fit.point_confidence[17:68] for fit in fits])[frontal]
    labelled = np.array([each.faces[0].labelled[17:68] for each in pictures])[frontal]
    hidden = np.array([each.faces[0].hidden[17:68] for each in pictures])[frontal]
    return confidence[labelled & ~hidden], confidence[labelled & hidden]


def report_poses(model):
    profiles, pictures, yaws = faces("cfp-test").pictures, faces("aflw-test").pictures, yaws_of("aflw-test")
    print(f"\ncfp-test, in percent of the face's size: {size_errors(from_boxes(model, profiles), profiles).mean():.2f}")
    errors = size_errors(fits := from_boxes(model, pictures), pictures)
    for low, high in (0, 180), (0, 30), (30, 60), (60, 180):
        inside = (yaws >= low) & (yaws < high)
        print(f"aflw-test, {low}-{high} degrees of yaw: {inside.sum()} faces, {errors[inside].mean():.2f}")
    visible, covered = really_covered(fits, pictures, yaws <= 45)
    print(
        f"Visible against really covered points: ROC area {roc_area(visible, covered):.3f}; "
        f"{np.mean(covered < 0.5):.1%} of the covered are doubted, {np.mean(visible >= 0.5):.1%} of the visible trusted"
    )


def report_errors(model, labels):
    for start in ("box", "anchors", "detector"):
        result = evaluate(model, labels, start)
        errors = result.errors[result.found]
        print(
            f"From {start:8}  mean {errors.mean():.2f}  median {np.median(errors):.2f}  "
            f"over 10: {failure_rate(errors):.1%}  points 68-83: {np.nanmean(result.point_errors[:, 68:84]):.2f}"
        )
    false_faces = np.mean([count for _, count in result.false_faces])
    print(f"Detected {result.found.mean():.1%}, with {false_faces:.3f} false faces per picture")


def by_group(model, labels):
    """A name, the number of faces, their mean error and the share detected: for all, then for each group."""
    fitted, found = evaluate(model, labels), evaluate(model, labels, "detector").found
    groups = np.array([path.stem.rpartition("_")[0] for path in fitted.paths])
    members = {"all": np.ones(len(groups), bool)} | {group: groups == group for group in np.unique(groups)}
    return [(name, each.sum(), fitted.errors[each].mean(), found[each].mean()) for name, each in members.items()]


def report_groups(model, labels):
    rows = by_group(model, labels)
    for name, count, error, found in rows:
        print(f"{name:18} {count:4} faces  {error:.2f} ({error / rows[0][2] - 1:+.0%})  detected {found:.1%}")


def report_confidence(model, labels):
    confidence, covered, error = with_a_ninth_covered(model, labels)
    print(f"Visible against covered points: ROC area {roc_area(confidence[~covered], confidence[covered]):.3f}")
    right, band = ~covered & (error < POINT_TOLERANCE), np.digitize(confidence, BANDS)
    for inside in (band == k for k in np.unique(band)):
        claimed, true = confidence[inside].mean(), right[inside].mean()
        print(f"  {inside.sum():6} points of mean confidence {claimed:.2f}: {true:.2f} right")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    model = facetrail.load_model(parser.parse_args().model)
    for report, name in ((report_errors, "300w"), (report_confidence, "300w"), (report_groups, "fairface")):
        print(f"\n{name}-test")
        report(model, faces(f"{name}-test"))
    report_poses(model)
