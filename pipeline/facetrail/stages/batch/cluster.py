"""Running jobs on a dask.distributed cluster that shares our file system."""

import logging
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import cache

from facetrail.errors import FacetrailError, import_extra
from facetrail.stages.batch.clip import outcome_of, track_clip
from facetrail.stages.batch.job import Job, Outcome, Request
from facetrail.stages.batch.outputs import finished_record
from facetrail.stages.batch.processes import limit_threads

_CONNECT_SECONDS = 10


def run_on_cluster(jobs: Sequence[Job], request: Request, address: str) -> Generator[Outcome]:
    """Yield outcomes as they come. The scheduler gives the job of a worker that dies to another."""
    distributed = import_extra("distributed", "cluster")
    for name in "distributed", "distributed.client":  # each failure is reported once, as an outcome
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FacetrailError(f"{address}: no dask scheduler can be reached there: {error}") from error
    with client:
        # Workers have working folders of their own.
        request = replace(request, model=request.model and request.model.absolute())
        absolute = [Job(job.source.absolute(), job.stem.absolute()) for job in jobs]
        futures = [client.submit(_run, job, request, pure=False, priority=-rank) for rank, job in enumerate(absolute)]
        job_of = dict(zip(futures, jobs, strict=True))
        for future in distributed.as_completed(futures, loop=client.loop):
            source = job_of[future].source
            try:
                outcome = replace(future.result(), source=source)
            except distributed.KilledWorker:
                outcome = Outcome(source, "failed", f"{source}: each worker that tried it died")
            except CancelledError:
                outcome = Outcome(source, "failed", f"{source}: the scheduler stopped, or gave it up: run this again")
            except Exception as error:
                outcome = Outcome(source, "failed", f"{source}: the cluster could not run it: {error!r}")
            future.release()
            yield outcome


def _run(job: Job, request: Request) -> Outcome:
    # A worker may have died between finishing a clip and saying so.
    if record := finished_record(job, request):
        return outcome_of(job, request, record)
    _limit_threads_once()
    return track_clip(job, request, threads=1)


@cache
def _limit_threads_once() -> None:
    limit_threads(1)
