"""Blinks: brief falls of both eyes' openness, judged against the same person's openness around them."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from facetrail.tracking.pose import Array

NARROWEST_EYE = 14  # pixels from corner to corner, on average over the eyes
LONGEST_FRAME = 0.11  # seconds; at lower frame rates blinks fall between frames
LONGEST_GAP = 0.15  # seconds without eyes across which a blink is still followed
SHORTEST_VIEW = 1.0  # seconds of eyes in a row, less than which shows no baseline
SHORTEST_BLINK, LONGEST_BLINK = 0.025, 0.5  # seconds for which the eyes are more than half as shut as they get
# The share of their openness that the eyes must lose, by how long that lasts. A quick blink is shut between two
# frames and looks shallow; a slow dip that stays shallow is a squint or a glance down.
LASTING, CLOSURE = (0.16, 0.4), (0.35, 0.6)
WEAKER_CLOSURE = 0.15  # what each eye must lose, which tells a wink from a blink with one weak lid
SURROUNDINGS = 1.5  # seconds on either side, over which the usual openness is taken
LEAST_OPEN = 0.2  # a fall is taken as a share of at least this openness, or noise in shut eyes would be blinks


@dataclass(frozen=True, eq=False)
class Blinks:
    """`rows`, (blinks, 2), holds each blink's first and last row. `judged` marks the rows where one would be seen.

    If none is judged, `obstacle` says why.
    """

    rows: NDArray[np.intp]
    judged: NDArray[np.bool_]
    obstacle: str | None


def find_blinks(time: Array, duration: Array, openness: Array, width: Array) -> Blinks:
    """One person's blinks. `openness`, NaN where doubtful, and `width`, in pixels, are (rows, eyes)."""
    large = _mostly(np.nansum(width, axis=1) > NARROWEST_EYE * np.isfinite(width).sum(axis=1), time)
    brief = duration <= LONGEST_FRAME
    seen = np.isfinite(openness).any(axis=1)
    usable = np.flatnonzero(large & brief & seen)
    gaps = np.diff(time[usable]) - duration[usable[:-1]]

    judged, found = np.zeros(len(time), bool), [np.empty((0, 2), np.intp)]
    for view in np.split(usable, np.flatnonzero(gaps > LONGEST_GAP) + 1):
        if duration[view].sum() >= SHORTEST_VIEW:
            judged[view] = True
            found.append(view[_dips(time[view], duration[view], openness[view])])
    obstacles = {"eyes too small": large, "too few frames a second": brief, "eyes not seen clearly": seen}
    worst, passed = min(obstacles.items(), key=lambda each: each[1].sum())
    obstacle = None if judged.any() else worst if passed.mean() < 0.5 else "eyes seen too briefly"
    return Blinks(np.concatenate(found), judged, obstacle)


def _mostly(mask: NDArray[np.bool_], time: Array) -> NDArray[np.bool_]:
    """By a vote of each row's surroundings, so that eyes near the limit do not flicker in and out."""
    first, end = np.searchsorted(time, [time - SURROUNDINGS, time + SURROUNDINGS])
    count = np.append(0, np.cumsum(mask))
    return 2 * (count[end] - count[first]) > end - first


def _dips(time: Array, duration: Array, openness: Array) -> NDArray[np.intp]:
    baseline = _baseline(openness, reach=round(LONGEST_BLINK * 0.7 / float(np.median(duration))))
    closure = np.nanmean(_closure(openness, baseline), axis=1)
    dips = []
    for first, end in runs(closure > CLOSURE[0] / 2):
        peak = first + closure[first:end].argmax()
        if closure[peak] < CLOSURE[0] or first == 0 or end == len(time):  # open eyes must be seen on both sides
            continue
        deep = first + np.flatnonzero(closure[first:end] >= closure[peak] / 2)
        lasts = time[deep[-1]] + duration[deep[-1]] - time[deep[0]]
        # Between two moments of staring the baseline is too high: the eyes must also fall from what is usual.
        seen = np.isfinite(openness[peak])
        around = slice(*np.searchsorted(time, [time[peak] - SURROUNDINGS, time[peak] + SURROUNDINGS]))
        usual = np.nanmedian(openness[around, seen], axis=0)
        each = _closure(openness[peak, seen], np.minimum(baseline[peak, seen], usual))
        shut = each.mean() >= np.interp(lasts, LASTING, CLOSURE) and each.min() >= WEAKER_CLOSURE
        if shut and SHORTEST_BLINK <= lasts <= LONGEST_BLINK:
            dips.append(deep[[0, -1]])
    return np.array(dips, np.intp).reshape(-1, 2)


def _closure(openness: Array, baseline: Array) -> Array:
    return (baseline - openness) / np.maximum(baseline, LEAST_OPEN)


def _baseline(openness: Array, reach: int) -> Array:
    """A morphological closing: it bridges short dips, and follows a smile or a lowered gaze down."""

    def windows(values: Array) -> Array:
        return sliding_window_view(np.pad(values, ((reach, reach), (0, 0)), "edge"), 2 * reach + 1, axis=0)

    return np.fmin.reduce(windows(np.fmax.reduce(windows(openness), axis=2)), axis=2)


def runs(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """(runs, 2): where each run of True starts, and where it has ended."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
