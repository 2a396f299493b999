"""From a start to a fitted face: the passes, coarse to fine, and then the confidence head.

Each pass warps the face onto a canvas, searches around its landmarks, fits the shape model, and corrects the fit.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facetrail.align.local import NOISE, BoostedLocalModel, LocalModel, best_positions, soft_peaks, window_corners
from facetrail.align.networks import Network, predict
from facetrail.align.region import Region
from facetrail.jit import kernel
from facetrail.model.face import Face, Image, Points, box_around
from facetrail.model.parameters import (
    MLP,
    POINT_FEATURES,
    ConfidenceHead,
    ConfidenceNetwork,
    ErrorCovariance,
    Level,
    Parameters,
    Pass,
)
from facetrail.model.shape import (
    SPREAD_X,
    SPREAD_Y,
    STRENGTH,
    XX,
    XY,
    YY,
    Floats,
    Matrix,
    Peaks,
    ShapeModel,
    X,
    Y,
    align_to,
    fit_shape,
    invert,
    scale_of,
    searched_columns,
    shape_basis,
    similarity,
    transform,
)

# Fed its own output frame after frame, a learned correction drifts; a start made of a few modes cannot.
START_MODES = 10
REUSES, NOTICEABLE = 3, 0.2  # the network runs again after so many steps, or once a confidence has changed this much
SURE = 4.0  # the head's log-odds of a face below which it runs at every step
TINY = 1e-12  # keeps a confidence of 0 or 1 from dividing by zero


class Observation(NamedTuple):
    fitted: Points  # on the canvas
    features: Floats
    to_picture: Matrix


class Cached(NamedTuple):
    """The confidence network's last result for a face. It costs a fifth of a step, and seldom changes."""

    head_odds: Floats  # at that time
    network_odds: Floats
    age: int  # steps since then


class Cascade:
    """It serves fitting and training alike. Its callers have checked the picture and the points."""

    def __init__(self, parameters: Parameters, local_models: Sequence[LocalModel] | None = None) -> None:
        self.parameters, self.shape, self.passes = parameters, parameters.one(ShapeModel), parameters.all(Pass)
        self.video_passes = [step for step in self.passes if step.in_video]
        self.searches = [
            LevelSearch(self.shape, level, local_models[index] if local_models else None)
            for index, level in enumerate(parameters.all(Level))
        ]
        self.visibility = next(
            (Visibility(each, len(self.shape.mean)) for each in parameters.all(ConfidenceNetwork)), None
        )

    @cached_property
    def _head(self) -> MLP:
        return self.parameters.one(ConfidenceHead).mlp

    def run(
        self,
        region: Region,
        points: Points,
        passes: Sequence[Pass],
        between: Callable[[Pass, Points], Points] | None = None,
    ) -> tuple[Points, list[Observation]]:
        """The last pass's result, and what each saw. `between` may change a result before the next pass gets it."""
        seen = []
        for step in passes:
            search = self.searches[step.level]
            seen.append(search.observe(region, points))
            points = search.correct(seen[-1], step.correction)
            if between and step is not passes[-1]:
                points = between(step, points)
        return points, seen

    def as_start(self, points: Points) -> Points:
        """A fitted shape, projected onto the first modes."""
        return self.shape.project(points, START_MODES)

    def fit(self, image: Image, start: Points, pins: Points | None = None) -> Face:
        """`pins`, (n, 2), are NaN where a point is free."""
        return self._face(image, start, self.passes, pins)[0]

    def follow(self, image: Image, points: Points, cached: Cached | None = None) -> tuple[Face, Cached | None]:
        """One tracking step: the face that was near `points` in the frame before, and what the next step may reuse."""
        return self._face(image, self.as_start(points), self.video_passes, None, cached)

    def fit_mirrored(self, image: Image, start: Points, pins: Points | None = None) -> Face:
        """A fit of the mirror image, if the model allows it, since that makes other mistakes."""
        if not self.parameters.mirrored:
            return self.fit(image, start, pins)
        pairs = list(self.parameters.scheme.mirror)

        def flip(points: Points) -> Points:
            return points[pairs] * (-1, 1) + (image.shape[1] - 1, 0)

        face = self.fit(image[:, ::-1], flip(start), None if pins is None else flip(pins))
        points = flip(face.points) if pins is None else np.where(np.isnan(pins), flip(face.points), pins)
        return copy.replace(face, points=points, point_confidence=face.point_confidence[pairs])

    def _face(
        self, image: Image, start: Points, passes: Sequence[Pass], pins: Points | None, cached: Cached | None = None
    ) -> tuple[Face, Cached | None]:
        region = Region(image, box_around(start), self.searches[passes[-1].level].level.size)
        if passes is self.video_passes:
            points, seen = self.run(region, start, passes)
        else:
            points, seen = self._run_on_photo(region, start, pins)
        odds = predict(self._head, video_features(passes, seen))
        height, width = image.shape[:2]
        if self.visibility:
            if cached and cached.age < REUSES and _is_unchanged(odds, cached.head_odds):
                cached = Cached(cached.head_odds, cached.network_odds, cached.age + 1)
            else:
                cached = Cached(odds, self.visibility.odds(region, self.shape.mean, points), 0)
            probabilities = _probabilities(odds, cached.network_odds, self.visibility.shares, points, width, height)
        else:
            probabilities = _probabilities(odds, odds, np.zeros_like(odds), points, width, height)
        if pins is not None:
            probabilities[1:][~np.isnan(pins[:, 0])] = 1
        return Face(points, float(probabilities[0]), probabilities[1:]), cached

    def _run_on_photo(self, region: Region, start: Points, pins: Points | None) -> tuple[Points, list[Observation]]:
        results = []

        def between(step: Pass, points: Points) -> Points:
            if step.averaged:
                results.append(points)
            # The first pass needs the pins to find the face. The others do better from an unbent shape.
            return self._pinned(points, pins) if pins is not None and step is self.passes[0] else points

        points, seen = self.run(region, start, self.passes, between)
        points = sum(results, points) / (1 + len(results))
        return points if pins is None else self._pinned(points, pins), seen

    def _pinned(self, points: Points, pins: Points) -> Points:
        """Put the pinned points in place, and move the others by their expected error.

        A fit's errors are correlated: if one point of the jaw was too high, so are its neighbours.
        """
        held, covariance = ~np.isnan(pins), self.parameters.one(ErrorCovariance).matrix
        to_picture = align_to(self.shape.mean, points)
        turn = to_picture[:, :2] / scale_of(to_picture)
        known = held.ravel()
        errors = ((pins - points) @ turn).ravel()[known]
        weights = np.linalg.lstsq(covariance[known][:, known], errors)[0]
        return np.where(held, pins, points + (weights @ covariance[known]).reshape(-1, 2) @ turn.T)


