"""An evaluation as one HTML page that needs no other file."""

import base64
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from facetrail.atomic import replacing
from facetrail.errors import import_extra
from facetrail.model.face import box_around
from facetrail.video.photo import read_photo
from facetrail_training.evaluation import summary as figures
from facetrail_training.evaluation.errors import FAILURE
from facetrail_training.evaluation.evaluate import Evaluation

WORST = 12
CROP = 320  # pixels
MARGIN = 1.3  # a crop's side, over the extent of the points in it


def write_report(evaluation: Evaluation, path: Path, title: str) -> None:
    jinja2 = import_extra("jinja2", "analysis")
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    summary = figures.summarise(evaluation)
    scored = ~np.isnan(evaluation.errors) | ~evaluation.found
    errors = np.where(evaluation.found, evaluation.errors, np.inf)
    limits = np.linspace(0, FAILURE, 201)
    # Missed faces get at most half the places, or a weak detector would hide every bad fit.
    missed = np.flatnonzero(~evaluation.found)[: WORST // 2]
    fitted = [face for face in np.argsort(-errors) if np.isfinite(errors[face])]
    page = environment.get_template("report.html").render(
        title=title,
        summary=summary,
        figures=figures,
        failure=FAILURE,
        curve=[(limit / FAILURE, (errors[scored] <= limit).sum() / max(int(scored.sum()), 1)) for limit in limits],
        largest=max([point["mean"] or 0 for point in summary["points"].values()]) or 1,
        worst=[_drawing(evaluation, face) for face in [*missed, *fitted][:WORST]],
        side=CROP,
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _drawing(evaluation: Evaluation, face: int) -> dict[str, Any]:
    """A crop of the picture, with the labelled and the fitted points in the crop's pixels."""
    truth, fitted = evaluation.truth[face], evaluation.fitted[face]
    both = np.vstack([truth, fitted])
    x, y, side, _ = box_around(both)
    span = MARGIN * float((np.nanmax(both, axis=0) - np.nanmin(both, axis=0)).max())
    corner = np.array([x, y]) + (side - span) / 2
    picture = read_photo(evaluation.paths[face])
    shrink = min(CROP / span, 1)  # first by area, since a warp alone would alias
    small = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    to_crop = np.column_stack([np.eye(2) / shrink, 0.5 / shrink - 0.5 - corner]) * CROP / span
    crop = cv2.warpAffine(small, to_crop, (CROP, CROP), borderValue=(40, 40, 40))
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(crop, cv2.COLOR_RGB2BGR))[1].tobytes()
    labels, fits = (((points - corner) * CROP / span + 0.5).round(1) for points in (truth, fitted))
    found = bool(evaluation.found[face])
    return {
        "path": evaluation.paths[face],
        "jpeg": base64.b64encode(jpeg).decode(),
        "error": evaluation.errors[face] if found else None,
        "confidence": evaluation.confidence[face],
        "labels": labels[~np.isnan(labels[:, 0])].tolist(),
        "fits": fits.tolist() if found else [],
        "curves": [fits[list(curve)].tolist() for curve in evaluation.scheme.curves.values() if found],
        "gaps": [gap for gap in np.hstack([labels, fits]).tolist() if not np.isnan(gap).any()],
    }
