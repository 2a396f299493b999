"""The levels of the coarse-to-fine search, and the passes made over them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facetrail.model.checks import require, require_array, require_int
from facetrail.model.classifiers import BRIGHTEST, Classifiers
from facetrail.model.regression import Regression

TILE = 8  # responses are computed for TILE x TILE positions at once
CANVAS_STEP = 16  # integral images are computed for this many columns at once
POINT_EVIDENCE = 9  # numbers that a pass records for each point that it searches
LARGEST_CELL = int((2**16 / BRIGHTEST) ** 0.5)  # its sum fits 16 bits
POSE = 4  # parameters of a similarity transform


@dataclass(frozen=True, eq=False)
class Level:
    """One resolution: the face is warped upright onto a canvas, where some of its points are searched for."""

    size: int  # of the face on the canvas, in pixels
    width: int  # of the canvas
    height: int
    points: NDArray[np.int64]  # which landmarks are searched
    classifiers: Classifiers  # one for each of `points`
    window: int  # the side of the square of positions that is searched
    modes: int  # how many of the shape model's modes the fit may use
    weighted: bool  # responses weight the fit; otherwise their best positions count equally, as in the paper
    cells: int  # the correction also sees each channel's means over a grid of cells x cells
    cell: int  # a cell's side, in pixels
    quadrant: int  # and, unless this is 0, over four squares of this side around each searched point

    def __post_init__(self) -> None:
        require_int("a level's size", self.size, 8, 512)
        require_int("the search window", self.window, TILE, 8 * TILE)
        require_int("cells", self.cells, 0, 32)
        require_int("a cell's side", self.cell, 1, LARGEST_CELL)
        require_int("a quadrant's side", self.quadrant, 0, min(self.classifiers.reach, LARGEST_CELL))
        require_int("modes", self.modes, 0, 512)
        least = max(self.window + 2 * self.classifiers.reach, self.cells * self.cell + 2, 2 * CANVAS_STEP)
        require_int("the canvas's width", self.width, least, 2048)
        require_int("the canvas's height", self.height, least, 2048)
        require(self.window % TILE == 0 and self.width % CANVAS_STEP == 0, "a level is not made of whole tiles")
        require_array("a level's points", self.points, np.int64, (len(self.classifiers),))

    @property
    def evidence_size(self) -> int:
        cells = self.cells**2 + (4 * len(self.points) if self.quadrant else 0)
        return POINT_EVIDENCE * len(self.points) + POSE + self.modes + self.classifiers.channels * cells


@dataclass(frozen=True, eq=False)
class Pass:
    """One search and fit at a level."""

    level: int
    in_video: bool  # also made when the start is the previous frame's shape
    correction: Regression | None = None  # evidence -> an offset for each point, in units of the face's size
