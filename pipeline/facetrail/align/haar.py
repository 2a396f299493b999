"""Haar features on integral images."""

import numpy as np
from numpy.typing import NDArray

from facetrail.align.vector import PLACED_FIELDS, PLACED_LOW, PLACED_SHIFT, PLACED_WEIGHT
from facetrail.jit import kernel
from facetrail.model.classifiers import BINS, CHANNEL, FIRST, LOW, SHIFT, WEIGHT

Placed = NDArray[np.int32]  # (features, PLACED_FIELDS)


@kernel
def place_features(features: NDArray[np.int16], height: int, width: int) -> Placed:
    """Turn the boxes of (features, FIELDS) into offsets within integral images of this size."""
    placed = np.empty((len(features), PLACED_FIELDS), np.int32)
    for i in range(len(features)):
        for corner in range(8):
            box = FIRST + corner // 4 * 4
            x, y = features[i, box + corner % 2 * 2], features[i, box + 1 + corner // 2 % 2 * 2]
            placed[i, corner] = (features[i, CHANNEL] * height + y) * width + x
        placed[i, PLACED_WEIGHT], placed[i, PLACED_LOW] = features[i, WEIGHT], features[i, LOW]
        placed[i, PLACED_SHIFT] = features[i, SHIFT]
    return placed


@kernel
def feature_value(integrals: NDArray[np.uint16], at: int, placed: Placed, i: int) -> int:
    """One feature at one position of flat integral images: what the vector code computes at many."""
    first = second = 0
    for corner, sign in enumerate((1, -1, -1, 1)):
        first += sign * int(integrals[np.uint64(at + placed[i, corner])])
        second += sign * int(integrals[np.uint64(at + placed[i, 4 + corner])])
    return np.int16(first + second * placed[i, PLACED_WEIGHT] - placed[i, PLACED_LOW])  # type: ignore[return-value]


@kernel
def feature_bin(integrals: NDArray[np.uint16], at: int, placed: Placed, i: int) -> int:
    return min(max(feature_value(integrals, at, placed, i) >> placed[i, PLACED_SHIFT], 0), BINS - 1)
