"""One clip, from its video to its files: the same code alone, in a pool of processes and on a cluster."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

from facetrail.align.model import Model, load_model
from facetrail.atomic import staging
from facetrail.errors import FacetrailError
from facetrail.stages.batch.job import Job, Outcome, Progress, Request
from facetrail.stages.batch.outputs import choose_name, publish
from facetrail.stages.pipeline import file_tracker, tracked_frames, with_pictures
from facetrail.tracking.measures import measure_names
from facetrail.tracks import SUFFIXES
from facetrail.tracks.record import Record
from facetrail.tracks.table import TableStream
from facetrail.tracks.writer import TrackWriter, replace_ids, written_frames
from facetrail.video.frame import Frame
from facetrail.video.reader import DamagedVideo, Video

_PROGRESS_SECONDS = 0.1

Watch = Callable[[Iterable[Frame]], Iterator[Frame]]  # a stage that reports progress

_loaded = threading.local()  # so that a worker loads the model once, not once per clip


def track_clip(job: Job, request: Request, threads: int = 0, progress: Progress | None = None) -> Outcome:
    """Whatever goes wrong is in the outcome. `threads` is how many cores to use; 0 is all."""
    try:
        return _track_clip(job, request, threads, progress)
    except FacetrailError as error:
        problem = str(error) if job.source.name in str(error) else f"{job.source}: {error}"
    except OSError as error:
        problem = f"{job.source}: its results cannot be written to {job.stem.parent}: {error.strerror or error}"
    except Exception as error:  # a fault of ours with one clip must not cost the batch its others
        problem = f"{job.source}: failed unexpectedly, which is a bug in facetrail: {error!r}"
    return Outcome(job.source, "failed", problem)


def model_of(path: Path | None, digest: str | None = None) -> Model:
    """The model at `path`: the one in hand if it has this digest."""
    if not hasattr(_loaded, "model") or _loaded.model.digest != digest:
        _loaded.model = load_model(path)
    if digest not in (None, _loaded.model.digest):
        raise FacetrailError(f"{path or 'face87'}: is not the model that the batch started with: run it again")
    return _loaded.model


def _track_clip(job: Job, request: Request, threads: int, progress: Progress | None) -> Outcome:
    model = model_of(request.model, request.digest)

    def watch(frames: Iterable[Frame]) -> Iterator[Frame]:
        due = 0.0
        for count, frame in enumerate(frames, 1):
            yield frame
            if progress and time.monotonic() >= due:
                progress(job.source, count, expected)
                due = time.monotonic() + _PROGRESS_SECONDS

    with ExitStack() as stack:
        with Video(job.source, threads=threads) as video:
            record, expected = request.record_for(job), video.estimated_frames
            suffixes = [SUFFIXES[format] for format in request.formats if format != "deeplabcut"]
            suffixes += [*request.summaries.products, *[video.overlay_suffix] * request.overlay]
            choose_name(job, request, record, suffixes)  # a refusal comes now, not after hours of work

            folder = stack.enter_context(staging(job.stem))
            table, overlay = folder / job.output(".csv").name, folder / job.output(video.overlay_suffix).name
            record = _write_table(table, video, model, request, record, threads != 1 and not video.is_photo, watch)
            if request.overlay:
                _write_overlay(overlay, video, model, request, table, threads, watch)
        del video  # its decoder's memory is free before the conversions need theirs

        made = {overlay: request.overlay_product} if request.overlay else {}
        for format in request.formats:
            made |= dict.fromkeys(_convert(table, folder / job.output(SUFFIXES[format]).name, format, record), format)
        if request.summaries.products:
            made |= request.summaries.write(_reopen(table, record), folder / job.stem.name, job.source)
        return publish(job, request, record, made, folder)


def _write_table(
    path: Path, video: Video, model: Model, request: Request, record: Record, overlap: bool, watch: Watch
) -> Record:
    """Track the video, settle the ids, and return the record with what was found."""
    tracker = file_tracker(model, request.settings)
    count, with_face, damage = 0, 0, None
    with (
        TrackWriter(path, model.scheme, measure_names(request.scheme, request.settings.aligned)) as writer,
        closing(tracked_frames(video, tracker, request.settings, keep_pictures=False, overlap=overlap)) as frames,
    ):
        try:
            for frame in watch(frames):
                writer.write(frame)
                count += 1
                with_face += bool(frame.faces)
        except DamagedVideo as error:
            if not count:
                raise
            damage = str(error)
    if not count:
        raise FacetrailError(f"{video.path}: has no frame between the start and the end that were given")
    replace_ids(path, tracker.settled_ids())
    return replace(record, frames=count, frames_with_face=with_face, damage=damage)


def _write_overlay(
    path: Path, video: Video, model: Model, request: Request, table: Path, threads: int, watch: Watch
) -> None:
    """A second pass, since no id is final before the last frame is tracked."""
    from facetrail.video.overlay import OverlayWriter

    # Left in reverse order, so each thread has stopped before what it uses is closed.
    with suppress(DamagedVideo), ExitStack() as stack:  # the record has the damage already
        writer = stack.enter_context(OverlayWriter(path, video, model.scheme, request.hide_picture, threads))
        frames = stack.enter_context(closing(written_frames(table, model.scheme)))
        if not request.hide_picture:
            frames = stack.enter_context(closing(with_pictures(frames, video, *video.span, overlap=threads != 1)))
        for frame in watch(frames):
            writer.write(frame)


def _convert(table: Path, path: Path, format: str, record: Record) -> list[Path]:
    if format == "csv":
        return [table]
    from facetrail.tracks.files import write_table

    return write_table(_reopen(table, record), path, format)


def _reopen(table: Path, record: Record) -> TableStream:
    from facetrail.tracks.files import open_table  # a run that writes only CSV never imports Arrow

    return replace(open_table(table), record=record)
