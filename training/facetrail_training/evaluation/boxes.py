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
