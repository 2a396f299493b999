"""A batch from start to end."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace

from facetrail.cores import usable_cores
from facetrail.errors import FacetrailError
from facetrail.stages.batch.clip import track_clip
from facetrail.stages.batch.job import Job, Outcome, Progress, Request
from facetrail.stages.batch.outputs import finished
from facetrail.stages.batch.processes import run_in_processes


def run_batch(
    jobs: Sequence[Job],
    request: Request,
    *,
    cores: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Generator[Outcome]:
    """Yield an outcome for each job: first those that are skipped, then the others as they end."""
    pending = []
    for job in jobs:
        try:
            outcome = finished(job, request)
        except FacetrailError, OSError:  # the job meets this again, and reports it
            outcome = None
        if outcome:
            yield replace(outcome, status="skipped")
        else:
            pending.append(job)
    pending.sort(key=_size, reverse=True)  # a long clip that started last would keep one core busy alone

    workers = min(cores or usable_cores(), len(pending))
    if scheduler and pending:
        from facetrail.stages.batch.cluster import run_on_cluster

        yield from run_on_cluster(pending, request, scheduler)
    elif workers > 1:
        yield from run_in_processes(pending, request, workers, (cores or usable_cores()) // workers, progress)
    else:
        for job in pending:
            yield track_clip(job, request, cores or 0, progress)


def _size(job: Job) -> int:
    with suppress(OSError):
        return job.source.stat().st_size
    return 0
