"""Running jobs on a dask.distributed cluster that shares our file system."""

import logging
import secrets
from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import cache

from facetrail.errors import FacetrailError, import_extra
from facetrail.stages.batch.clip import track_clip
from facetrail.stages.batch.job import Job, Outcome, Request
from facetrail.stages.batch.outputs import finished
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
        batch = f"facetrail-{secrets.token_hex(6)}"
        futures, rank_of, submitted = distributed.as_completed(loop=client.loop), {}, Counter[int]()

        def submit(rank: int) -> None:
            job = Job(jobs[rank].source.absolute(), jobs[rank].stem.absolute())
            future = client.submit(_run, job, request, f"{batch}-{rank}", pure=False, priority=-rank)
            rank_of[future] = rank
            submitted[rank] += 1
            futures.add(future)

        for rank in range(len(jobs)):
            submit(rank)
        for future in futures:
            rank = rank_of.pop(future)
            source = jobs[rank].source
            try:
                outcome = replace(future.result(), source=source)
            except distributed.KilledWorker as error:
                # dask blames a death on every task that the worker held, even if queued, so we count the starts.
                # Workers that die before any clip starts must not keep this going for ever.
                allowed = error.allowed_failures
                if client.get_metadata(f"{batch}-{rank}", 0) <= allowed and submitted[rank] <= len(jobs) + allowed:
                    submit(rank)
                    continue
                outcome = Outcome(source, "failed", f"{source}: each worker that tried it died")
            except CancelledError:
                outcome = Outcome(source, "failed", f"{source}: the scheduler stopped, or gave it up: run this again")
            except Exception as error:
                outcome = Outcome(source, "failed", f"{source}: the cluster could not run it: {error!r}")
            finally:
                future.release()
            yield outcome


def _run(job: Job, request: Request, starts: str) -> Outcome:
    """`starts` is the key under which the scheduler counts how often this job has begun."""
    client = import_extra("distributed", "cluster").get_client()
    client.set_metadata(starts, client.get_metadata(starts, 0) + 1)
    # A worker may have died between finishing a clip and saying so.
    with suppress(FacetrailError, OSError):  # the job meets this again, and reports it
        if outcome := finished(job, request):
            return outcome
    _limit_threads_once()
    return track_clip(job, request, threads=1)


@cache
def _limit_threads_once() -> None:
    limit_threads(1)
