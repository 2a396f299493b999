"""Real AdaBoost (Schapire and Singer), with look-up tables over a pool of Haar features as weak classifiers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from facetrail.align.local import Integrals, Placed, feature_bin, feature_value, place_features
from facetrail.jit import kernel, long_kernel
from facetrail.model.parameters import BINS, FIELDS, LOW, SHIFT, VOTES_PER_UNIT

Features = NDArray[np.int16]  # (features, FIELDS)

LARGEST_AREA = 128  # pixels in a box: with any LOW inside its range, a feature's value then fits int16
CANDIDATES = 384  # features tried in a round
SHRINKAGE = 0.6
SMOOTHING = 0.002  # weight added to every bin, so that a rare one gets no strong vote
HEAVIEST = 50.0  # times the mean weight: a mislabelled sample must not take over


def draw_features(count: int, channels: int, reach: int, spread: float, rng: np.random.Generator) -> Features:
    """Edges, lines, spots, pairs of separate boxes and single boxes, with centres `spread` pixels around the middle."""
    features = np.zeros((0, FIELDS), np.int16)
    while len(features) < count:
        drawn = 3 * count
        size = np.ceil(np.exp(rng.uniform(-0.3, np.log(reach), (drawn, 2)))).astype(int)
        corner = np.rint(rng.normal(0, spread, (drawn, 2)) - size / 2).astype(int)
        second = np.hstack([corner, corner + size])
        step = np.eye(2, dtype=int)[rng.integers(2, size=drawn)] * size
        apart, around = np.rint(rng.normal(0, spread, (drawn, 2))).astype(int), np.where(size % 2, size, size // 2)
        growth = np.stack(
            [
                np.hstack(pair)
                for pair in ((step, step), (-step, step), (-around, around), (apart, apart), (0 * size, 0 * size))
            ]
        )
        kind = rng.choice(len(growth), drawn, p=(0.35, 0.17, 0.08, 0.2, 0.2))
        first = second + growth[kind, np.arange(drawn)]
        area = (first[:, 2:] - first[:, :2]).prod(axis=1)
        weight = np.where(kind == len(growth) - 1, 0, -area // size.prod(axis=1))
        channel = rng.integers(channels, size=drawn) * (rng.random(drawn) < 0.75)  # luma tells the most
        rows = np.column_stack([channel, first, second, weight, np.zeros((drawn, 2))]).astype(np.int16)
        fits = (np.abs(np.hstack([first, second])).max(axis=1) <= reach) & (area <= LARGEST_AREA)
        features = np.unique(np.vstack([features, rows[fits]]), axis=0)
    return rng.permutation(features)[:count]


@kernel
def feature_values(integrals: Integrals, positions: NDArray[np.int64], placed: Placed) -> NDArray[np.int16]:
    """(positions, features). Positions are x, y, and at least the features' reach inside the canvas."""
    flat, values = integrals.reshape(integrals.size), np.empty((len(positions), len(placed)), np.int16)
    for row in range(len(positions)):
        at = positions[row, 1] * integrals.shape[2] + positions[row, 0]
        for i in range(len(placed)):
            values[row, i] = feature_value(flat, at, placed, i)
    return values


@long_kernel
def feature_bins(integrals: Integrals, positions: NDArray[np.int64], placed: Placed) -> NDArray[np.uint8]:
    flat, bins = integrals.reshape(integrals.size), np.empty((len(positions), len(placed)), np.uint8)
    for row in range(len(positions)):
        at = positions[row, 1] * integrals.shape[2] + positions[row, 0]
        for i in range(len(placed)):
            bins[row, i] = feature_bin(flat, at, placed, i)
    return bins


def with_ranges(features: Features, samples: list[tuple[Integrals, NDArray[np.int64]]]) -> Features:
    """Set each feature's bins to span the values that it takes at the samples' positions."""
    placed = place_features(features, *samples[0][0].shape[1:])
    low, high = np.percentile(np.vstack([feature_values(*sample, placed) for sample in samples]), (1, 99), axis=0)
    ranged = features.copy()
    ranged[:, SHIFT] = np.rint(np.log2(np.maximum((high - low) / BINS, 1)))
    ranged[:, LOW] = np.clip((low + high) / 2 - (BINS // 2) * 2.0 ** ranged[:, SHIFT], -16000, 16000)
    return ranged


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
        chosen[round_] = first + np.sqrt(plus.astype(np.float32) * minus).sum(axis=1).argmin()  # the normaliser Z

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
