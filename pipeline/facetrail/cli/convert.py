"""`facetrail convert`"""

import importlib
from pathlib import Path
from typing import Annotated

import typer

from facetrail.cli.messages import say
from facetrail.errors import FacetrailError


def convert(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A track file, or a set of labels.")],
    destination: Annotated[Path, typer.Argument(metavar="DESTINATION", help="What to write.")],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help="For tracks: csv, parquet, openface or deeplabcut. [default: by the destination's suffix]",
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a track file that exists.")] = False,
    fps: Annotated[
        float | None, typer.Option(min=0.001, help="Frames a second, for tracks without times, as DeepLabCut's are.")
    ] = None,
) -> None:
    """Convert between track formats, or between label formats."""
    from facetrail.tracks.convert import convert_tracks
    from facetrail.tracks.files import is_tracks

    if not source.exists():
        raise FacetrailError(f"{source}: no such file or folder")
    if not is_tracks(source):
        labels = importlib.import_module("facetrail_training.labels.convert")
        if labels.is_labels(source):
            for note in labels.convert_labels(source, destination, to):
                say(note)
            return
    for path in convert_tracks(source, destination, to, overwrite=overwrite, fps=fps):
        say(f"{source} -> {path}")
