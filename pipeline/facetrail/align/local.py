"""Local models: how much each position near a landmark looks like it."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from facetrail.align.channels import Integrals, cell_means, integral_channels
from facetrail.align.haar import Placed, place_features
from facetrail.align.vector import vote_adder
from facetrail.jit import kernel, long_kernel
from facetrail.model.classifiers import FIELDS
from facetrail.model.face import Image, Points
from facetrail.model.hierarchy import TILE, Level

Corners = NDArray[np.int64]  # (m, 2): x and y of each search window's first position
Responses = NDArray[np.int16]  # (m, window, window): higher is more like the landmark

add_tile_votes = vote_adder(TILE, TILE)


class LocalModel(Protocol):
    def respond(self, canvas: Image, corners: Corners, shape: Points) -> tuple[Responses, NDArray[np.float32]]:
        """The responses of a level's points, and whatever else the correction should see of the canvas.

        `shape` is the current shape on the canvas, for models that look along its normals.
        """


class BoostedLocalModel:
    """The paper's local model: a Real AdaBoost classifier for each landmark."""

    def __init__(self, level: Level) -> None:
        self.level = level
        self.placed = place_features(level.classifiers.features.reshape(-1, FIELDS), level.height, level.width)

    def respond(self, canvas: Image, corners: Corners, shape: Points) -> tuple[Responses, NDArray[np.float32]]:
        level, classifiers = self.level, self.level.classifiers
        grids = level.cells, level.cell, level.quadrant
        return read_canvas(canvas, classifiers.channels, corners, level.window, self.placed, classifiers.tables, *grids)


@long_kernel
def read_canvas(
    canvas: Image,
    channels: int,
    corners: Corners,
    window: int,
    placed: Placed,
    tables: NDArray[np.int8],
    cells: int,
    cell: int,
    quadrant: int,
) -> tuple[Responses, NDArray[np.float32]]:
    """The responses, and the channels' means over the face's cells and then over each window's quadrants."""
    integrals = integral_channels(canvas, channels)
    height, width = canvas.shape
    near = 2 if quadrant else 0
    whole, each = channels * cells * cells, channels * near * near
    means = np.empty(whole + each * len(corners), np.float32)
    cell_means(integrals, width // 2, height // 2, cells, cell, means)
    for i in range(len(corners)):
        x, y = corners[i, 0] + window // 2, corners[i, 1] + window // 2
        cell_means(integrals, x, y, near, quadrant, means[whole + each * i :])
    return classify_windows(integrals, corners, window, placed, tables), means


@kernel
def classify_windows(
    integrals: Integrals, corners: Corners, window: int, placed: Placed, tables: NDArray[np.int8]
) -> Responses:
    """Every window lies at least the classifiers' reach inside the canvas."""
    width, length = integrals.shape[2], tables.shape[1]
    responses = np.empty((len(corners), window, window), np.int16)
    votes = np.empty((TILE, TILE), np.int16)
    for point in range(len(corners)):
        for top in range(0, window, TILE):
            for left in range(0, window, TILE):
                at = (corners[point, 1] + top) * width + corners[point, 0] + left
                votes.fill(0)
                for weak in range(point * length, (point + 1) * length):
                    add_tile_votes(integrals, at, width, placed, tables, weak, votes)
                for y in range(TILE):
                    for x in range(TILE):
                        responses[point, np.uint64(top + y), np.uint64(left + x)] = votes[y, x]
    return responses
