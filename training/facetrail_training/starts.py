"""The wrong shapes from which training learns to find the right one."""

import numpy as np

from facetrail.align.aligner import START_MODES
from facetrail.model.face import Points, box_around
from facetrail.model.shape import ShapeModel
from facetrail.model.similarity import similarity, transform

ROUGHNESS = (1, 1, 1, 1, 1, 1, 2, 2, 3)  # the detector's box on a turned face can be far off


def shaken(points: Points, amount: float, rng: np.random.Generator) -> Points:
    """Shifted, scaled and turned at random; each moves the outline by about `amount` of the face's size."""
    x, y, side, _ = box_around(points)
    shift_x, shift_y, growth, turn = rng.normal(0, amount, 4).tolist()
    a, b, x, y = 1 + growth, 1.5 * turn, x + side / 2, y + side / 2
    return transform(similarity(a, b, x - a * x + b * y + shift_x * side, y - b * x - a * y + shift_y * side), points)


def start_from_box(shape: ShapeModel, truth: Points, rng: np.random.Generator) -> Points:
    """The mean shape in a rough box, as if the picture had been rolled."""
    angle = rng.normal(0, 0.2)
    roll = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    x, y, side, _ = box_around(truth @ roll)
    shift_x, shift_y, growth = rng.normal(0, (0.05, 0.05, 0.07)) * rng.choice(ROUGHNESS)
    centre = x + side * (0.5 + shift_x), y + side * (0.5 + shift_y)
    return (shape.mean * side * np.exp(growth) + centre) @ roll.T


def start_from_last_frame(shape: ShapeModel, truth: Points, rng: np.random.Generator) -> Points:
    """The right shape, plainer and displaced. It is wrong enough that a fit cannot learn to cling to its start."""
    modes = shape.modes[:START_MODES]
    change = (rng.normal(0, 0.6, len(modes)) * shape.deviations[:START_MODES]) @ modes
    start = shape.project(truth, START_MODES) + change.reshape(-1, 2) * box_around(truth)[2]
    return shaken(start, rng.choice((0.02, 0.06)), rng)
