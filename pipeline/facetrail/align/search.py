"""One pass of the Active Shape Model: warp, search, fit and correct."""

from typing import NamedTuple

import numpy as np

from facetrail.align.bayes import Floats, fit_shape, searched_columns, shape_basis
from facetrail.align.correction import gather_evidence, regress
from facetrail.align.local import BoostedLocalModel, LocalModel
from facetrail.align.peaks import best_positions, soft_peaks, window_corners
from facetrail.align.region import Region
from facetrail.jit import kernel
from facetrail.model.face import Points, box_around
from facetrail.model.hierarchy import Level
from facetrail.model.regression import Regression
from facetrail.model.shape import ShapeModel
from facetrail.model.similarity import Matrix, align_to, invert, similarity, transform


class Observation(NamedTuple):
    fitted: Points  # on the canvas
    evidence: Floats
    to_picture: Matrix


@kernel
def place_on_canvas(mean: Points, points: Points, size: int, width: int, height: int) -> tuple[Matrix, Points, Points]:
    """Stand `points` upright, `size` pixels large, in the middle of a canvas.

    Returns the transform from the canvas to the picture, and the points and the mean shape on the canvas.
    """
    to_mean = invert(align_to(mean, points))
    upright = transform(to_mean, points)
    left, top, side, _ = box_around(upright)
    x, y = (width - 1 - size * (2 * left + side)) / 2, (height - 1 - size * (2 * top + side)) / 2
    to_canvas = similarity(float(size), 0.0, x, y)
    on_canvas = transform(to_canvas, upright)
    return align_to(on_canvas, points), on_canvas, transform(to_canvas, mean)


class LevelSearch:
    def __init__(self, shape: ShapeModel, level: Level, local_model: LocalModel | None = None) -> None:
        self.mean, self.level = shape.mean, level
        self.local_model = local_model or BoostedLocalModel(level)
        self.basis = shape_basis(shape, level.modes, level.size)
        self.columns = searched_columns(self.basis, level.points)

    def observe(self, region: Region, points: Points) -> Observation:
        """Search around `points`, and fit the shape model to what is found."""
        level = self.level
        to_picture, start, mean = place_on_canvas(self.mean, points, level.size, level.width, level.height)
        canvas = region.warp(to_picture, level.width, level.height)
        corners = window_corners(start, level.points, level.window, level.classifiers.reach, level.width, level.height)
        responses, context = self.local_model.respond(canvas, corners, start)
        peaks = (soft_peaks if level.weighted else best_positions)(responses, corners)
        fitted, parameters = fit_shape(mean, self.basis, level.points, self.columns, peaks)
        return Observation(fitted, gather_evidence(peaks, level.points, start, fitted, parameters, context), to_picture)

    def correct(self, seen: Observation, correction: Regression | None) -> Points:
        """The pass's result, in the picture."""
        if correction is None:
            return transform(seen.to_picture, seen.fitted)
        return _displace(seen.fitted, regress(correction, seen.evidence), self.level.size, seen.to_picture)


@kernel
def _displace(fitted: Points, offsets: Floats, size: int, to_picture: Matrix) -> Points:
    moved = np.empty((len(fitted), 2))
    for i in range(len(fitted)):
        moved[i, 0], moved[i, 1] = fitted[i, 0] + size * offsets[2 * i], fitted[i, 1] + size * offsets[2 * i + 1]
    return transform(to_picture, moved)
