"""Which name a clip's result takes, and what it may replace.

A result is a record, NAME.json, and the files that it lists. It is replaced only by a result of the same video that
covers at least as much, or with --overwrite. Other people's files and edited ones are never replaced.
"""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from facetrail import atomic
from facetrail.errors import FacetrailError
from facetrail.stages.batch.job import Job, Outcome, Request
from facetrail.stages.settings import Settings
from facetrail.stages.summaries import refuse_pictures
from facetrail.tracks.record import Output, Record, Source, read_record

_NARROWING = ("start", "end", "max_faces", "min_face", "anchors")  # the settings that leave frames or faces out
_REMEDY = "move it, or choose another folder with -o"


def finished(job: Job, request: Request) -> Outcome | None:
    """The clip's outcome, if all that is asked for is there, from the same input, model and settings."""
    with suppress(FacetrailError, OSError):  # tracking the clip meets this again, and reports it
        atomic.recover(job.stem.parent)
        if job.output(".json").exists() and job.source.is_file():
            wanted = request.record_for(job)
            for named in _names(job, wanted):
                old = read_record(named.output(".json"))
                if old and _is_up_to_date(old, wanted) and _has_products(named, old, request):
                    if request.hide_picture:
                        refuse_pictures(named.stem, (), wanted.source)
                    return _outcome(named, request, old)
                if request.overwrite and _may_replace(named, old, wanted, request):
                    break
    return None


def publish(job: Job, request: Request, record: Record, made: Mapping[Path, str], staged: Path) -> Outcome:
    """Move the files `made` in the folder `staged`, each with its product, into place."""
    files = {path.name.removeprefix(job.stem.name): path for path in made}
    listed = {suffix: Output(made[path], path.stat().st_size, _hash(path)) for suffix, path in files.items()}
    named, stored = job, record

    def placements() -> Iterator[atomic.Placement]:
        nonlocal named, stored
        named, kept, replaced = choose_name(job, request, record, files)
        outputs = kept | {named.output(suffix).name: output for suffix, output in listed.items()}
        stored = replace(record, outputs=dict(sorted(outputs.items())))
        sidecar = atomic.write_synced(staged / job.output(".json").name, stored.to_json())
        new = {named.output(suffix).name: path for suffix, path in {".json": sidecar, **files}.items()}
        yield atomic.Placement(dict.fromkeys(sorted(replaced)) | new, {*replaced, named.output(".json").name})

    atomic.publish(staged, placements(), _REMEDY)
    outcome = _outcome(named, request, stored)
    if named == job:
        return outcome
    return replace(outcome, note=f"{job.stem}.* is of another video, or covers more, so it stays: see --overwrite")


def choose_name(
    job: Job, request: Request, record: Record, suffixes: Iterable[str]
) -> tuple[Job, dict[str, Output], set[str]]:
    """The job under the name that its result takes, the earlier outputs that stay in its record, and those that go."""
    assert record.source
    for named in _names(job, record):
        old = read_record(named.output(".json"))
        if _may_replace(named, old, record, request):
            break
    else:
        raise _in_the_way(job, named.output(".json"), "is the record of a result that covers more")
    if old is None and named.output(".json").exists(follow_symlinks=False):
        raise _in_the_way(job, named.output(".json"), "was not written by facetrail")

    earlier, names = _present(named, old), {named.output(suffix).name for suffix in suffixes}
    same_video = old and old.source and old.source.is_same(record.source)
    # A new run may find fewer ids, so all the files of a product go, not only those whose names come again.
    replaced = {
        name for name in earlier if name in names or earlier[name].product in request.products or not same_video
    }
    for path in map(job.stem.with_name, sorted(names | replaced)):
        if path.name in earlier and _hash(path) != earlier[path.name].sha256:
            raise _in_the_way(job, path, "has been changed since facetrail wrote it")
        if path.name not in earlier and path.exists(follow_symlinks=False):
            raise _in_the_way(job, path, "was not written by facetrail track")
    if request.hide_picture:
        refuse_pictures(named.stem, replaced, record.source)
    same = old is not None and _is_up_to_date(old, record)
    kept = {name: replace(earlier[name], current=earlier[name].current and same) for name in earlier.keys() - replaced}
    return named, kept, replaced


def own_stem(stem: Path, source: Source) -> Path:
    """A name beside `stem` that comes from the video's content, for when another video has the plain one."""
    return stem.with_name(f"{Path(source.path).stem}-{_digest(source.bytes, source.sample)}")


