"""Real AdaBoost (Schapire and Singer) with look-up tables as weak classifiers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from facetrail.jit import long_kernel
from facetrail.model.classifiers import BINS, VOTES_PER_UNIT

CANDIDATES = 384  # features tried in a round
SHRINKAGE = 0.6
SMOOTHING = 0.002  # weight added to every bin, so that a rare one gets no strong vote
HEAVIEST = 50.0  # times the mean weight: a mislabelled sample must not take over


@long_kernel
def count_bins(bins: NDArray[np.uint8], rows: NDArray[np.int64], first: int, count: int) -> NDArray[np.uint16]:
    """A histogram of `rows` for each of `count` features from `first`."""
    counts = np.zeros((count, BINS), np.uint16)
    for row in rows:
        sample = bins[row, first:]
        for i in range(count):
            counts[i, sample[i]] += np.uint16(1)
    return counts


def boost(
    positives: NDArray[np.uint8],
    negatives: NDArray[np.uint8],
    rounds: int,
    trial: int,
    rng: np.random.Generator,
    votes: Sequence[NDArray[np.int64]] | None = None,
) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
    """Choose a feature and its table for each round, from each sample's bins, (samples, features).

    Features are tried on `trial` samples, drawn by weight; the winner's table is fitted on all. To continue a
    classifier, give its `votes` for the positives and for the negatives.
    """
    classes = (positives, negatives)
    votes = votes or [np.zeros(len(bins), int) for bins in classes]
    weights = [np.exp(sign * given / VOTES_PER_UNIT) for sign, given in zip((-1, 1), votes, strict=True)]
    weights = [w / (2 * w.sum()) for w in weights]
    candidates = min(CANDIDATES, positives.shape[1])
    chosen, tables = np.empty(rounds, np.int64), np.empty((rounds, BINS), np.int8)
    for round_ in range(rounds):
        first = int(rng.integers(positives.shape[1] // candidates)) * candidates
        marks = (np.arange(trial) + rng.random()) / trial
        plus, minus = (
            count_bins(bins, _drawn(w, marks), first, candidates) for bins, w in zip(classes, weights, strict=True)
        )
        chosen[round_] = first + np.sqrt(plus.astype(np.float32) * minus).sum(axis=1).argmin()  # their Z

        columns = [bins[:, chosen[round_]].astype(np.intp) for bins in classes]
        for_, against = (np.bincount(column, w, BINS) + SMOOTHING for column, w in zip(columns, weights, strict=True))
        tables[round_] = np.clip(np.rint(SHRINKAGE * VOTES_PER_UNIT * np.log(for_ / against) / 2), -127, 127)
        for sign, column, w in zip((-1, 1), columns, weights, strict=True):
            w *= np.exp(sign * (tables[round_] / VOTES_PER_UNIT))[column]
            np.minimum(w, HEAVIEST * w.mean(), out=w)
        total = sum(w.sum() for w in weights)
        weights = [w / total for w in weights]
    return chosen, tables


def _drawn(weights: NDArray[np.float64], marks: NDArray[np.float64]) -> NDArray[np.int64]:
    """Systematic sampling; a class gets as many rows as its share of the weight."""
    cumulative = np.cumsum(weights)
    return cumulative.searchsorted(marks[marks < cumulative[-1]])
