"""`facetrail track`"""

from contextlib import closing
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from facetrail.cli.app import heavy_imports
from facetrail.cli.options import (
    EventsOption,
    HidePictureOption,
    ModelOption,
    OverlayOption,
    ReportOption,
    with_settings,
)
from facetrail.cli.terminal import BatchDisplay, say
from facetrail.errors import FacetrailError
from facetrail.stages.settings import Settings
from facetrail.tracks import SUFFIXES

Format = StrEnum("Format", list(SUFFIXES))  # type: ignore[misc]


@with_settings(Settings)
def track(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT", help="Videos, photos, folders or quoted globs.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where the results go.")] = Path(),
    formats: Annotated[
        list[Format] | None,
        typer.Option(
            "--format", metavar="FORMAT", help=f"One of {', '.join(SUFFIXES)}; repeat it for several. [default: csv]"
        ),
    ] = None,
    overlay: OverlayOption = False,
    hide_picture: HidePictureOption = False,
    model: ModelOption = None,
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
    **options: Any,
) -> None:
    """Track the faces in videos and photos.

    Writes NAME.csv and NAME.json for each input. Running it again skips what is finished.
    """
    with heavy_imports():
        from facetrail.stages.batch.clip import model_of
        from facetrail.stages.batch.inputs import find_clips, name_outputs
        from facetrail.stages.batch.job import Request
        from facetrail.stages.batch.run import run_batch
        from facetrail.stages.summaries import Summaries
        from facetrail.tracking.tracker import Tracker

    settings = Settings.from_command(options)
    loaded = model_of(model)
    Tracker(loaded, **settings.for_tracker())  # options that the model refuses are reported once, not once per clip
    scheme = settings.scheme_for(loaded.scheme)
    summaries = Summaries(events, report, hide_picture)
    summaries.check(scheme)
    if not output.is_dir() and (output.exists() or output.suffix.lower() in (".csv", ".parquet", ".mp4")):
        raise FacetrailError(f"{output}: is a file's name, but -o names the folder for the results")
    chosen = tuple(dict.fromkeys(map(str, formats))) if formats else ("csv",)
    overlay = overlay or (hide_picture and not report)
    request = Request(model, loaded.digest, settings, scheme, chosen, overlay, hide_picture, summaries, overwrite)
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
