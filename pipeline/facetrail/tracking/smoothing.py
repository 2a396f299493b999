"""Steadying the points without flattening what moves.

A fit is compared with an estimate from its neighbours in time. Of the difference, what is as small as noise is
dropped and what is larger is kept: first for the head as a whole, then for each point. So a still face is
smoothed hard, while a blink or a word passes almost untouched.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from facetrail.jit import kernel
from facetrail.model.face import Face, Points
from facetrail.model.shape import align_to, transform

LOOK_AHEAD = 6  # frames
WIDTH = 0.05  # seconds: the sigma of the window over which a file's frames are averaged
SETTLING = 0.15  # seconds: the time constant of the causal filter on a still face
# Movements of these sizes are half kept. The unit is the points' root mean square distance from their centre.
HEAD_NOISE, POINT_NOISE = 0.035, 0.007
CAUSAL_HEAD_NOISE = 0.015  # lower, since here what is dropped becomes lag


@kernel
def keep_movement(fit: Points, estimate: Points, head_noise: float, least: float) -> Points:
    """Move `estimate` towards `fit`: all the way where they differ by more than noise, and by `least` elsewhere."""
    count, moved = len(fit), transform(align_to(estimate, fit), estimate)
    x = y = squares = shift = 0.0
    for i in range(count):
        x, y, squares = (
            x + fit[i, 0] / count,
            y + fit[i, 1] / count,
            squares + (fit[i, 0] ** 2 + fit[i, 1] ** 2) / count,
        )
        shift += ((moved[i, 0] - estimate[i, 0]) ** 2 + (moved[i, 1] - estimate[i, 1]) ** 2) / count
    unit = max(squares - x * x - y * y, 1e-6)
    head = 1 - (1 - least) / (1 + (shift / unit / head_noise**2) ** 2)
    for i in range(count):
        across, down = fit[i, 0] - moved[i, 0], fit[i, 1] - moved[i, 1]
        own = 1 - (1 - least) / (1 + ((across**2 + down**2) / unit / POINT_NOISE**2) ** 2)
        moved[i, 0] = estimate[i, 0] + head * (moved[i, 0] - estimate[i, 0]) + own * across
        moved[i, 1] = estimate[i, 1] + head * (moved[i, 1] - estimate[i, 1]) + own * down
    return moved


@kernel
def local_line(times: NDArray[np.float64], shapes: NDArray[np.float64], now: float) -> Points:
    """The value at `now` of a line fitted through the shapes nearby. Unlike a mean, it has no lag at a track's ends."""
    total = first = second = 0.0
    weights = np.empty(len(times))
    for k in range(len(times)):
        offset = (times[k] - now) / WIDTH
        weights[k] = np.exp(-offset * offset / 2)
        total, first, second = total + weights[k], first + weights[k] * offset, second + weights[k] * offset * offset
    second += 1e-6
    estimate = np.zeros(shapes.shape[1:])
    for k in range(len(times)):
        weight = weights[k] * (second - first * (times[k] - now) / WIDTH) / (total * second - first * first)
        for i in range(len(estimate)):
            estimate[i, 0] += weight * shapes[k, i, 0]
            estimate[i, 1] += weight * shapes[k, i, 1]
    return estimate


def smooth[Item](
    items: Iterable[Item], time_of: Callable[[Item], float], faces_of: Callable[[Item], list[Face]]
) -> Iterator[tuple[Item, list[Face]]]:
    """Each item with its faces smoothed without lag, LOOK_AHEAD items after it came."""
    waiting: deque[Item] = deque()
    window: deque[tuple[float, dict[int, Points]]] = deque(maxlen=2 * LOOK_AHEAD + 1)

    def smoothed(face: Face, now: float) -> Face:
        times, shapes = zip(*((time, seen[face.id]) for time, seen in window if face.id in seen), strict=True)
        estimate = local_line(np.array(times, float), np.array(shapes, float), now)
        points = keep_movement(np.ascontiguousarray(face.points, float), estimate, HEAD_NOISE, 0.0)
        return replace(face, points=points)

    def finish(item: Item) -> tuple[Item, list[Face]]:
        return item, [smoothed(face, float(time_of(item))) for face in faces_of(item)]

    for item in items:
        waiting.append(item)
        window.append((time_of(item), {face.id: face.points for face in faces_of(item)}))
        if len(waiting) > LOOK_AHEAD:
            yield finish(waiting.popleft())
    yield from map(finish, waiting)


class CausalSmoother:
    """For live use: the estimate is the last result."""

    def __init__(self) -> None:
        self.time = -math.inf
        self.last: dict[int, Points] = {}

    def update(self, faces: list[Face], time: float) -> list[Face]:
        least = 1 - math.exp((self.time - time) / SETTLING)
        self.time, before = time, self.last
        self.last = {
            face.id: keep_movement(face.points, before.get(face.id, face.points), CAUSAL_HEAD_NOISE, least)
            for face in faces
        }
        return [replace(face, points=self.last[face.id].copy()) for face in faces]
