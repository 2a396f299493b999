"""Searching a folder, and filling one. Hidden files, such as `.git` or the `._NAME` of macOS, count for nothing."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def files_under(folder: Path, *suffixes: str) -> list[Path]:
    """At any depth, in order."""
    found = (path for path in folder.rglob("*") if path.suffix.lower() in suffixes and path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def has_content(folder: Path) -> bool:
    return folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir())


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose content goes to `folder` only if the block succeeds: half would pass for all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", folder if folder.exists() else folder.parent) as hidden:
        partial = Path(hidden, "labels")  # the temporary folder itself is closed to other users
        partial.mkdir()
        yield partial
        if folder.exists():
            for path in list(partial.iterdir()):
                path.replace(folder / path.name)
        else:
            partial.rename(folder)
