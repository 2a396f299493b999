"""What a face looks like in an overlay: its parts as curves, its points, its id and name.

The strokes are painted by our own kernels, anti-aliased and at sub-pixel positions. OpenCV draws only whole-pixel
widths, and its thick anti-aliased lines take longer than tracking the face.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import cycle

import cv2
import numpy as np

from facetrail.jit import kernel
from facetrail.model.face import DOUBTFUL, Face, Image, box_around
from facetrail.model.scheme import Scheme
from facetrail.video.lettering import lettering

Colour = tuple[int, int, int]

# Light enough for dark skin and backgrounds, and none of them red, which marks doubt.
PALETTE: tuple[Colour, ...] = (
    (86, 190, 255), (255, 214, 70), (190, 160, 255), (80, 235, 170), (255, 160, 215), (255, 176, 96),
)  # fmt: skip
POINT, DOUBT, TAG = (255, 255, 255), (255, 60, 48), (24, 24, 28)
FADED = 0.3  # the opacity of a curve near a doubtful point
TURNED = 0.8  # a head is turned well away if its normaliser has shrunk to this share of its length from the front

# In parts of the face's size, with a least size in pixels.
LINE_RADIUS, LEAST_LINE_RADIUS = 0.0036, 0.55
POINT_RADIUS, LEAST_POINT_RADIUS = 0.006, 0.85
TAG_HEIGHT, LEAST_TAG_HEIGHT = 0.11, 12

# Y, U and V in limited range from R, G and B, by BT.601. Other matrices shift these colours only slightly.
RGB_TO_YUV = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112.0], [112.0, -93.786, -18.214]]) / 255

# A stroke is a row: a line with round ends, hollow within HOLE of its axis, in the colour numbered COLOUR.
X0, Y0, X1, Y1, RADIUS, HOLE, OPACITY, COLOUR = range(8)
STEPS = 4  # strokes between two landmarks
SHARP = 0.3  # the cosine of a turn beyond which a curve keeps its corner, as at the ends of an eye


def part_colours(scheme: Scheme) -> dict[str, Colour]:
    """A colour for each curve. Curves that mirror each other, such as the two eyes, share one."""
    palette = cycle(PALETTE)
    by_points: dict[frozenset[int], Colour] = {}
    for curve in scheme.curves.values():
        twin = frozenset(scheme.mirror[point] for point in curve) if scheme.mirror else None
        by_points[frozenset(curve)] = by_points[twin] if twin in by_points else next(palette)
    return {name: by_points[frozenset(curve)] for name, curve in scheme.curves.items()}


def draw_faces(rgb: Image, faces: Iterable[Face], scheme: Scheme) -> None:
    """Draw in place on a (height, width, 3) array."""
    Painter(scheme).draw_rgb(rgb, faces)


class Painter:
    """Draws the faces of one scheme, touching no pixel away from them. `names` are shown after the ids."""

    def __init__(self, scheme: Scheme, names: Mapping[int, str] | None = None) -> None:
        self._points = len(scheme)
        self._labels = {face: f"{face} {name}" for face, name in (names or {}).items()}
        colours = np.array([POINT, DOUBT, TAG, *part_colours(scheme).values()], float)
        self._rgb = colours.T.copy()
        self._yuv = RGB_TO_YUV @ self._rgb + [[16], [128], [128]]
        spans = [(*span, colour) for colour, curve in enumerate(scheme.curves.values(), 3) for span in _spans(curve)]
        self._spans = np.array(spans, np.int64).reshape(-1, 5)
        self._sides, self._normaliser = None, list(scheme.normaliser)
        if scheme.head.shape_3d and scheme.mirror:
            frontal = np.array(scheme.head.shape_3d)[:, :2].copy()
            self._sides = np.sign(frontal[:, 0] - frontal[list(scheme.mirror), 0])  # 0 on the middle line
            self._frontal_span = math.dist(*frontal[self._normaliser]) / box_around(frontal)[2]

    def warm_up(self) -> None:
        """Load the kernels now, not when the first face appears."""
        self.draw_rgb(np.zeros((2, 2, 3), np.uint8), [Face(np.zeros((self._points, 2)), 1, np.ones(self._points))])

    def draw_rgb(self, rgb: Image, faces: Iterable[Face]) -> None:
        self._draw([rgb[..., channel] for channel in range(3)], self._rgb, (1.0, 1.0, 1.0), faces)

    def draw_yuv(self, planes: Sequence[Image], faces: Iterable[Face]) -> None:
        """`planes` are Y, U and V in limited range, the last two at half size."""
        self._draw(planes, self._yuv, (1.0, 0.5, 0.5), faces)

    def _draw(
        self, planes: Sequence[Image], values: np.ndarray, scales: Sequence[float], faces: Iterable[Face]
    ) -> None:
        for face in faces:
            if face.points.shape != (self._points, 2) or face.point_confidence.shape != (self._points,):
                raise ValueError(f"expected {self._points} points with a confidence each, as in the scheme")
            x, y, size, _ = box_around(face.points)
            if not abs(x) + abs(y) + size < 1e7:
                continue
            marks = self._strokes(face, size)
            tag_height = 2 * round(min(max(size * TAG_HEIGHT, LEAST_TAG_HEIGHT), 400) / 2)
            for plane, value, scale in zip(planes, values, scales, strict=True):
                _paint(plane, marks, value, scale)
                tag = _tag(self._labels.get(face.id) or str(face.id), tag_height, scale, value[2], value[0])
                _paste(plane, tag, round(x / 2) * 2 * scale, round(y / 2 - tag_height * 0.7) * 2 * scale)

    def _strokes(self, face: Face, size: float) -> np.ndarray:
        """Curves, then a dot for each point. A doubtful point is a red ring, and its curve fades."""
        points = np.array(face.points, np.float64, order="C")
        doubtful = face.point_confidence < DOUBTFUL
        line_radius = max(size * LINE_RADIUS, LEAST_LINE_RADIUS)
        radius = max(size * POINT_RADIUS, LEAST_POINT_RADIUS)
        opacity = np.where(doubtful, FADED, 1.0)
        if doubtful.any():
            opacity[doubtful & self._far_side(points, size, face.point_confidence)] = 0
        curves = _curve_strokes(points, self._spans, opacity, line_radius)
        styles = np.array([[radius, -1, 1, 0], [2 * radius, 1.1 * radius, 1, 1]])  # RADIUS, HOLE, OPACITY, COLOUR
        dots = np.concatenate([points, points, styles[doubtful.astype(int)]], axis=1)
        return np.concatenate([curves, dots[opacity > 0]])

    def _far_side(self, points: np.ndarray, size: float, confidence: np.ndarray) -> np.ndarray:
        """The points on the far side of a head that is turned well away. Drawn, they would clutter the near side."""
        if self._sides is None or math.dist(*points[self._normaliser]) > TURNED * self._frontal_span * size:
            return np.zeros(len(points), bool)
        return self._sides == -np.sign(confidence @ self._sides)


def _spans(curve: Sequence[int]) -> list[tuple[int, ...]]:
    """Each step of a curve with the points before and after it."""
    closed = len(curve) > 2 and curve[0] == curve[-1]
    padded = (curve[-2], *curve, curve[1]) if closed else (*curve[:1], *curve, *curve[-1:])
    return [padded[step : step + 4] for step in range(len(curve) - 1)]


@lru_cache(maxsize=512)
def _tag(text: str, height: int, scale: float, paper: float, ink: float) -> Image:
    """One plane of text on a dark label."""
    mask = lettering(text)
    width = 2 * round(height * mask.shape[1] / mask.shape[0] / 2)
    cover = cv2.resize(mask, (int(width * scale), int(height * scale)), interpolation=cv2.INTER_AREA) / 255
    return np.rint(paper + cover * (ink - paper)).astype(np.uint8)


def _paste(plane: Image, tag: Image, x: float, y: float) -> None:
    """Paste at x, y, or as near to it as keeps the tag in the picture."""
    tag = tag[: plane.shape[0], : plane.shape[1]]
    left = min(max(int(x), 0), plane.shape[1] - tag.shape[1])
    top = min(max(int(y), 0), plane.shape[0] - tag.shape[0])
    plane[top : top + tag.shape[0], left : left + tag.shape[1]] = tag


@kernel
def _curve_strokes(points: np.ndarray, spans: np.ndarray, opacity: np.ndarray, radius: float) -> np.ndarray:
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
def _paint(plane: np.ndarray, strokes: np.ndarray, values: np.ndarray, scale: float) -> None:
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
