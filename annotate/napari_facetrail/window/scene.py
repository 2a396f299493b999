"""What is showing, as the arrays that napari's layers take. napari counts row, column where we count x, y."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from facetrail.model.face import Image
from facetrail.model.scheme import Scheme
from facetrail.video.drawing import part_colours
from facetrail_training.labels.project import AnnotatedFace
from napari_facetrail.editing.edits import doubtful

Colours = NDArray[np.float64]  # (count, 4) RGBA, 0 to 1

WHITE, BLACK, CLEAR = (1.0, 1.0, 1.0, 1.0), (0.0, 0.0, 0.0, 0.8), (0.0, 0.0, 0.0, 0.0)
ALARM = (1.0, 0.15, 0.15, 1.0)
DIMMED = 0.5  # the opacity of faces other than the current one
DOT, LARGE_DOT, RING = 7.0, 11.0, 22.0  # screen pixels


@dataclass(frozen=True, eq=False)
class Scene:
    """`source` is equal for the frames of one video. `face` and `point` are the current ones, if editing."""

    source: object
    image: Image
    scheme: Scheme
    faces: Sequence[AnnotatedFace]
    face: int | None = None
    point: int | None = None


@dataclass(frozen=True, eq=False)
class Markers:
    places: NDArray[np.float64]
    sizes: NDArray[np.float64]
    symbols: NDArray[np.str_]
    fills: Colours
    borders: Colours


def point_colours(scheme: Scheme) -> Colours:
    colours = np.tile(WHITE, (len(scheme), 1))
    for part, colour in part_colours(scheme).items():
        colours[list(scheme.curves[part]), :3] = np.array(colour) / 255
    return colours


def segments(scheme: Scheme) -> tuple[NDArray[np.intp], Colours]:
    """The two points that each piece of a curve joins, and its colour."""
    colours = part_colours(scheme)
    pieces = [(pair, colours[part]) for part, curve in scheme.curves.items() for pair in pairwise(curve)]
    ends = np.array([pair for pair, _ in pieces], np.intp).reshape(-1, 2)
    return ends, np.array([(*colour, 255) for _, colour in pieces]).reshape(-1, 4) / 255


def markers(scene: Scene) -> Markers:
    """Pinned points are squares, hidden ones crosses, and doubtful ones large and red; the current one has a ring."""
    colours = point_colours(scene.scheme)
    rows = []
    for index, face in enumerate(scene.faces):
        unsure = doubtful(face)
        fade = (1, 1, 1, 1 if scene.face in (index, None) else DIMMED)
        for point in np.flatnonzero(face.placed):
            if face.hidden[point]:
                style = LARGE_DOT, "x", colours[point], BLACK
            elif face.pinned[point]:
                style = DOT + 2, "square", colours[point], WHITE
            elif unsure[point]:
                style = LARGE_DOT, "disc", np.array(ALARM), WHITE
            else:
                style = DOT, "disc", colours[point], BLACK
            size, symbol, fill, border = style
            rows.append((face.points[point, ::-1], size, symbol, fill * fade, np.multiply(border, fade)))
        if index == scene.face and scene.point is not None and face.placed[scene.point]:
            rows.append((face.points[scene.point, ::-1], RING, "disc", np.array(CLEAR), np.array(WHITE)))
    places, sizes, symbols, fills, borders = map(np.array, zip(*rows, strict=True) if rows else [()] * 5)
    return Markers(places.reshape(-1, 2), sizes, symbols, fills, borders)


def curves(scene: Scene) -> tuple[NDArray[np.float64], Colours]:
    """(count, 2, 2) starts and directions, and their colours."""
    ends, colours = segments(scene.scheme)
    lines = np.array([face.points[ends] for face in scene.faces]).reshape(-1, 2, 2)[..., ::-1]
    fades = [(1, 1, 1, 1 if scene.face in (index, None) else DIMMED) for index in range(len(scene.faces))]
    drawn = ~np.isnan(lines).any(axis=(1, 2))
    vectors = np.stack([lines[:, 0], lines[:, 1] - lines[:, 0]], axis=1)
    return vectors[drawn], np.array([colours * fade for fade in fades]).reshape(-1, 4)[drawn]
