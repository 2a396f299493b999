"""Writing a file so that it is either whole or absent."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from facetrail.errors import reporting


def sync(path: Path) -> None:
    """Wait until a file is on the disk, so that a power cut cannot leave it empty under a finished name."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path` to write to. It takes the name of `path` only if the block succeeds."""
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    with reporting(path, "written"):
        try:
            yield partial
            sync(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
