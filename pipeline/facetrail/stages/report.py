"""The page of `--report`: who is in a clip, when, and what their faces do. It holds its pictures, and loads nothing.

Plots are SVG paths made here, since a crowd has hundreds, which a plotting library would take minutes over.
"""

import base64
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from facetrail.errors import import_extra
from facetrail.model.face import Image
from facetrail.model.scheme_json import POSE
from facetrail.tracking.blinks import runs
from facetrail.tracks.record import Record
from facetrail.tracks.table import Values
from facetrail.tracks.timelines import Timeline
from facetrail.video.seek import FrameSeeker

SIDE = 144
_MARGIN = 1.5  # the picture's side over the face's
WIDTH, HEIGHT = 860, 72
_LEAST_RANGE = 0.1  # so that a still face's noise is not blown up to fill the plot
_LEAST_DEGREES = 10
_CLOCK_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)

Ticks = list[tuple[float, str]]  # positions and labels


def write_report(
    path: Path,
    title: str,
    record: Record,
    timelines: Sequence[Timeline],
    span: tuple[float, float],
    thumbnails: Mapping[int, str],
) -> None:
    jinja2 = import_extra("jinja2", "analysis")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["clock"] = clock
    page = environment.get_template("report.html").generate(
        title=title,
        record=record,
        clip=TimeAxis(*span),
        people=[_person(each, thumbnails.get(each.face)) for each in timelines],
        WIDTH=WIDTH,
        HEIGHT=HEIGHT,
    )
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)


def _person(timeline: Timeline, thumbnail: str | None) -> dict[str, object]:
    axis = TimeAxis(timeline.time[0], timeline.time[-1] + timeline.duration[-1])
    blinks = timeline.blinks
    return {
        "timeline": timeline,
        "thumbnail": thumbnail,
        "axis": axis,
        "plots": plots_of(timeline, axis),
        "present": _presence(timeline),
        "blinks": axis.bands(timeline.times_of(blinks.rows)) if blinks else "",
        "unjudged": axis.bands(timeline.times_of(runs(~blinks.judged) - np.array([0, 1], np.intp))) if blinks else "",
    }


def _presence(timeline: Timeline) -> Values:
    firsts = np.flatnonzero(np.diff(timeline.frame, prepend=-2) > 1)
    return timeline.times_of(np.column_stack([firsts, np.append(firsts[1:], len(timeline.frame)) - 1]))


def thumbnails(video: Path, timelines: Sequence[Timeline]) -> dict[int, str]:
    """A JPEG for each id, as a data URL."""
    moments = [(each, row) for each in timelines if (row := _best_row(each)) is not None]
    if not moments:
        return {}
    found = {}
    with FrameSeeker(video) as seeker:
        for timeline, row in sorted(moments, key=lambda moment: moment[0].frame[moment[1]]):
            if timeline.frame[row] < len(seeker) and (picture := seeker[int(timeline.frame[row])].picture):
                _, jpeg = cv2.imencode(".jpg", _crop(picture.rgb(), timeline.bounds[row])[..., ::-1])
                found[timeline.face] = "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
    return found


def _best_row(timeline: Timeline) -> int | None:
    """Confident, and turned to the camera."""
    turn = np.hypot(timeline.measures.get("yaw", 0), timeline.measures.get("pitch", 0))
    score = np.nan_to_num(timeline.confidence) - np.nan_to_num(turn, nan=90) / 90
    placed = np.flatnonzero((timeline.bounds[:, 2:] > timeline.bounds[:, :2]).any(axis=1))
    return int(placed[score[placed].argmax()]) if len(placed) else None


