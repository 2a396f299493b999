"""Small label sets for tests: a kite of five points, drawn on noise."""

import cv2
import numpy as np

from facetrail.model.scheme import Scheme
from facetrail_training.labels.labelled import LabelledFace, LabelledPicture, Labels

KITE = np.array([[0, -1.0], [0.7, -0.3], [0, 1], [-0.7, -0.3], [0, -0.3]])
SCHEME = Scheme("kite", ("top", "right", "tail", "left", "cross"), {"outline": (0, 1, 2, 3, 0)}, (0, 3, 2, 1, 4))
SIZE = (160, 120)


def draw_kite(path, rng):
    points = (KITE + rng.normal(0, 0.04, KITE.shape)) * rng.uniform(42, 50) + rng.normal((80, 60), 2)
    image = rng.integers(20, 70, SIZE[::-1], dtype=np.uint8)
    for corner, shade in enumerate((240, 130, 200, 160)):
        triangle = points[[corner, (corner + 1) % 4, 4]]
        cv2.fillPoly(image, [np.rint(16 * triangle).astype(np.int32)], shade, cv2.LINE_AA, 4)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
    return LabelledPicture(path, (LabelledFace.visible(points.round(2)),), size=SIZE)


def kites(folder, count=3, seed=0):
    rng = np.random.default_rng(seed)
    return Labels(SCHEME, tuple(draw_kite(folder / f"kite{number:02}.png", rng) for number in range(count)))


def with_shapes(labels, shapes, scheme=None):
    """The same pictures, each with one of `shapes`."""
    pictures = (
        LabelledPicture(picture.path, (LabelledFace.visible(np.array(points, float)),), size=picture.size)
        for picture, points in zip(labels.pictures, shapes, strict=True)
    )
    return Labels(scheme or labels.scheme, tuple(pictures))
