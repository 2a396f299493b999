"""From a start to a fitted face: the passes, coarse to fine, and then the judge."""

from collections.abc import Sequence

import numpy as np

from facetrail.align.correction import regress
from facetrail.align.pins import hold_pins
from facetrail.align.region import Region
from facetrail.align.search import LevelSearch, LocalModel
from facetrail.jit import kernel
from facetrail.model.face import Face, Image, Points, box_around
from facetrail.model.hierarchy import Pass
from facetrail.model.parameters import Parameters

# Fed its own output frame after frame, a learned correction drifts; a start made of a few modes cannot.
START_MODES = 10
TINY = 1e-12  # keeps a confidence of 0 or 1 from dividing by zero


class Aligner:
    """Its callers have checked the picture and the points."""

    def __init__(self, parameters: Parameters, local_models: Sequence[LocalModel] | None = None) -> None:
        self.parameters, self.shape = parameters, parameters.shape
        self.searches = [
            LevelSearch(self.shape, level, local_models[index] if local_models else None)
            for index, level in enumerate(parameters.levels)
        ]
        self._video_passes = [step for step in parameters.passes if step.in_video]

    def plain(self, points: Points) -> Points:
        """A fitted shape, made fit to start from."""
        return self.shape.project(points, START_MODES)

    def fit(self, image: Image, start: Points, pins: Points | None = None) -> Face:
        return self._run(image, start, self.parameters.passes, pins)

    def follow(self, image: Image, points: Points) -> Face:
        """One tracking step: the face that was near `points` in the frame before."""
        return self._run(image, self.plain(points), self._video_passes)

    def second_opinion(self, image: Image, start: Points, pins: Points | None = None) -> Face:
        """A fit of the mirror image, if the model allows it, since that makes other mistakes."""
        if not self.parameters.mirrored:
            return self.fit(image, start, pins)
        pairs = list(self.parameters.scheme.mirror)

        def flip(points: Points) -> Points:
            return points[pairs] * (-1, 1) + (image.shape[1] - 1, 0)

        face = self.fit(image[:, ::-1], flip(start), None if pins is None else flip(pins))
        points = flip(face.points) if pins is None else np.where(np.isnan(pins), flip(face.points), pins)
        return Face(points, face.confidence, face.point_confidence[pairs])

    def _run(self, image: Image, points: Points, passes: Sequence[Pass], pins: Points | None = None) -> Face:
        parameters, evidence = self.parameters, []
        region = Region(image, box_around(points), parameters.levels[-1].size)
        for step in passes:
            search = self.searches[step.level]
            seen = search.observe(region, points)
            points = search.correct(seen, step.correction)
            # The first pass needs the pins to find the face. The others judge better from an unbent shape.
            if pins is not None and step in (passes[0], passes[-1]):
                points = hold_pins(points, pins, self.shape.mean, parameters.error_covariance)
            if step.in_video:
                evidence.append(seen.evidence)
        odds = regress(parameters.judge, np.concatenate(evidence))
        probabilities = _probabilities(odds, points, image.shape[1], image.shape[0])
        if pins is not None:
            probabilities[1:][~np.isnan(pins[:, 0])] = 1
        return Face(points, float(probabilities[0]), probabilities[1:])


def mean_of(first: Face, second: Face) -> Face:
    """Weighted by confidence, so that a fit that went astray does not spoil the other."""
    share = (second.confidence + TINY) / (first.confidence + second.confidence + 2 * TINY)
    return Face(
        first.points + share * (second.points - first.points),
        first.confidence + share * (second.confidence - first.confidence),
        first.point_confidence + share * (second.point_confidence - first.point_confidence),
    )


@kernel
def _probabilities(odds: np.ndarray, points: Points, width: int, height: int) -> np.ndarray:
    """The face's confidence, then each point's. What lies outside the picture is not seen."""
    probabilities = np.empty(len(odds))
    for i in range(len(odds)):
        probabilities[i] = 1 / (1 + np.exp(-odds[i]))
    for i in range(len(points)):
        if not (-0.5 <= points[i, 0] <= width - 0.5 and -0.5 <= points[i, 1] <= height - 0.5):
            probabilities[1 + i] = 0
    return probabilities
