"""Filling the template. The page holds its plots and pictures, and loads nothing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from facetrail.atomic import replacing
from facetrail.errors import import_extra
from facetrail.stages.report import plots
from facetrail.tracking.blinks import runs
from facetrail.tracks.record import Record
from facetrail.tracks.table import Values
from facetrail.tracks.timelines import Timeline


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
    environment.filters["clock"] = plots.clock
    page = environment.get_template("report.html").generate(
        title=title,
        record=record,
        clip=plots.TimeAxis(*span),
        people=[_person(each, thumbnails.get(each.face)) for each in timelines],
        WIDTH=plots.WIDTH,
        HEIGHT=plots.HEIGHT,
    )
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)


def _person(timeline: Timeline, thumbnail: str | None) -> dict[str, object]:
    axis = plots.TimeAxis(timeline.time[0], timeline.time[-1] + timeline.duration[-1])
    blinks = timeline.blinks
    return {
        "timeline": timeline,
        "thumbnail": thumbnail,
        "axis": axis,
        "plots": plots.plots_of(timeline, axis),
        "present": _presence(timeline),
        "blinks": axis.bands(timeline.times_of(blinks.rows)) if blinks else "",
        "unjudged": axis.bands(timeline.times_of(runs(~blinks.judged) - np.array([0, 1], np.intp))) if blinks else "",
    }


def _presence(timeline: Timeline) -> Values:
    firsts = np.flatnonzero(np.diff(timeline.frame, prepend=-2) > 1)
    return timeline.times_of(np.column_stack([firsts, np.append(firsts[1:], len(timeline.frame)) - 1]))
