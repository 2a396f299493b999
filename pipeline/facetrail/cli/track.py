"""`facetrail track`"""

from contextlib import closing
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from facetrail.cli.imports import heavy_imports
from facetrail.cli.messages import say
from facetrail.cli.options import (
    AlignedOption,
    AnchorsOption,
    EventsOption,
    MaxFacesOption,
    MinFaceOption,
    ModelOption,
    ReportOption,
    SchemeOption,
    SmoothOption,
    parse_anchors,
    parse_time,
)
from facetrail.cli.progress import BatchDisplay
from facetrail.errors import FacetrailError
from facetrail.tracks import SUFFIXES

Format = StrEnum("Format", list(SUFFIXES))  # type: ignore[misc]


def track(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT", help="Videos, photos, folders or quoted globs.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where the results go.")] = Path(),
    formats: Annotated[
        list[Format] | None,
        typer.Option(
            "--format", metavar="FORMAT", help=f"One of {', '.join(SUFFIXES)}; repeat it for several. [default: csv]"
        ),
    ] = None,
    overlay: Annotated[bool, typer.Option("--overlay", help="Also write the video with the landmarks drawn.")] = False,
    hide_picture: Annotated[
        bool, typer.Option("--hide-picture", help="Keep picture and sound out of the overlay and the report.")
    ] = False,
    model: ModelOption = None,
    max_faces: MaxFacesOption = None,
    min_face: MinFaceOption = 36,
    anchors: AnchorsOption = None,
    smooth: SmoothOption = True,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="Start here, as in 90.5 or 1:30.5.")] = None,
    end: Annotated[str | None, typer.Option(metavar="TIME", help="Stop before this time.")] = None,
    aligned: AlignedOption = False,
    scheme: SchemeOption = None,
    events: EventsOption = False,
    report: ReportOption = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a result that covers more, or is of an earlier video there.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Cores to use. [default: all]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the dask cluster with this scheduler.")
    ] = None,
) -> None:
    """Track the faces in videos and photos.

    Writes NAME.csv and NAME.json for each input. Running it again skips what is finished.
    """
    with heavy_imports():
        from facetrail.model.scheme import read_scheme
        from facetrail.stages.batch.clip import model_of
        from facetrail.stages.batch.inputs import find_clips
        from facetrail.stages.batch.job import Request
        from facetrail.stages.batch.names import name_outputs
        from facetrail.stages.batch.run import run_batch
        from facetrail.stages.pipeline import Settings
        from facetrail.stages.summaries import Summaries

    measured = read_scheme(scheme) if scheme else None
    settings = Settings(
        max_faces, min_face, parse_anchors(anchors), smooth, parse_time(start), parse_time(end), aligned, measured
    )
    loaded = model_of(model)
    settings.tracker(loaded)  # options that the model refuses are reported once, not once per clip
    summaries = Summaries(events, report, hide_picture)
    summaries.check(settings.scheme_for(loaded))
    if not output.is_dir() and (output.exists() or output.suffix.lower() in (".csv", ".parquet", ".mp4")):
        raise FacetrailError(f"{output}: is a file's name, but -o names the folder for the results")
    chosen = tuple(dict.fromkeys(map(str, formats))) if formats else ("csv",)
    overlay = overlay or (hide_picture and not report)
    request = Request(model, loaded.digest, settings, chosen, overlay, hide_picture, summaries, overwrite)
    clips, failures = find_clips(inputs)

    display = BatchDisplay(len(clips) + len(failures))
    batch = run_batch(name_outputs(clips, output), request, cores=jobs, scheduler=scheduler, progress=display.advance)
    try:
        with display, closing(batch):
            for outcome in chain(failures, batch):
                display.finish(outcome)
    except KeyboardInterrupt:
        display.summarise()
        say("facetrail: interrupted: run the same command again to do what is not finished")
        raise
    if not display.summarise():
        raise typer.Exit(1)
