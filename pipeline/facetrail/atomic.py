"""Writing files so that each is whole or absent, and so that no result takes the place of another unasked.

Every command makes its result in a hidden folder (`staging`) and hands it to `publish`, which chooses its names and
moves it into place under a lock on the output folder.
"""

import json
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from facetrail.errors import FacetrailError, reporting

_LOCK = ".facetrail.lock"
_COMMITTED = ".facetrail.committed"  # a result whose files are on their way to their names
_JOURNAL = ".facetrail.journal"


@dataclass(frozen=True)
class Placement:
    """One way to name a result. `files` maps each name to the staged file that takes it, or to None to remove it.

    It is possible if each name is free or `replaceable`.
    """

    files: Mapping[str, Path | None]
    replaceable: Collection[str] = ()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path` to write to. It takes the name of `path` only if the block succeeds."""
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    with reporting(path, "written"):
        try:
            yield partial
            _sync(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def staging(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path` in which to make a result. Those that killed runs left go first.

    A run holds a lock in its folder, which tells the others that it is alive.
    """
    from filelock import FileLock

    hidden = _hidden(path)
    own = hidden / secrets.token_hex(6)
    try:
        with ExitStack() as alive:
            path.parent.mkdir(parents=True, exist_ok=True)
            with _locked(path.parent):
                _remove_dead(hidden.glob("*"))
                own.mkdir(parents=True)
                alive.enter_context(FileLock(own / _LOCK, thread_local=False))
            yield own
    except FacetrailError as error:  # the user knows a file by its finished name
        raise FacetrailError(str(error).replace(str(own), str(path.parent))) from error
    finally:
        shutil.rmtree(own, ignore_errors=True)
        with suppress(OSError), _locked(path.parent):
            hidden.rmdir()


def publish(staged: Path, placements: Iterable[Placement], remedy: str) -> list[Path]:
    """Give the files in the folder from `staging` the names of the first possible placement, and return them.

    `placements` is read under the lock, so what a generator finds in the output folder stays true.
    """
    folder = staged.parent.parent
    for file in staged.iterdir():
        if file.name != _LOCK:
            _sync(file)
    with _locked(folder):
        files = choose(folder, placements, remedy).files
        (ready := staged / _COMMITTED).mkdir()
        (ready / _JOURNAL).write_text(json.dumps({name: [bool(files[name]), _stamp(folder / name)] for name in files}))
        for name, source in files.items():
            if source:
                source.rename(ready / name)
        _sync(ready / _JOURNAL)
        ready.rename(folder / _COMMITTED)  # from here on, if this run dies, the next one completes the result
        _complete(folder)
    return [folder / name for name, source in files.items() if source]


def choose(folder: Path, placements: Iterable[Placement], remedy: str) -> Placement:
    """The first placement that is possible. Called before the work, this refuses early what `publish` would."""
    for placement in placements:
        taken = [name for name in placement.files if name not in placement.replaceable and _stamp(folder / name)]
        if not taken:
            return placement
    raise FacetrailError(f"{folder / taken[0]}: exists already: {remedy}")


def recover(folder: Path) -> None:
    """Complete a result that a run was publishing in `folder` when it was killed."""
    if (folder / _COMMITTED).exists():
        with _locked(folder):
            pass


def discard_abandoned(path: Path) -> None:
    """Remove what killed runs have left of their `staging` for `path`."""
    if _hidden(path).exists():
        with suppress(OSError), _locked(path.parent):
            _remove_dead(_hidden(path).glob("*"))


def write_synced(path: Path, text: str) -> Path:
    """For a staged file that can be written only once its placement is known."""
    path.write_text(text, "utf-8")
    _sync(path)
    return path


def _hidden(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock

    with FileLock(folder / _LOCK, poll_interval=0.005):
        try:
            if (folder / _COMMITTED).exists():
                _complete(folder)
                _remove_dead(lock.parent for lock in folder.glob(f".*.partial/*/{_LOCK}"))
            yield
        finally:
            # filelock notices a lock file that was removed. On Windows this fails, and it removes the file itself.
            with suppress(OSError):
                (folder / _LOCK).unlink()


def _remove_dead(staged: Iterable[Path]) -> None:
    from filelock import FileLock

    for folder in list(staged):
        with suppress(OSError):  # such as Timeout, if its run is alive
            with FileLock(folder / _LOCK, blocking=False):
                pass
            shutil.rmtree(folder)
            folder.parent.rmdir()


def _complete(folder: Path) -> None:
    """Each step can be taken twice. A file that has changed since the journal was written stays."""
    committed = folder / _COMMITTED
    if (committed / _JOURNAL).exists():
        for name, (is_new, stamp) in json.loads((committed / _JOURNAL).read_text()).items():
            source, target = committed / Path(name).name, folder / Path(name).name
            if _stamp(target) in (stamp, None):
                if not is_new:
                    target.unlink(missing_ok=True)
                elif source.exists():
                    with reporting(target, "written"):
                        source.replace(target)
    shutil.rmtree(committed, ignore_errors=True)


def _stamp(path: Path) -> list[int] | None:
    """None if the name is free. A link counts, even a broken one."""
    with suppress(FileNotFoundError, NotADirectoryError):
        status = path.lstat()
        return [status.st_size, status.st_mtime_ns]
    return None


def _sync(path: Path) -> None:
    """Wait until a file is on the disk, so that a power cut cannot leave it empty under a finished name."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
