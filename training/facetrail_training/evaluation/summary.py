"""The figures that papers report, as plain data and as rows for people."""

from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from facetrail.cli.terminal import printable
from facetrail_training.evaluation.errors import (
    FAILURE,
    Array,
    area_under_curve,
    failure_rate,
    known_mean,
    scored_points,
)
from facetrail_training.evaluation.evaluate import Evaluation

Summary = dict[str, Any]

STARTS = {"box": "rough boxes", "anchors": "the labelled anchors", "detector": "the detector"}
COLUMNS = ("faces", "mean", "median", f"over {FAILURE:g}", "AUC", "mean px")


def summarise(evaluation: Evaluation) -> Summary:
    """Ready for JSON: what is unknown is None. docs/training.md explains the fields."""
    scheme = evaluation.scheme
    scored = scored_points(scheme).tolist()
    parts = {name: sorted(set(curve)) for name, curve in scheme.curves.items()}
    others = sorted(set(range(len(scheme))) - set(scored))
    summary = {
        "start": evaluation.start,
        "scheme": scheme.name,
        "scored_points": len(scored),
        "normaliser": [scheme.points[index] for index in scheme.normaliser],
        **_figures(evaluation, scored),
        "other_points": _figures(evaluation, others) if others else None,
        "parts": {name: _figures(evaluation, points) for name, points in parts.items()},
        "points": {name: _figures(evaluation, [index]) for index, name in enumerate(scheme.points)},
    }
    if evaluation.start == "detector":
        summary["detection_rate"] = _number(np.mean, evaluation.found)
        summary["false_faces_per_picture"] = _number(np.mean, np.array([count for _, count in evaluation.false_faces]))
    return summary


def _figures(evaluation: Evaluation, points: list[int]) -> Summary:
    """Over the faces that have any of these points. A missed face is a failure, but has no error to average."""
    labelled = ~np.isnan(evaluation.truth[:, points, 0]).all(axis=1) & ~np.isnan(evaluation.normaliser)
    errors = known_mean(evaluation.point_errors[:, points])[labelled]
    found = ~np.isnan(errors)
    return {
        "faces": len(errors),
        "mean": _number(np.mean, errors[found]),
        "median": _number(np.median, errors[found]),
        "failure_rate": _number(failure_rate, np.where(found, errors, np.inf)),
        "auc": _number(area_under_curve, np.where(found, errors, np.inf)),
        "mean_pixels": _number(np.mean, known_mean(evaluation.pixel_errors[:, points])[labelled][found]),
    }


def _number(statistic: Any, values: Array | np.ndarray) -> float | None:
    return round(float(statistic(values)), 5) if len(values) else None


def caption(summary: Summary) -> str:
    first, second = summary["normaliser"]
    return f"From {STARTS[summary['start']]}. Errors are in percent of the distance from {first} to {second}."


def detection_line(summary: Summary) -> str | None:
    if summary.get("detection_rate") is None:
        return None
    false = summary["false_faces_per_picture"]
    rest = "false faces are unknown: the pictures may hold unlabelled ones"
    return f"Found {summary['detection_rate']:.1%} of the faces; " + (
        f"{rest}." if false is None else f"{false:.3f} false faces per picture."
    )


def overall_rows(summary: Summary) -> dict[str, Summary]:
    if summary["other_points"] is None:
        return {"all points": summary}
    count = summary["scored_points"]
    return {f"points 0-{count - 1}": summary, "other points": summary["other_points"]}


def cells(figures: Summary) -> list[str]:
    """One row's figures, under COLUMNS."""
    forms = {"faces": "d", "mean": ".2f", "median": ".2f", "failure_rate": ".1%", "auc": ".3f", "mean_pixels": ".2f"}
    return ["-" if figures[key] is None else format(figures[key], form) for key, form in forms.items()]


def print_table(summary: Summary, by_point: bool = False) -> None:
    """Each point has a row if asked for, or if the scheme has no parts to sum them up."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("", overflow="fold")
    for column in COLUMNS:
        table.add_column(column, justify="right", no_wrap=True)
    points = summary["points"] if by_point or not summary["parts"] else {}
    for style, rows in ("bold", overall_rows(summary)), ("", summary["parts"]), ("", points):
        for name, figures in rows.items():
            table.add_row(Text(printable(name)), *cells(figures), style=style)
        table.add_section()
    for line in filter(None, (caption(summary), detection_line(summary))):
        print(printable(line))
    Console().print(table)
