"""`facetrail convert`"""

import importlib
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from facetrail.cli.options import EventsOption, HidePictureOption, OverlayOption, ReportOption, with_settings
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
    split: Annotated[
        list[str] | None, typer.Option(metavar="ID@FRAME,...", help="Give an id's rows from this frame on a new id.")
    ] = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="ID[@FIRST-LAST],...", help="Leave these ids out, or their rows in these frames."),
    ] = None,
    merge: Annotated[
        list[str] | None, typer.Option(metavar="ID,ID,...", help="Give these ids the first one's; repeat per person.")
    ] = None,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW,...", help="Give ids other numbers, after merging.")
    ] = None,
    name: Annotated[
        list[str] | None, typer.Option(metavar="ID=TEXT", help="Name an id, after all other edits; repeat per person.")
    ] = None,
    smooth: Annotated[bool, typer.Option("--smooth", help="Smooth raw tracks, and measure them again.")] = False,
    measure: Annotated[bool, typer.Option("--measure", help="Work out the measures from the points again.")] = False,
    events: EventsOption = False,
    report: ReportOption = False,
    overlay: OverlayOption = False,
    hide_picture: HidePictureOption = False,
    **options: Any,
) -> None:
    """Convert between track formats, or between label formats. Edit, smooth and measure tracks on the way."""
    from facetrail.tracks.convert import convert_tracks
    from facetrail.tracks.files import is_tracks

    if not source.exists():
        raise FacetrailError(f"{source}: no such file or folder")
    revising = any([split, drop, merge, rename, name, smooth, measure, events, report, overlay, *options.values()])
    if not revising and not is_tracks(source):
        labels = importlib.import_module("facetrail_training.labels.convert")
        if labels.is_labels(source):
            for note in labels.convert_labels(source, destination, to):
                say(note)
            return
    if revising:
        from facetrail.stages.revise import Revision
        from facetrail.stages.summaries import Summaries

        edits, names = _parse_edits(split or [], drop or [], merge or [], rename or []), _parse_names(name or [])
        summaries = Summaries(events, report, hide_picture)
        revision = Revision(edits, names, smooth, measure, Settings.from_command(options), summaries, overlay)
        made = revision.convert(source, destination, to, overwrite, fps, say)
    else:
        if hide_picture:
            from facetrail.stages.summaries import refuse_pictures

            refuse_pictures(destination.with_name(destination.stem), ())
        made = convert_tracks(source, destination, to, overwrite=overwrite, fps=fps)
    for path in made:
        say(f"{source} -> {path}")


def _parse_edits(split: list[str], drop: list[str], merge: list[str], rename: list[str]) -> dict[str, Any]:
    splits = _listed("--split", split, r"\d+@\d+", "ID@FRAME, as in 0@250")
    drops = _listed("--drop", drop, r"\d+(@\d+-\d+)?", "ids, as in 2,5, or ID@FIRST-LAST, as in 2@100-250")
    spans = [each for each in drops if len(each) > 1]
    pairs = _listed("--rename", rename, r"\d+=\d+", "OLD=NEW, as in 3=0")
    if len({old for old, _ in pairs}) < len(pairs):
        raise FacetrailError("--rename: an id is renamed twice")
    return {
        **({"split": splits} if splits else {}),
        **({"drop_spans": spans} if spans else {}),
        "drop": [each[0] for each in drops if len(each) == 1],
        "merge": [_ids("--merge", text, r"\d+(,\d+)+", "two or more ids, as in 0,3") for text in merge],
        "rename": {pair[0]: pair[1] for pair in pairs},
    }


def _parse_names(texts: list[str]) -> dict[int, str]:
    names: dict[int, str] = {}
    for text in texts:
        if not (found := re.fullmatch(r"\s*(\d+)\s*=(.*)", text, re.DOTALL)):
            raise FacetrailError(f"--name {text}: expected ID=TEXT, as in 0=Anna")
        if names.setdefault(int(found[1]), found[2]) != found[2]:
            raise FacetrailError(f"--name: face {found[1]} is named twice")
    return names


def _listed(option: str, texts: list[str], pattern: str, expected: str) -> list[list[int]]:
    return [_ids(option, item, pattern, expected) for text in texts for item in text.split(",")]


def _ids(option: str, text: str, pattern: str, expected: str) -> list[int]:
    if not re.fullmatch(pattern, re.sub(r"\s*([-,=@])\s*", r"\1", text.strip())):
        raise FacetrailError(f"{option} {text}: expected {expected}; ids are whole numbers")
    return [int(number) for number in re.findall(r"\d+", text)]
