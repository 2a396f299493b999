"""A scheme's `shape_3d`, recovered from flat labels of many objects seen from many sides.

python -m facetrail_training.depth LABELS... prints it. docs/scheme.md has the command that made face87's.
"""

import json
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from facetrail.model.scheme import Scheme
from facetrail.tracking.pose import rotation
from facetrail_training.labels.read import read_labels

Array = NDArray[np.float64]
ROUNDS = 100
MIRROR = np.array([-1, 1, 1])


def factorise(shapes: Array, scheme: Scheme) -> Array:
    """The symmetric (n, 3) shape whose views best explain `shapes`, (objects, n, 2) with NaN where unlabelled.

    It faces the camera as the objects do on average, with its normaliser 1 long and its rigid points centred.
    """
    labelled = ~np.isnan(shapes[..., 0])
    common = labelled.mean(axis=0) > 0.95  # cameras are fitted on the points that nearly every object has
    usable = labelled[:, common].all(axis=1)
    shapes, labelled = shapes[usable], labelled[usable]
    shapes = np.nan_to_num(shapes - shapes[:, common].mean(axis=1, keepdims=True))
    shapes /= np.linalg.norm(shapes[:, common], axis=(1, 2), keepdims=True)
    shape = _dome(shapes.sum(axis=0) / labelled.sum(axis=0)[:, None])
    first, second = scheme.normaliser
    for _ in range(ROUNDS):
        cameras, scales = _cameras(shapes[:, common], shape[common])
        # Each point is the least-squares meeting of its rays.
        normal = np.tensordot(labelled, cameras.mT @ cameras, (0, 0))
        rays = np.tensordot(shapes / scales[:, None, None], cameras, ((0, 2), (0, 1)))
        shape = np.linalg.solve(normal, rays[..., None])[..., 0]
        shape = (shape + shape[list(scheme.mirror)] * MIRROR) / 2
        away = np.cross(cameras[:, 0], cameras[:, 1]).mean(axis=0)
        shape = shape @ rotation(0, -np.degrees(np.arctan2(away[1], away[2])), 0).T
        shape /= np.linalg.norm(shape[second] - shape[first])
    return shape - shape[list(scheme.head.rigid)].mean(axis=0)


def _dome(mean: Array) -> Array:
    """Views cannot tell a shape from its hollow cast, so start with the middle nearest."""
    radius = np.linalg.norm(mean, axis=1)
    return np.column_stack([mean, radius**2 / radius.max()])


def _cameras(shapes: Array, shape: Array) -> tuple[Array, Array]:
    """The first two rows of each view's rotation, and its scale."""
    shape = shape - shape.mean(axis=0)
    left, scales, right = np.linalg.svd(shapes.mT @ np.linalg.pinv(shape).T, full_matrices=False)
    return left @ right, scales.mean(axis=1)


def main() -> None:
    labels = read_labels([Path(name) for name in sys.argv[1:]])
    shapes = np.array([face.points for picture in labels.pictures for face in picture.faces])
    print(json.dumps((factorise(shapes, labels.scheme).round(3) + 0.0).tolist()))


if __name__ == "__main__":
    main()
