"""The entry point: finds the command, runs it, and turns errors into one line."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from facetrail.cli.terminal import say
from facetrail.errors import FacetrailError
from facetrail.signals import stop_on_sigterm

# By name, since the runtime imports neither training nor the plugin. These modules import nothing heavy at the top.
COMMANDS = {
    "track": "facetrail.cli.track",
    "live": "facetrail.cli.live",
    "annotate": "napari_facetrail.command",
    "train": "facetrail_training.commands",
    "evaluate": "facetrail_training.commands",
    "convert": "facetrail.cli.convert",
}


def build_app(first_argument: str | None = None) -> typer.Typer:
    """The application, with only the command that is asked for, if one is."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for name in [first_argument] if first_argument in COMMANDS else COMMANDS:
        app.command(name)(getattr(importlib.import_module(COMMANDS[name]), name))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"facetrail {version('facetrail')}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_print_version, is_eager=True, help="Print the version."),
) -> None:
    """Label, train and track face landmarks."""


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Schedulers end a job with SIGTERM, which should tidy up as Ctrl-C does.
    stop_on_sigterm(signal.default_int_handler)
    try:
        build_app(arguments[0] if arguments else None)(arguments, prog_name="facetrail")
    except FacetrailError as error:
        say(f"facetrail: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


@contextmanager
def heavy_imports() -> Iterator[None]:
    """What is imported lives to the end, so the collector need not search it: not now, not later, not at the exit."""
    # Tracking multiplies only small matrices, for which BLAS's threads would spin on the decoder's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
