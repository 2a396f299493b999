"""Each id's measures over time, without the points, so that hours of tracks fit in little memory."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from facetrail.model.scheme import Scheme
from facetrail.model.scheme_json import ALIGNED
from facetrail.tracking.blinks import Blinks, find_blinks
from facetrail.tracks.table import CONFIDENCE, FACE, FIRST_POINT, FRAME, TIME, TableStream, Values

# A step in time is a pause if it is longer than both of these: seconds, and usual steps among its neighbours.
SHORTEST_PAUSE, PAUSE_FRAMES = 0.25, 4.5
NEIGHBOURS = 4  # on either side


@dataclass(frozen=True, eq=False)
class Timeline:
    """One id's rows. `blinks` is None if the scheme declares none."""

    face: int
    frame: NDArray[np.int64]
    time: Values
    duration: Values  # seconds until the video's next frame, without any pause
    confidence: Values
    bounds: Values  # (rows, 4): the points' least x and y, then their greatest
    measures: dict[str, Values]
    blinks: Blinks | None
    name: str | None = None

    @property
    def observed(self) -> float:
        """Seconds for which the face was tracked."""
        return float(self.duration.sum())

    @property
    def coverage(self) -> float:
        """The share of the frames from its first to its last that have the face."""
        return len(self.frame) / int(self.frame[-1] - self.frame[0] + 1)

    @property
    def eyes_observed(self) -> float:
        """Seconds in which a blink would have been seen."""
        return float(self.duration[self.blinks.judged].sum()) if self.blinks else 0.0

    @property
    def blink_count(self) -> int | None:
        """None if not measurable."""
        return len(self.blinks.rows) if self.blinks and not self.blinks.obstacle else None

    @property
    def blinks_per_minute(self) -> float | None:
        return None if self.blink_count is None else 60 * self.blink_count / self.eyes_observed

    def times_of(self, rows: NDArray[np.intp]) -> Values:
        """(spans, 2) seconds from the start of each span's first row to the end of its last."""
        return np.column_stack([self.time[rows[:, 0]], self.time[rows[:, 1]] + self.duration[rows[:, 1]]])


def read_timelines(table: TableStream) -> tuple[list[Timeline], tuple[float, float]]:
    """The ids in order, and the times at which the table starts and ends. Its rows are in order of frame."""
    columns, scheme = table.columns, table.record.scheme
    eyes = scheme.eyes.blinks if scheme else ()
    kept = {name: at for at, name in enumerate(columns.measures, columns.first_measure) if not ALIGNED.fullmatch(name)}
    blocks = []
    for values in table.blocks:
        x, y = np.ascontiguousarray(columns.points(values)[..., :2].transpose(2, 0, 1))
        bounds = [extreme.reduce(axis, axis=1) for extreme in (np.fmin, np.fmax) for axis in (x, y)]
        widths = _eye_widths(x + 1j * y, scheme) if scheme else []
        blocks.append(np.column_stack([values[:, :FIRST_POINT], *bounds, *widths, values[:, list(kept.values())]]))
    if not sum(map(len, blocks)):
        return [], (0.0, 0.0)
    rows = np.concatenate(blocks)
    durations = _durations(rows[:, FRAME], rows[:, TIME])

    def timeline(own: NDArray[np.intp]) -> Timeline:
        leading, bounds, widths, values = np.hsplit(rows[own], np.cumsum([FIRST_POINT, 4, len(eyes)]))
        time, duration, measures = leading[:, TIME], durations[own], dict(zip(kept, values.T, strict=True))
        blinks = find_blinks(time, duration, np.transpose([measures[eye] for eye in eyes]), widths) if eyes else None
        face, frame = int(leading[0, FACE]), leading[:, FRAME].astype(np.int64)
        return Timeline(
            face, frame, time, duration, leading[:, CONFIDENCE], bounds, measures, blinks, table.names.get(face)
        )

    by_face = np.argsort(rows[:, FACE], kind="stable")[: np.isfinite(rows[:, FACE]).sum()]
    groups = np.split(by_face, np.flatnonzero(np.diff(rows[by_face, FACE])) + 1)
    return [timeline(own) for own in groups if len(own)], (rows[0, TIME], rows[-1, TIME] + durations[-1])


def _eye_widths(points: NDArray[np.complexfloating], scheme: Scheme) -> list[Values]:
    corners = (scheme.measures[eye].per for eye in scheme.eyes.blinks)
    return [abs(points[:, first].mean(axis=1) - points[:, second].mean(axis=1)) for first, second in corners]


def _durations(frame: Values, time: Values) -> Values:
    """By the timestamps, since the rate may vary. A frame before a pause or a hole lasts as its neighbours do."""
    frames, first_rows, which = np.unique(frame, return_index=True, return_inverse=True)
    steps = np.diff(time[first_rows]) / np.diff(frames)
    if len(long := np.flatnonzero(steps > SHORTEST_PAUSE)):
        around = sliding_window_view(np.pad(steps, NEIGHBOURS, constant_values=np.nan), 2 * NEIGHBOURS + 1)[long]
        usual = np.nanquantile(around, 0.5, axis=1, method="lower")
        steps[long] = np.where(steps[long] > PAUSE_FRAMES * usual, usual, steps[long])
    return np.append(steps, steps[-1] if len(steps) else 0.0)[which]
