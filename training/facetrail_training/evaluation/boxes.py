"""The boxes from which errors are measured."""

import numpy as np

from facetrail.model.face import Box, Points, box_around

SHIFT = 0.04  # one sigma, as a share of the box's side
RESIZE = 0.05


def rough_box(points: Points, rng: np.random.Generator) -> Box:
    """The square around the points, off by as much as a detector's box would be."""
    x, y, side, _ = box_around(points)
    shift_x, shift_y, resize = rng.normal(0, (SHIFT, SHIFT, RESIZE)).tolist()
    return (
        x + side * (shift_x - resize / 2),
        y + side * (shift_y - resize / 2),
        side * (1 + resize),
        side * (1 + resize),
    )


def overlap(first: Box, second: Box) -> float:
    """Intersection over union."""
    shared = _shared_area(first, second)
    return shared and shared / (first[2] * first[3] + second[2] * second[3] - shared)


def covered_share(first: Box, second: Box) -> float:
    """How much of the smaller box lies in the other."""
    shared = _shared_area(first, second)
    return shared and shared / min(first[2] * first[3], second[2] * second[3])


def _shared_area(first: Box, second: Box) -> float:
    ends = np.minimum(np.add(first[:2], first[2:]), np.add(second[:2], second[2:]))
    return float(np.prod(np.maximum(ends - np.maximum(first[:2], second[:2]), 0)))