def _crop(rgb: Image, bounds: Values) -> Image:
    low, high = bounds[:2], bounds[2:]
    scale = 4 * SIDE / (_MARGIN * (high - low).max())  # cut larger and then averaged down, which does not alias
    matrix = np.column_stack([scale * np.eye(2), 2 * SIDE - scale * (low + high) / 2])
    large = cv2.warpAffine(rgb, matrix, (4 * SIDE, 4 * SIDE))
    return np.asarray(cv2.resize(large, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)


@dataclass(frozen=True)
class Plot:
    title: str
    ticks: Ticks
    lines: dict[str, str]  # legend and path


@dataclass(frozen=True)
class TimeAxis:
    start: float
    end: float

    def x(self, time: Values) -> Values:
        return (time - self.start) * (WIDTH / max(self.end - self.start, 1e-3))

    def ticks(self) -> Ticks:
        least = (self.end - self.start) / 10
        step = next((step for step in _CLOCK_STEPS if step >= least), 3600 * math.ceil(least / 3600))
        times = _multiples(step, self.start, self.end)
        labels = [clock(time, 2 if step < 0.1 else 1 if step < 1 else 0) for time in times]
        return list(zip(self.x(times).round(1).tolist(), labels, strict=True))

    def bands(self, spans: Values, height: int = HEIGHT) -> str:
        """A rectangle for each start and end, wide enough to be seen."""
        return "".join(f"M{a:.1f} 0H{max(b, a + 0.7):.1f}V{height}H{a:.1f}Z" for a, b in self.x(spans))


def clock(seconds: float, decimals: int = 2) -> str:
    """As a player shows it: 1:05.20, or 2:01:05.20."""
    minutes, rest = divmod(round(abs(seconds), decimals), 60)
    hours, minutes = divmod(int(minutes), 60)
    leading = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{'-' * int(seconds < 0)}{leading}:{rest:0{decimals + 3 if decimals else 2}.{decimals}f}"


def plots_of(timeline: Timeline, axis: TimeAxis) -> list[Plot]:
    """Confidence, then the measures: pose in one plot, and the two sides of a measure in one."""
    groups: dict[str, dict[str, Values]] = defaultdict(dict)
    for name, values in timeline.measures.items():
        sided = re.fullmatch("(left|right)_(.+)", name)
        title, legend = ("pose in degrees", name) if name in POSE else (sided[2], sided[1]) if sided else (name, "")
        groups[title][legend] = values
    x = axis.x(timeline.time)
    stretch = np.cumsum(np.diff(timeline.frame, prepend=0) > 1, dtype=float)

    def plot(title: str, series: dict[str, Values], low: float, high: float) -> Plot:
        def y(values: Values) -> Values:
            return (high - values) * (HEIGHT / (high - low))

        decade = 10 ** math.floor(math.log10((high - low) / 4))
        levels = _multiples(next(k * decade for k in (1, 2, 5, 10) if k * decade >= (high - low) / 4.5), low, high)
        ticks = [(round(at, 1), f"{level:g}") for at, level in zip(y(levels).tolist(), levels, strict=True)]
        return Plot(title.replace("_", " "), ticks, {key: _path(x, y(each), stretch) for key, each in series.items()})

    return [
        plot("confidence", {"": timeline.confidence}, -0.05, 1.05),
        *(plot(title, series, *_range(series)) for title, series in groups.items()),
    ]


def _range(series: dict[str, Values]) -> tuple[float, float]:
    values = np.concatenate(list(series.values()))
    low, high = np.nan_to_num([np.fmin.reduce(values), np.fmax.reduce(values)])
    half = max(0.55 * (high - low), (_LEAST_DEGREES if "yaw" in series else _LEAST_RANGE) / 2)
    return (low + high) / 2 - half, (low + high) / 2 + half


def _multiples(step: float, low: float, high: float) -> Values:
    return np.arange(math.ceil(low / step), math.floor(high / step) + 1, dtype=np.float64) * step


def _path(x: Values, y: Values, stretch: Values) -> str:
    """A line, broken where a value or the face is missing.

    Rows that share a pixel's width give only their extremes, which keeps every peak, and hours small.
    """
    known = np.flatnonzero(~np.isnan(y))
    if not len(known):
        return ""
    piece = (stretch + np.cumsum(np.isnan(y)))[known]
    x, y = x[known], y[known]
    firsts = np.flatnonzero(np.diff(np.floor(x), prepend=-np.inf))
    joined = (firsts > 0) & (piece[firsts] == piece[firsts - 1])
    columns = zip(joined, x[firsts], np.minimum.reduceat(y, firsts), np.maximum.reduceat(y, firsts), strict=True)
    return "".join(
        f"{'L' if join else 'M'}{at:.1f} {top:.1f}" + ("" if join and top == bottom else f"V{bottom:.1f}")
        for join, at, top, bottom in columns
    )
