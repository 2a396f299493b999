"""`facetrail live`"""

import importlib
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facetrail.cli.app import heavy_imports
from facetrail.cli.options import ModelOption, with_settings
from facetrail.cli.terminal import printable, say
from facetrail.errors import FacetrailError
from facetrail.stages.settings import TrackerSettings

if TYPE_CHECKING:
    from facetrail.video.frame import Frame

WITHOUT_WINDOW = "To go on without a window, add --no-window, with --jsonl, --osc or --record."


@with_settings(TrackerSettings)
def live(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[CAMERA | URL | FILE]",
            help="A camera's number or name, a stream's URL, or a video to play. [default: the first camera]",
        ),
    ] = None,
    list_cameras: Annotated[bool, typer.Option("--list", help="Name the cameras, and exit.")] = False,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Ask the camera for this size.")] = None,
    rate: Annotated[float | None, typer.Option(metavar="FPS", help="Ask the camera for this rate.")] = None,
    jsonl: Annotated[bool, typer.Option("--jsonl", help="Print a line of JSON for each frame.")] = False,
    osc: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Send OSC messages here.")] = None,
    record: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the video and its tracks here.")] = None,
    window: Annotated[bool, typer.Option("--window/--no-window", help="Show the overlay.")] = True,
    retry: Annotated[float, typer.Option(metavar="SECONDS", help="Give up after this long without a frame.")] = 10,
    model: ModelOption = None,
    **options: Any,
) -> None:
    """Track the faces in a camera or a stream as it happens. Ctrl-C ends it."""
    if list_cameras:
        _list_cameras()
        return
    with heavy_imports():  # the warm-up too: a collection that searched its objects would cost two frames
        from facetrail.stages.live.outputs import JsonLines, OscSender, Recording
        from facetrail.stages.live.session import Session
        from facetrail.video.sources import find_source

        settings = TrackerSettings.from_command(options)
        found = find_source(source, _parse_size(size), rate, retry)
        show_window = _load_window() if window else None
        session = Session(found, model, settings)

    with _stopping_on_signals(session.stop), ExitStack() as outputs:
        lines = outputs.enter_context(closing(JsonLines(sys.stdout.fileno(), session.stop))) if jsonl else None
        sender = outputs.enter_context(closing(OscSender(osc))) if osc else None
        recording = Recording(record, session, str(model or "face87")) if record else None
        sinks = [sink for sink in (lines, sender, recording) if sink]

        def frames() -> Iterator[Frame]:
            with session:
                for frame in session:
                    for sink in sinks:
                        sink.write(frame)
                    yield frame

        try:
            if show_window:
                show_window(session, frames())
            else:
                for _ in frames():
                    pass
        finally:
            if session.feed.received:
                say(f"{session.feed.received:,} frames received, {session.dropped:,} dropped")
            if lines and lines.dropped:
                say(f"{lines.dropped} more dropped from --jsonl, whose reader was slow")
            if recording:
                recording.close()
                if recording.frames:
                    say(f"{recording.frames} frames recorded in {recording.path}, with their tracks beside it")


def _list_cameras() -> None:
    from facetrail.video.sources import list_cameras

    cameras = list_cameras()
    for number, camera in enumerate(cameras):
        print(printable(f"{number}  {camera.description}  ({camera.device})"))
    if not cameras:
        say("No camera was found. Plug one in, or give `facetrail live` a stream's URL or a video file.")


def _parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"(\d{1,5})[xX](\d{1,5})", text)):
        raise FacetrailError(f"--size {text}: expected a width and a height, as in 1280x720")
    return int(sides[1]), int(sides[2])


def _load_window() -> Callable[..., None]:
    """By name, since the runtime imports no Qt."""
    try:
        importlib.import_module("napari_facetrail.display").start_qt(WITHOUT_WINDOW)
    except FacetrailError as error:
        raise FacetrailError(f"{error}. {WITHOUT_WINDOW}") from error
    return importlib.import_module("napari_facetrail.live").show_window


@contextmanager
def _stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Let the frame in hand reach every output. A second signal interrupts as usual."""

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.default_int_handler)
        stop()

    before = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