def video_features(passes: Sequence[Pass], seen: Sequence[Observation]) -> Floats:
    """What the confidence head reads."""
    return np.concatenate([each.features for step, each in zip(passes, seen, strict=True) if step.in_video])


def mean_of(first: Face, second: Face) -> Face:
    """Weighted by confidence, so that a fit that went astray does not spoil the other."""
    share = (second.confidence + TINY) / (first.confidence + second.confidence + 2 * TINY)
    return copy.replace(
        first,
        points=first.points + share * (second.points - first.points),
        confidence=first.confidence + share * (second.confidence - first.confidence),
        point_confidence=first.point_confidence + share * (second.point_confidence - first.point_confidence),
    )


class Visibility:
    """Runs a `ConfidenceNetwork`."""

    def __init__(self, component: ConfidenceNetwork, points: int) -> None:
        self.size, self.canvas = component.size, component.canvas
        self.shares = np.array([component.face_share] + [component.share] * points, np.float32)
        self.network = Network(component.layers)

    def odds(self, region: Region, mean: Points, points: Points) -> Floats:
        """The log-odds of a face, then that each point is visible."""
        to_picture, placed, _ = place_on_canvas(mean, points, self.size, self.canvas, self.canvas, False)
        maps = self.network(standardised(region.warp(to_picture, self.canvas, self.canvas), self.network.padding))
        return _read_maps(maps, placed, self.network.first, self.network.stride)


