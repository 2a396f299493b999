"""`facetrail convert`"""

import importlib
from pathlib import Path
from typing import Annotated

import typer

from facetrail.cli.messages import say
from facetrail.cli.options import AlignedOption, EventsOption, ReportOption, SchemeOption
from facetrail.errors import FacetrailError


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
    aligned: AlignedOption = False,
    scheme: SchemeOption = None,
    events: EventsOption = False,
    report: ReportOption = False,
    hide_picture: Annotated[bool, typer.Option("--hide-picture", help="Keep thumbnails out of the report.")] = False,
) -> None:
    """Convert between track formats, or between label formats. Edit, smooth and measure tracks on the way."""
    from facetrail.tracks.convert import convert_tracks
    from facetrail.tracks.files import is_tracks

    if not source.exists():
        raise FacetrailError(f"{source}: no such file or folder")
    revising = any([drop, merge, rename, smooth, measure, aligned, scheme, events, report])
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
        from facetrail.cli.revision import Revision
        from facetrail.model.scheme import read_scheme
        from facetrail.stages.summaries import Summaries

        measured, summaries = read_scheme(scheme) if scheme else None, Summaries(events, report, hide_picture)
        revision = Revision(drop or (), merge or (), rename or (), smooth, measure, aligned, measured, summaries)
        made = revision.convert(source, destination, to, overwrite, fps)
    else:
        made = convert_tracks(source, destination, to, overwrite=overwrite, fps=fps)
    for path in made:
        say(f"{source} -> {path}")
