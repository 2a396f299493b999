"""One clip, from its video to its files: the same code alone, in a pool of processes and on a cluster."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from facetrail.align.model import Model, load_model
from facetrail.atomic import staging
from facetrail.errors import FacetrailError
from facetrail.stages.batch.job import Job, Outcome, Progress, Request
from facetrail.stages.batch.outputs import choose_name, publish
from facetrail.stages.pipeline import ahead, tracked_frames
from facetrail.tracking.measures import measure_names
from facetrail.tracks import SUFFIXES
from facetrail.tracks.record import Record
from facetrail.tracks.table import TableStream
from facetrail.tracks.writer import TrackWriter
from facetrail.video.frame import Frame
from facetrail.video.reader import DamagedVideo, Video

_PROGRESS_SECONDS = 0.1
_TRACKED_AHEAD = 2  # frames; the encoder is the slowest stage, so a longer queue would only hold pictures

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
    with ExitStack() as stack:
        with Video(job.source, threads=threads) as video:
            record = request.record_for(job)
            overlay_suffix = ".overlay.png" if video.is_photo else ".overlay.mp4"
            suffixes = [SUFFIXES[format] for format in request.formats if format != "deeplabcut"]
            suffixes += [*request.summaries.products, *[overlay_suffix] * request.overlay]
            choose_name(job, request, record, suffixes)  # a refusal comes now, not after hours of work

            folder = stack.enter_context(staging(job.stem))
            table, overlay = folder / job.output(".csv").name, folder / job.output(overlay_suffix).name
            record = _stream(job, request, record, video, model, table, overlay, threads, progress)
        del video  # its decoder's memory is free before the conversions need theirs

        made = {overlay: request.overlay_product} if request.overlay else {}
        for format in request.formats:
            made |= dict.fromkeys(_convert(table, folder / job.output(SUFFIXES[format]).name, format, record), format)
        if request.summaries.products:
            made |= request.summaries.write(_reopen(table, record), folder / job.stem.name, job.source)
        return publish(job, request, record, made, folder)


def _stream(
    job: Job,
    request: Request,
    record: Record,
    video: Video,
    model: Model,
    table: Path,
    overlay: Path,
    threads: int,
    progress: Progress | None,
) -> Record:
    """Write the table and the overlay in one pass, and return the record with what was found."""
    overlap = threads != 1 and not video.is_photo
    count, with_face, damage, due = 0, 0, None, 0.0
    # Left in reverse order, so each thread has stopped before what it uses is closed.
    with ExitStack() as stack:
        columns = measure_names(request.scheme, request.settings.aligned)
        writer = stack.enter_context(TrackWriter(table, model.scheme, columns))
        painter = None
        if request.overlay:
            from facetrail.video.overlay import OverlayWriter

            painter = stack.enter_context(
                OverlayWriter(overlay, video, model.scheme, hide_picture=request.hide_picture, threads=threads)
            )
        tracked = tracked_frames(video, model, request.settings, keep_pictures=request.overlay, overlap=overlap)
        frames = _written(stack.enter_context(closing(tracked)), writer)
        if painter and overlap:
            frames = stack.enter_context(closing(ahead(frames, _TRACKED_AHEAD)))
        try:
            for frame in frames:
                if painter:
                    painter.write(frame)
                count += 1
                with_face += bool(frame.faces)
                if progress and time.monotonic() >= due:
                    progress(job.source, count, video.estimated_frames)
                    due = time.monotonic() + _PROGRESS_SECONDS
        except DamagedVideo as error:
            if not count:
                raise
            damage = str(error)
        if not count:
            raise FacetrailError(f"{job.source}: has no frame between the start and the end that were given")
    return replace(record, frames=count, frames_with_face=with_face, damage=damage)


def _written(frames: Iterable[Frame], writer: TrackWriter) -> Iterator[Frame]:
    for frame in frames:
        writer.write(frame)
        yield frame


def _convert(table: Path, path: Path, format: str, record: Record) -> list[Path]:
    if format == "csv":
        return [table]
    from facetrail.tracks.files import write_table

    return write_table(_reopen(table, record), path, format)


def _reopen(table: Path, record: Record) -> TableStream:
    from facetrail.tracks.files import open_table  # a run that writes only CSV never imports Arrow

    return replace(open_table(table), record=record)
