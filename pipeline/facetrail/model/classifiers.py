"""Boosted classifiers: sums of look-up tables over Haar features."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facetrail.model.checks import require, require_array, require_int

BINS = 16
VOTES_PER_UNIT = 64  # tables hold Real AdaBoost's half log-odds in int8
BRIGHTEST = 127  # channels have 7 bits, so that box sums fit int16
MOST_CHANNELS = 5
LONGEST_REACH = 32
CASCADE_STEP = 8  # the detector tests whether to give up after this many weak classifiers

# A feature is a row of int16. Its value is the sum over its first box plus WEIGHT times that over its second, and its
# bin is (value - LOW) >> SHIFT. A box is left, top, right, bottom, and covers left < x <= right, top < y <= bottom.
CHANNEL, FIRST, SECOND, WEIGHT, LOW, SHIFT, FIELDS = 0, 1, 5, 9, 10, 11, 12


@dataclass(frozen=True, eq=False)
class Classifiers:
    """Several strong classifiers of equal length."""

    features: NDArray[np.int16]  # (strong, weak, FIELDS)
    tables: NDArray[np.int8]  # (strong, weak, BINS)
    channels: int
    reach: int  # no box's corner is further from the position that is classified

    def __post_init__(self) -> None:
        require_int("channels", self.channels, 1, MOST_CHANNELS)
        require_int("reach", self.reach, 1, LONGEST_REACH)
        require_array("features", self.features, np.int16, (None, None, FIELDS))
        require_array("tables", self.tables, np.int8, (*self.features.shape[:2], BINS))
        require(self.features.size > 0, "there are no classifiers")
        fields = self.features.reshape(-1, FIELDS).astype(np.int64).T
        require((fields[CHANNEL] >= 0) & (fields[CHANNEL] < self.channels), "a feature reads an unknown channel")
        require(np.abs(fields[FIRST:WEIGHT]) <= self.reach, "a feature reaches outside its window")
        require((fields[SHIFT] >= 0) & (fields[SHIFT] < 16), "a feature's shift is out of range")
        require(fields[WEIGHT] <= 0, "a feature's second box must be subtracted")
        first, second = (fields[box + 2 : box + 4] - fields[box : box + 2] for box in (FIRST, SECOND))
        require((first > 0) & (second > 0), "a feature's box is empty")
        # Sums wrap in 16 bits, which is exact only while the true result fits.
        highest = BRIGHTEST * first.prod(axis=0) - fields[LOW]
        lowest = BRIGHTEST * second.prod(axis=0) * fields[WEIGHT] - fields[LOW]
        require((highest < 2**15) & (lowest >= -(2**15)), "a feature's value can overflow")
        require(np.abs(self.tables.astype(np.int64)).max(axis=2).sum(axis=1) < 2**15, "the votes can overflow")

    def __len__(self) -> int:
        return len(self.features)


@dataclass(frozen=True, eq=False)
class Detector:
    """A soft cascade: a window is dropped as soon as its votes fall below the threshold of a step."""

    size: int  # of a face in the window, in pixels
    classifier: Classifiers
    thresholds: NDArray[np.int16]  # (weak / CASCADE_STEP,)

    def __post_init__(self) -> None:
        require_int("the detector's size", self.size, 8, 64)
        require_array("thresholds", self.thresholds, np.int16, (None,))
        weak = len(self.thresholds) * CASCADE_STEP
        require(self.classifier.features.shape[:2] == (1, weak), "the detector's thresholds do not match its length")
