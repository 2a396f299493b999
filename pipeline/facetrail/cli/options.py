"""The options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated

import typer

from facetrail.stages.settings import TrackerSettings

ModelOption = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="A model made by `facetrail train`. [default: face87]")
]
OverlayOption = Annotated[bool, typer.Option("--overlay", help="Also write the video with the landmarks drawn.")]
HidePictureOption = Annotated[
    bool, typer.Option("--hide-picture", help="Keep picture and sound out of the overlay and the report.")
]
EventsOption = Annotated[bool, typer.Option("--events", help="Also write the blinks, and each id's observed time.")]
ReportOption = Annotated[bool, typer.Option("--report", help="Also write a page with each id's picture and plots.")]


def with_settings[Command: Callable](settings: type[TrackerSettings], *only: str) -> Callable[[Command], Command]:
    """Give a command an option for each field of `settings`, or for those named. They arrive in its `**options`."""

    def decorate(command: Command) -> Command:
        *parameters, _ = inspect.signature(command).parameters.values()
        for each in fields(settings):
            if not only or each.name in only:
                flags = [] if each.default is True else [f"--{each.name.replace('_', '-')}"]  # True gets a --no- too
                kind = Annotated[each.metadata["kind"], typer.Option(*flags, **each.metadata["typer"])]  # type: ignore[name-defined]
                parameters.append(
                    inspect.Parameter(each.name, inspect.Parameter.KEYWORD_ONLY, default=each.default, annotation=kind)
                )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return command

    return decorate
