"""The errors that a user can cause."""

import importlib
from types import ModuleType


class FacetrailError(Exception):
    """One line that names the file, the cause and the remedy. Commands print it without a traceback."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the package's extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise FacetrailError(
            f'{error.name} is not installed: run pip install ".[{extra}]" in your clone of facetrail'
        ) from error
