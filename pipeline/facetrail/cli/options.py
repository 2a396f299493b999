"""The options that several commands share."""

import math
import re
from pathlib import Path
from typing import Annotated

import typer

from facetrail.errors import FacetrailError

ModelOption = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="A model made by `facetrail train`. [default: face87]")
]
MaxFacesOption = Annotated[
    int | None,
    typer.Option("--max-faces", min=1, metavar="N", help="Follow only the N largest faces. [default: every face]"),
]
MinFaceOption = Annotated[
    int, typer.Option("--min-face", min=1, metavar="PIXELS", help="The width of the smallest face to look for.")
]
AnchorsOption = Annotated[
    str | None,
    typer.Option(
        "--anchors",
        metavar='"X,Y X,Y ..."',
        help="Start from these points in the first frame. For face87: the four eye corners, "
        "then the two mouth corners, each from the picture's left to its right.",
    ),
]
SmoothOption = Annotated[bool, typer.Option("--smooth/--no-smooth", help="Smooth the points, or give the raw fit.")]
AlignedOption = Annotated[bool, typer.Option("--aligned", help="Add the points freed of head motion.")]
SchemeOption = Annotated[
    Path | None, typer.Option("--scheme", metavar="FILE", help="Add the measures that this scheme declares.")
]
EventsOption = Annotated[bool, typer.Option("--events", help="Also write the blinks, and each id's observed time.")]
ReportOption = Annotated[bool, typer.Option("--report", help="Also write a page with each id's picture and plots.")]


def parse_anchors(text: str | None) -> tuple[tuple[float, float], ...] | None:
    if text is None:
        return None
    try:
        numbers = [float(number) for number in re.findall(r"[^\s,;()\[\]]+", text)]
        return tuple(zip(numbers[::2], numbers[1::2], strict=True))
    except ValueError:
        raise FacetrailError(f'--anchors {text}: expected pairs of numbers, as in "210,180 250,182 ..."') from None


def parse_time(text: str | None) -> float | None:
    """Seconds from 90, 1:30 or 0:01:30.0."""
    if text is None:
        return None
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", text):
        raise FacetrailError(f"{text} is not a time: give seconds, as in 90.5, or 1:30.5")
    return math.fsum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))