def _names(job: Job, record: Record) -> list[Job]:
    """The job under each name that its result may take, best first: take, take.end-1, take-1a2b3c4d5e6f."""
    assert record.source
    old = read_record(job.output(".json"))
    is_ours = not old or (old.outputs and old.source and old.source.is_same(record.source))
    stem = job.stem if is_ours else own_stem(job.stem, record.source)
    tags = "".join(
        f".{name}" if name == "anchors" else f".{name.replace('_', '-')}-{value:g}"
        for name, value in _narrowing(record).items()
    )
    unique = _digest(record.source.relative, _options(record))
    names = dict.fromkeys([job.stem.name, stem.name, stem.name + tags, f"{stem.name}{tags}-{unique}"])
    return [replace(job, stem=stem.with_name(name)) for name in names]


def _may_replace(job: Job, old: Record | None, new: Record, request: Request) -> bool:
    if old is None:
        return True
    if not old.outputs or not old.source or not new.source:  # a record of `convert` or `live`
        return False
    present, same_video = _present(job, old), old.source.is_same(new.source)
    if not present or (request.overwrite and (same_video or old.source.path == new.source.path)):
        return True
    # The record no longer says how much an output of an earlier run covers.
    unknown = any(not output.current and output.product in request.formats for output in present.values())
    return same_video and _covers(new, old) and not (unknown and _narrowing(new))


def _covers(new: Record, old: Record) -> bool:
    """Whether `new` has all the frames, faces and columns of `old`. Before tracking, its frames are not yet known."""
    now, was = _extent(new), _extent(old)
    if new.frames is None:
        frames = now.start <= was.start and now.end >= was.end
    else:
        reaches = now.start < was.start and now.end >= was.end and bool(old.damage or not new.damage)
        frames = new.frames >= (old.frames or 0) and (now.start == was.start or reaches)
    # Anchors add a face, and with a limit on faces they choose the person.
    same_people = now.anchors == was.anchors or (was.anchors is None and now.max_faces == math.inf)
    faces = now.max_faces >= was.max_faces and now.min_face <= was.min_face and same_people
    return frames and faces and now.aligned >= was.aligned and _columns(new) >= _columns(old)


def _extent(record: Record) -> SimpleNamespace:
    """The settings, with a number in place of each limit that is not set."""
    unlimited = {"start": 0, "end": math.inf, "max_faces": math.inf}
    return SimpleNamespace(vars(Settings()) | unlimited | Settings.changed(record.settings))


def _columns(record: Record) -> set[str]:
    return {*record.scheme.points, *record.scheme.measures} if record.scheme else set()


def _narrowing(record: Record) -> dict[str, Any]:
    changed = Settings.changed(record.settings)
    return {name: changed[name] for name in _NARROWING if name in changed}


def _options(record: Record) -> list[object]:
    """The model and the settings. A given scheme is taken from the record's own field, whose form is stable."""
    changed = Settings.changed(record.settings)
    if "scheme" in changed and record.scheme:
        changed["scheme"] = record.scheme.to_dict()
    return [record.model.get("digest"), changed]


def _is_up_to_date(old: Record, new: Record) -> bool:
    if not (old.source and new.source and old.source.modified_ns == new.source.modified_ns):
        return False
    return _options(old) == _options(new) and old.source.is_same(new.source)


def _present(job: Job, record: Record | None) -> dict[str, Output]:
    outputs = record.outputs if record else {}
    return {name: output for name, output in outputs.items() if job.stem.with_name(name).is_file()}


def _has_products(job: Job, record: Record, request: Request) -> bool:
    wanted = {job.stem.with_name(name): out for name, out in record.outputs.items() if out.product in request.products}
    whole = all(out.current and path.is_file() and path.stat().st_size == out.bytes for path, out in wanted.items())
    return whole and {output.product for output in wanted.values()} == request.products


def _outcome(job: Job, request: Request, record: Record) -> Outcome:
    names = [name for name, output in record.outputs.items() if output.product in request.products]
    paths = tuple(map(job.stem.with_name, names))
    return Outcome(job.source, "tracked", record.damage, record.frames or 0, record.frames_with_face or 0, paths)


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:12]


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_the_way(job: Job, path: Path, why: str) -> FacetrailError:
    return FacetrailError(f"{job.source}: {path} {why}, so it stays: {_REMEDY}")