@kernel
def standardised(canvas: Image, border: int) -> Floats:
    """(height, width, 1), by the mean and the deviation of the canvas's middle, and with a border of zeros."""
    height, width = canvas.shape
    total, squares, count = np.int64(0), np.int64(0), 0
    for y in range(height // 5, height - height // 5):
        for x in range(width // 5, width - width // 5):
            level = np.int64(canvas[np.uint64(y), np.uint64(x)])
            total, squares, count = total + level, squares + level * level, count + 1
    mean = np.float32(total / count)
    gain = np.float32(1 / (np.sqrt(max(squares / count - (total / count) ** 2, 0.0)) + NOISE))
    result = np.zeros((height + 2 * border, width + 2 * border), np.float32)
    for y in range(height):
        for x in range(width):
            result[np.uint64(y + border), np.uint64(x + border)] = (np.float32(canvas[y, x]) - mean) * gain
    return result.reshape(height + 2 * border, width + 2 * border, 1)


@kernel
def _read_maps(maps: Floats, points: Points, first: float, stride: int) -> Floats:
    """The first map's mean, then each further map at its point, interpolated."""
    rows, columns = maps.shape[:2]
    odds = np.zeros(1 + len(points), np.float32)
    for row in range(rows):
        for column in range(columns):
            odds[0] += maps[row, column, 0] / (rows * columns)
    for i in range(len(points) if rows and columns else 0):
        x, y = (points[i, 0] - first) / stride, (points[i, 1] - first) / stride
        x, y = min(x, columns - 1.0) if x > 0 else 0.0, min(y, rows - 1.0) if y > 0 else 0.0  # NaN too is in bounds
        for row in range(int(y), min(int(y) + 2, rows)):
            for column in range(int(x), min(int(x) + 2, columns)):
                odds[1 + i] += (1 - abs(y - row)) * (1 - abs(x - column)) * maps[row, column, 1 + i]
    return odds


class LevelSearch:
    def __init__(self, shape: ShapeModel, level: Level, local_model: LocalModel | None = None) -> None:
        self.mean, self.level = shape.mean, level
        self.local_model = local_model or BoostedLocalModel(level)
        self.basis = shape_basis(shape, level.modes, level.size)
        self.columns = searched_columns(self.basis, level.points)

    def observe(self, region: Region, points: Points) -> Observation:
        """Search around `points`, and fit the shape model to what is found."""
        level = self.level
        to_picture, start, mean = place_on_canvas(
            self.mean, points, level.size, level.width, level.height, level.by_box
        )
        canvas = region.warp(to_picture, level.width, level.height)
        corners = window_corners(start, level.points, level.window, level.classifiers.reach, level.width, level.height)
        responses, context = self.local_model.respond(canvas, corners, start)
        peaks = (soft_peaks if level.weighted else best_positions)(responses, corners)
        fitted, parameters = fit_shape(mean, self.basis, level.points, self.columns, peaks)
        return Observation(fitted, gather_features(peaks, level.points, start, fitted, parameters, context), to_picture)

    def correct(self, seen: Observation, correction: MLP | None) -> Points:
        """The pass's result, in the picture."""
        if correction is None:
            return transform(seen.to_picture, seen.fitted)
        return _displace(seen.fitted, predict(correction, seen.features), self.level.size, seen.to_picture)


@kernel
def place_on_canvas(
    mean: Points, points: Points, size: int, width: int, height: int, by_box: bool
) -> tuple[Matrix, Points, Points]:
    """Stand `points` upright, `size` pixels large, in the middle of a canvas.

    Returns the transform from the canvas to the picture, and the points and the mean shape on the canvas.
    """
    to_mean = invert(align_to(mean, points))
    upright = transform(to_mean, points)
    left, top, side, _ = box_around(upright)
    scale = size / side if by_box else float(size)
    x, y = (width - 1 - scale * (2 * left + side)) / 2, (height - 1 - scale * (2 * top + side)) / 2
    to_canvas = similarity(scale, 0.0, x, y)
    on_canvas = transform(to_canvas, upright)
    return align_to(on_canvas, points), on_canvas, transform(to_canvas, mean)


@kernel
def _displace(fitted: Points, offsets: Floats, size: int, to_picture: Matrix) -> Points:
    moved = np.empty((len(fitted), 2))
    for i in range(len(fitted)):
        moved[i, 0], moved[i, 1] = fitted[i, 0] + size * offsets[2 * i], fitted[i, 1] + size * offsets[2 * i + 1]
    return transform(to_picture, moved)


@kernel
def gather_features(
    peaks: Peaks, points: NDArray[np.int64], start: Points, fitted: Points, parameters: Floats, context: Floats
) -> Floats:
    features = np.empty(POINT_FEATURES * len(points) + len(parameters) + len(context), np.float32)
    for i in range(len(points)):
        point, at = points[i], POINT_FEATURES * i
        x, y = peaks[i, X] - fitted[point, 0], peaks[i, Y] - fitted[point, 1]
        features[at], features[at + 1] = x, y
        features[at + 2] = peaks[i, XX] * x + peaks[i, XY] * y
        features[at + 3] = peaks[i, XY] * x + peaks[i, YY] * y
        features[at + 4], features[at + 5] = start[point, 0] - fitted[point, 0], start[point, 1] - fitted[point, 1]
        features[at + 6], features[at + 7], features[at + 8] = (
            peaks[i, SPREAD_X],
            peaks[i, SPREAD_Y],
            peaks[i, STRENGTH],
        )
    at = POINT_FEATURES * len(points)
    for i in range(len(parameters)):
        features[at + i] = parameters[i]
    for i in range(len(context)):
        features[at + len(parameters) + i] = context[i]
    return features


@kernel
def _is_unchanged(odds: Floats, before: Floats) -> bool:
    change = 0.0
    for i in range(len(odds)):
        change = max(change, abs(1 / (1 + np.exp(-odds[i])) - 1 / (1 + np.exp(-before[i]))))
    return odds[0] > SURE and change < NOTICEABLE


@kernel
def _probabilities(odds: Floats, others: Floats, shares: Floats, points: Points, width: int, height: int) -> np.ndarray:
    """The face's confidence, then each point's, with `shares` of the `others`. What is off the picture is not seen."""
    probabilities = np.empty(len(odds))
    for i in range(len(odds)):
        probabilities[i] = 1 / (1 + np.exp(-odds[i] - shares[i] * (others[i] - odds[i])))
    for i in range(len(points)):
        if not (-0.5 <= points[i, 0] <= width - 0.5 and -0.5 <= points[i, 1] <= height - 0.5):
            probabilities[1 + i] = 0
    return probabilities
