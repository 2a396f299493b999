"""What a face looks like in an overlay: its parts as curves, its points, its id."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import cycle

import cv2
import numpy as np

from facetrail.model.face import DOUBTFUL, Face, Image, box_around
from facetrail.model.scheme import Scheme
from facetrail.video import strokes

Colour = tuple[int, int, int]

# Light enough for dark skin and backgrounds, and none of them red, which marks doubt.
PALETTE: tuple[Colour, ...] = (
    (86, 190, 255), (255, 214, 70), (190, 160, 255), (80, 235, 170), (255, 160, 215), (255, 176, 96),
)  # fmt: skip
POINT, DOUBT, TAG = (255, 255, 255), (255, 60, 48), (24, 24, 28)
FADED = 0.3  # the opacity of a curve near a doubtful point

# In parts of the face's size, with a least size in pixels.
LINE_RADIUS, LEAST_LINE_RADIUS = 0.0036, 0.55
POINT_RADIUS, LEAST_POINT_RADIUS = 0.006, 0.85
TAG_HEIGHT, LEAST_TAG_HEIGHT = 0.11, 12

# Y, U and V in limited range from R, G and B, by BT.601. Other matrices shift these colours only slightly.
RGB_TO_YUV = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112.0], [112.0, -93.786, -18.214]]) / 255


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
    """Draws the faces of one scheme, touching no pixel away from them."""

    def __init__(self, scheme: Scheme) -> None:
        self._points = len(scheme)
        colours = np.array([POINT, DOUBT, TAG, *part_colours(scheme).values()], float)
        self._rgb = colours.T.copy()
        self._yuv = RGB_TO_YUV @ self._rgb + [[16], [128], [128]]
        spans = [(*span, colour) for colour, curve in enumerate(scheme.curves.values(), 3) for span in _spans(curve)]
        self._spans = np.array(spans, np.int64).reshape(-1, 5)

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
                strokes.paint(plane, marks, value, scale)
                tag = _tag(face.id, tag_height, scale, value[2], value[0])
                _paste(plane, tag, round(x / 2) * 2 * scale, round(y / 2 - tag_height * 0.7) * 2 * scale)

    def _strokes(self, face: Face, size: float) -> np.ndarray:
        """Curves, then a dot for each point. A doubtful point is a red ring, and its curve fades."""
        points = np.array(face.points, np.float64, order="C")
        doubtful = face.point_confidence < DOUBTFUL
        line_radius = max(size * LINE_RADIUS, LEAST_LINE_RADIUS)
        radius = max(size * POINT_RADIUS, LEAST_POINT_RADIUS)
        curves = strokes.curve_strokes(points, self._spans, np.where(doubtful, FADED, 1.0), line_radius)
        looks = np.array([[radius, -1, 1, 0], [2 * radius, 1.1 * radius, 1, 1]])  # RADIUS, HOLE, OPACITY, COLOUR
        return np.concatenate([curves, np.concatenate([points, points, looks[doubtful.astype(int)]], axis=1)])


def _spans(curve: Sequence[int]) -> list[tuple[int, ...]]:
    """Each step of a curve with the points before and after it."""
    closed = len(curve) > 2 and curve[0] == curve[-1]
    padded = (curve[-2], *curve, curve[1]) if closed else (*curve[:1], *curve, *curve[-1:])
    return [padded[step : step + 4] for step in range(len(curve) - 1)]


@lru_cache(maxsize=512)
def _tag(face_id: int, height: int, scale: float, paper: float, ink: float) -> Image:
    """One plane of a face's id on a dark label."""
    text, font = str(face_id), cv2.FONT_HERSHEY_SIMPLEX
    (text_width, text_height), _ = cv2.getTextSize(text, font, 2, 4)
    margin = text_height // 4
    mask = np.zeros((text_height + 2 * margin, text_width + 2 * margin), np.uint8)
    cv2.putText(mask, text, (margin, text_height + margin // 2), font, 2, (255,), 4, cv2.LINE_AA)
    width = 2 * round(height * mask.shape[1] / mask.shape[0] / 2)
    cover = cv2.resize(mask, (int(width * scale), int(height * scale)), interpolation=cv2.INTER_AREA) / 255
    return np.rint(paper + cover * (ink - paper)).astype(np.uint8)


def _paste(plane: Image, tag: Image, x: float, y: float) -> None:
    """Paste at x, y, or as near to it as keeps the tag in the picture."""
    tag = tag[: plane.shape[0], : plane.shape[1]]
    left = min(max(int(x), 0), plane.shape[1] - tag.shape[1])
    top = min(max(int(y), 0), plane.shape[0] - tag.shape[0])
    plane[top : top + tag.shape[0], left : left + tag.shape[1]] = tag
