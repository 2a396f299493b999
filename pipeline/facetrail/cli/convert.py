"""`facetrail convert`"""

import importlib
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from facetrail.cli.options import EventsOption, ReportOption, with_settings
from facetrail.cli.terminal import say
from facetrail.errors import FacetrailError
from facetrail.stages.settings import Settings


@with_settings(Settings, "aligned", "scheme")
def convert(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A track file, or a set of labels.")],
    destination: Annotated[Path, typer.Argument(metavar="DESTINATION", help="What to write.")],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help="For tracks: csv, parquet, openface or deeplabcut. For labels: project, coco, pts, dlib or "
            "deeplabcut. [default: by the destination's suffix]",
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a track file that exists.")] = False,
    fps: Annotated[
        float | None, typer.Option(min=0.001, help="Frames a second, for tracks without times, as DeepLabCut's are.")
    ] = None,
    drop: Annotated[list[str] | None, typer.Option(metavar="ID,...", help="Leave these ids out.")] = None,
    merge: Annotated[
        list[str] | None, typer.Option(metavar="ID,ID,...", help="Give these ids the first one's; repeat per person.")
    ] = None,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW,...", help="Give ids other numbers, after merging.")
    ] = None,
    smooth: Annotated[bool, typer.Option("--smooth", help="Smooth raw tracks, and measure them again.")] = False,
    measure: Annotated[bool, typer.Option("--measure", help="Work out the measures from the points again.")] = False,
    events: EventsOption = False,
    report: ReportOption = False,
    hide_picture: Annotated[bool, typer.Option("--hide-picture", help="Keep thumbnails out of the report.")] = False,
    **options: Any,
) -> None:
    """Convert between track formats, or between label formats. Edit, smooth and measure tracks on the way."""
    from facetrail.tracks.convert import convert_tracks
    from facetrail.tracks.files import is_tracks

    if not source.exists():
        raise FacetrailError(f"{source}: no such file or folder")
    revising = any([drop, merge, rename, smooth, measure, events, report, *options.values()])
    if not revising and not is_tracks(source):
        labels = importlib.import_module("facetrail_training.labels.convert")
        if labels.is_labels(source):
            for note in labels.convert_labels(source, destination, to):
                say(note)
            return
    if hide_picture:
        from facetrail.stages.summaries import REPORT, refuse_pictures

        refuse_pictures(destination.with_name(destination.stem), [destination.stem + REPORT] * (report and overwrite))
    if revising:
        from facetrail.stages.revise import Revision
        from facetrail.stages.summaries import Summaries

        edits, summaries = _parse_edits(drop or [], merge or [], rename or []), Summaries(events, report, hide_picture)
        revision = Revision(edits, smooth, measure, Settings.from_command(options), summaries)
        made = revision.convert(source, destination, to, overwrite, fps, say)
    else:
        made = convert_tracks(source, destination, to, overwrite=overwrite, fps=fps)
    for path in made:
        say(f"{source} -> {path}")


def _parse_edits(drop: list[str], merge: list[str], rename: list[str]) -> dict[str, Any]:
    pairs = [_ids("--rename", pair, r"\d+=\d+", "OLD=NEW, as in 3=0") for text in rename for pair in text.split(",")]
    if len({old for old, _ in pairs}) < len(pairs):
        raise FacetrailError("--rename: an id is renamed twice")
    return {
        "drop": [face for text in drop for face in _ids("--drop", text, r"\d+(,\d+)*", "ids, as in 2,5")],
        "merge": [_ids("--merge", text, r"\d+(,\d+)+", "two or more ids, as in 0,3") for text in merge],
        "rename": {pair[0]: pair[1] for pair in pairs},
    }


def _ids(option: str, text: str, pattern: str, expected: str) -> list[int]:
    if not re.fullmatch(pattern, re.sub(r"\s*([,=])\s*", r"\1", text.strip())):
        raise FacetrailError(f"{option} {text}: expected {expected}; ids are whole numbers")
    return [int(number) for number in re.findall(r"\d+", text)]
