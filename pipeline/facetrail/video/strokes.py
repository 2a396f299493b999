"""Anti-aliased curves and dots at sub-pixel positions, painted into one plane of a picture.

OpenCV draws only whole-pixel widths, and its thick anti-aliased lines take longer than tracking the face.
"""

import math

import numpy as np

from facetrail.jit import kernel

# A stroke is a row: a line with round ends, hollow within HOLE of its axis, in the colour numbered COLOUR.
X0, Y0, X1, Y1, RADIUS, HOLE, OPACITY, COLOUR = range(8)
STEPS = 4  # strokes between two landmarks
SHARP = 0.3  # the cosine of a turn beyond which a curve keeps its corner, as at the ends of an eye


@kernel
def curve_strokes(points: np.ndarray, spans: np.ndarray, opacity: np.ndarray, radius: float) -> np.ndarray:
    """Cubic Hermite curves through the points. A row of `spans` is: the point before, from, to, after, the colour."""
    strokes = np.empty((len(spans) * STEPS, 8))
    for number in range(len(spans)):
        before, start, end, after = spans[number, 0], spans[number, 1], spans[number, 2], spans[number, 3]
        x, y = points[start, 0], points[start, 1]
        dx, dy = points[end, 0] - x, points[end, 1] - y
        out_x, out_y = _tangent(dx, dy, x - points[before, 0], y - points[before, 1])
        in_x, in_y = _tangent(dx, dy, points[after, 0] - points[end, 0], points[after, 1] - points[end, 1])
        last_x, last_y = x, y
        for step in range(STEPS):
            t = (step + 1) / STEPS
            chord, leaving, arriving = t * t * (3 - 2 * t), t * (1 - t) * (1 - t), t * t * (t - 1)
            stroke = strokes[number * STEPS + step]
            stroke[X0], stroke[Y0] = last_x, last_y
            last_x = x + chord * dx + leaving * out_x + arriving * in_x
            last_y = y + chord * dy + leaving * out_y + arriving * in_y
            stroke[X1], stroke[Y1], stroke[RADIUS], stroke[HOLE] = last_x, last_y, radius, -1.0
            stroke[OPACITY], stroke[COLOUR] = opacity[start if 2 * step < STEPS else end], spans[number, 4]
    return strokes


@kernel
def _tangent(dx: float, dy: float, next_dx: float, next_dy: float) -> tuple[float, float]:
    """As long as the chord, and halfway between its direction and its neighbour's."""
    length, next_length = math.sqrt(dx * dx + dy * dy), math.sqrt(next_dx * next_dx + next_dy * next_dy)
    if not dx * next_dx + dy * next_dy > SHARP * length * next_length:
        return dx, dy
    return (dx + next_dx * length / next_length) / 2, (dy + next_dy * length / next_length) / 2


@kernel
def paint(plane: np.ndarray, strokes: np.ndarray, values: np.ndarray, scale: float) -> None:
    """Blend strokes into a plane that has `scale` pixels for each of the picture's. `values` is indexed by colour.

    Strokes may lie anywhere, or be NaN.
    """
    height, width = plane.shape
    shift = (scale - 1) / 2
    for number in range(len(strokes)):
        stroke = strokes[number]
        x0, y0 = stroke[X0] * scale + shift, stroke[Y0] * scale + shift
        dx, dy = (stroke[X1] - stroke[X0]) * scale, (stroke[Y1] - stroke[Y0]) * scale
        reach, hole = stroke[RADIUS] * scale + 0.5, stroke[HOLE] * scale - 0.5
        if not abs(x0) + abs(y0) + abs(dx) + abs(dy) + reach < 1e7:
            continue
        value, opacity = values[int(stroke[COLOUR])], stroke[OPACITY]
        inverse = 1 / (dx * dx + dy * dy + 1e-12)
        # Where a stroke carries on from the one before, that one has painted the round end that they share.
        before = strokes[number - 1]
        joined = number > 0 and dx * dx + dy * dy > 0 and before[X1] == stroke[X0] and before[Y1] == stroke[Y0]
        left, right = max(0, math.ceil(x0 + min(dx, 0.0) - reach)), min(width, int(x0 + max(dx, 0.0) + reach) + 1)
        top, bottom = max(0, math.ceil(y0 + min(dy, 0.0) - reach)), min(height, int(y0 + max(dy, 0.0) + reach) + 1)
        for y in range(top, bottom):
            for x in range(left, right):
                cover = _cover(x - x0, y - y0, dx, dy, inverse, reach, hole)
                if cover > 0:
                    if joined:
                        done = opacity * _cover(x - x0, y - y0, 0.0, 0.0, 0.0, reach, hole)
                        cover = (opacity * cover - done) / (1.000001 - done)
                    else:
                        cover *= opacity
                    plane[y, x] = int(plane[y, x] + max(cover, 0.0) * (value - plane[y, x]) + 0.5)


@kernel
def _cover(x: float, y: float, dx: float, dy: float, inverse: float, reach: float, hole: float) -> float:
    """How much of the pixel at x, y a stroke from the origin to dx, dy covers."""
    along = min(max((x * dx + y * dy) * inverse, 0.0), 1.0)
    off_x, off_y = x - along * dx, y - along * dy
    squared = off_x * off_x + off_y * off_y
    if squared >= reach * reach:
        return 0.0
    distance = math.sqrt(squared)
    return min(reach - distance, distance - hole, 1.0)
