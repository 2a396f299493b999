"""Keeping a clip's outputs whole, and other people's files untouched.

Outputs are made in a hidden folder. The record, which lists each with its size and hash, takes its place first,
and they follow. So whenever a run dies, every file under a finished name is whole and known to be ours,
and a clip with one missing is not finished.
"""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from facetrail.atomic import sync
from facetrail.errors import FacetrailError
from facetrail.stages.batch.job import Job, Request
from facetrail.tracks.record import Output, Record, Source, read_record


def finished_record(job: Job, request: Request) -> Record | None:
    """The clip's record, if all that is asked for is there, from the same input, model and settings."""
    record = read_record(job.output(".json"))
    if record is None or not job.source.is_file():
        return None
    if not _same_recipe(record, Source.of(job.source), request.digest, request.recorded_settings):
        return None
    wanted = {name: output for name, output in record.outputs.items() if output.product in request.products}
    if {output.product for output in wanted.values()} != request.products:
        return None
    for name, output in wanted.items():
        path = job.stem.with_name(name)
        if not output.current or not path.is_file() or path.stat().st_size != output.bytes:
            return None
    return record


def check_replaceable(job: Job, names: Iterable[str]) -> Record | None:
    """Refuse if one of these files, or the record, is there and not as we wrote it. Returns the record."""
    sidecar = job.output(".json")
    record = read_record(sidecar)
    if record is None and _is_taken(sidecar):
        raise _in_the_way(job, sidecar, "was not written by facetrail")
    for path in filter(_is_taken, map(job.stem.with_name, names)):
        if record is None or path.name not in record.outputs or not path.is_file():
            raise _in_the_way(job, path, "was not written by facetrail track")
        if _hash(path) != record.outputs[path.name].sha256:
            raise _in_the_way(job, path, "has been changed since facetrail wrote it")
    return record


@contextmanager
def staging(job: Job) -> Iterator[Path]:
    """A hidden folder in which to make the outputs. What a killed run left of this clip goes first."""
    hidden = job.stem.with_name(f".{job.stem.name}.partial")
    shutil.rmtree(hidden, ignore_errors=True)
    hidden.mkdir(parents=True, exist_ok=True)
    try:
        # A folder of its own within: a cluster's worker that was given up for dead may still be writing.
        with tempfile.TemporaryDirectory(dir=hidden, ignore_cleanup_errors=True) as own:
            try:
                yield Path(own)
            except FacetrailError as error:  # the user knows a file by its finished name
                raise FacetrailError(str(error).replace(own, str(job.stem.parent))) from error
    finally:
        with suppress(OSError):
            hidden.rmdir()


def publish(job: Job, record: Record, made: Mapping[Path, str], folder: Path) -> Record:
    """Move the files `made` in the staging `folder`, each with its product, into place. Returns the stored record."""
    outputs = {path.name: Output(product, path.stat().st_size, _hash(path)) for path, product in made.items()}
    old = read_record(job.output(".json")) or Record()
    # A new run may find fewer ids, so all the files of a product go, not only those whose names come again.
    replaced = {*outputs, *(name for name, output in old.outputs.items() if output.product in made.values())}
    check_replaceable(job, replaced)
    same = _same_recipe(old, record.source, record.model["digest"], record.settings)
    for name, output in old.outputs.items():
        if name not in replaced and job.stem.with_name(name).exists():
            outputs[name] = replace(output, current=output.current and same)

    record = replace(record, outputs=dict(sorted(outputs.items())))
    sidecar = folder / job.output(".json").name
    sidecar.write_text(record.to_json(), "utf-8")
    for path in (sidecar, *made):
        sync(path)
    for name in replaced:
        job.stem.with_name(name).unlink(missing_ok=True)
    for path in (sidecar, *made):
        path.replace(job.stem.with_name(path.name))
    return record


def _same_recipe(record: Record, source: Source | None, digest: str, settings: Mapping[str, object]) -> bool:
    same_source = record.source is not None and source is not None and record.source.is_unchanged(source)
    return same_source and record.model.get("digest") == digest and record.settings == settings


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_the_way(job: Job, path: Path, why: str) -> FacetrailError:
    return FacetrailError(f"{job.source}: {path} {why}, so it stays: move it, or choose another folder with -o")
