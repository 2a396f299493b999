"""Finding faces in photos: profiles, whole scenes, painted masks, any roll and the picture's edge."""

import argparse
import time

import cv2
import numpy as np

import facetrail
from benchmarks.data import faces
from benchmarks.stills import size_error
from facetrail.model.face import box_around, overlaps
from facetrail.video.photo import read_photo

FOUND = 12  # percent of the face's size: the error under which a face counts as found
LARGE = 48  # pixels: the mean of a box's width and height from which its face must be found
MATCH = 0.3  # intersection over union; a scene's boxes include the forehead, and our points do not


def unchanged(image, points, rng):
    return image, points


def masked(image, points, rng):
    """A medical mask from the nose's bridge to under the chin, with its folds."""
    tone, image = int(rng.uniform(150, 240)), image.copy()
    cv2.fillPoly(image, [points[[*range(2, 15), 28]].round().astype(np.int32)], tone, cv2.LINE_AA)
    for ends in points[[3, 13, 4, 12]].round().astype(int).reshape(2, 2, 2).tolist():
        cv2.line(image, *ends, tone - 35, 1, cv2.LINE_AA)
    return image, points


def rolled(image, points, rng):
    matrix = cv2.getRotationMatrix2D(points[30], rng.uniform(-180, 180), 1)
    return cv2.warpAffine(image, matrix, image.shape[::-1]), points @ matrix[:, :2].T + matrix[:, 2]


def cut_off(image, points, rng):
    """With a third of the face beyond the left, right, upper or lower edge."""
    axis, (low, high) = rng.integers(2), np.percentile(points[:68], (0, 100), axis=0)
    first, end = (2 * low + high)[axis] / 3, (low + 2 * high)[axis] / 3
    kept = range(max(int(first), 0), image.shape[1 - axis]) if rng.random() < 0.5 else range(int(end))
    return image.take(kept, 1 - axis), points - np.eye(2)[axis] * kept.start


def found_share(model, pictures, change=unchanged):
    rng, found = np.random.default_rng(0), []
    for picture in pictures:
        image, truth = change(read_photo(picture.path, grey=True), picture.faces[0].points, rng)
        found.append(any(size_error(face.points, truth) < FOUND for face in model.detect(image)))
    return np.mean(found)


def in_scenes(model, pictures):
    """The share of the large faces that is found, the false faces a picture, and CPU seconds a picture."""
    found, false, seconds = [], 0, 0
    for picture in pictures:
        image, boxes = read_photo(picture.path, grey=True), np.array(picture.ignore).reshape(-1, 4)
        began = time.process_time()
        detected = model.detect(image)
        seconds += time.process_time() - began
        matched = np.zeros(len(boxes), bool)
        for face in detected:
            shares = overlaps(boxes, box_around(face.points))
            false += shares.max(initial=0) < MATCH
            if (shares := shares * ~matched).max(initial=0) >= MATCH:
                matched[shares.argmax()] = True
        found += matched[boxes[:, 2:].mean(axis=1) >= LARGE].tolist()
    return np.mean(found), false / len(pictures), seconds / len(pictures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    model = facetrail.load_model(parser.parse_args().model)
    cv2.setNumThreads(1)
    for name in "cfp-test", "aflw-test":
        print(f"{name}: {found_share(model, faces(name).pictures):.1%} found")
    share, false, seconds = in_scenes(model, faces("scenes-test").pictures)
    print(f"scenes-test: {share:.1%} found, {false:.3f} false a picture, {1000 * seconds:.0f} ms a picture")
    for change in masked, rolled, cut_off:
        print(f"300w-test, {change.__name__}: {found_share(model, faces('300w-test').pictures, change):.1%} found")
