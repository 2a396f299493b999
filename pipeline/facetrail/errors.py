"""The errors that a user can cause."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


class FacetrailError(Exception):
    """One line that names the file, the cause and the remedy. Commands print it without a traceback."""


@contextmanager
def reporting(path: object, action: str) -> Iterator[None]:
    """Turn an OSError into "PATH: cannot be ACTION: CAUSE". `action` is a participle, such as "read" or "written"."""
    try:
        yield
    except OSError as error:
        raise FacetrailError(f"{path}: cannot be {action}: {error.strerror or error}") from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the package's extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise FacetrailError(
            f'{error.name} is not installed: run pip install ".[{extra}]" in your clone of facetrail'
        ) from error
