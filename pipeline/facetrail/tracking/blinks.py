"""Blinks: brief falls of both eyes' openness, judged against the same person's openness around them."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from facetrail.tracking.pose import Array

NARROWEST_EYE = 12  # pixels from corner to corner
LONGEST_FRAME = 0.11  # seconds; at lower frame rates blinks fall between frames
LONGEST_GAP = 0.15  # seconds without eyes across which a blink is still followed
SHORTEST_VIEW = 0.5  # seconds of eyes in a row, less than which shows no baseline
SHORTEST_BLINK, LONGEST_BLINK = 0.01, 0.5  # seconds for which the eyes are more than half as shut as they get
CLOSURE = 0.4  # the share of their openness that the eyes lose, on average
WEAKER_CLOSURE = 0.15  # and that each loses, which tells a wink from a blink with one weak lid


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
    large = np.fmax.reduce(width, axis=1) >= NARROWEST_EYE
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


def _dips(time: Array, duration: Array, openness: Array) -> NDArray[np.intp]:
    reach = max(1, round(LONGEST_BLINK * 0.7 / float(np.median(duration))))
    baseline = _baseline(openness, reach)
    closures = 1 - openness / np.maximum(baseline, 1e-6)
    closure = np.nanmean(closures, axis=1)
    dips = []
    for first, end in runs(closure > CLOSURE / 2):
        peak = first + closure[first:end].argmax()
        deep = first + np.flatnonzero(closure[first:end] >= closure[peak] / 2)
        lasts = time[deep[-1]] + duration[deep[-1]] - time[deep[0]]
        both = np.nanmin(closures[peak]) >= WEAKER_CLOSURE
        if closure[peak] >= CLOSURE and both and SHORTEST_BLINK <= lasts <= LONGEST_BLINK:
            dips.append(deep[[0, -1]])
    return np.array(dips, np.intp).reshape(-1, 2)


def _baseline(openness: Array, reach: int) -> Array:
    """A morphological closing: it bridges short dips, and follows a smile or a lowered gaze down."""

    def windows(values: Array) -> Array:
        return sliding_window_view(np.pad(values, ((reach, reach), (0, 0)), "edge"), 2 * reach + 1, axis=0)

    return np.fmin.reduce(windows(np.fmax.reduce(windows(openness), axis=2)), axis=2)


def runs(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """(runs, 2): where each run of True starts, and where it has ended."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
