"""Running a batch: in this process, on this machine's cores, or on a dask cluster that shares our file system."""

import logging
import multiprocessing
import os
import secrets
import signal
import sys
import threading
from collections import Counter, deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import cache
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import cast

from facetrail.atomic import discard_abandoned
from facetrail.errors import FacetrailError, import_extra
from facetrail.signals import stop_on_sigterm
from facetrail.stages.batch.clip import track_clip
from facetrail.stages.batch.job import Job, Outcome, Progress, Request
from facetrail.stages.batch.outputs import finished

_GRACE_SECONDS = 3
_CONNECT_SECONDS = 10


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
        if outcome := finished(job, request):
            yield replace(outcome, status="skipped")
        else:
            pending.append(job)
    pending.sort(key=_size, reverse=True)  # a long clip that started last would keep one core busy alone

    usable = cores or os.process_cpu_count() or 1
    workers = min(usable, len(pending))
    if scheduler and pending:
        yield from _run_on_cluster(pending, request, scheduler)
    elif workers > 1:
        yield from _run_in_processes(pending, request, workers, usable // workers, progress)
    else:
        for job in pending:
            yield track_clip(job, request, cores or 0, progress)


def _size(job: Job) -> int:
    with suppress(OSError):
        return job.source.stat().st_size
    return 0


@cache
def _limit_threads(threads: int) -> None:
    """Keep the libraries' own pools from competing with the other workers."""
    import cv2
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(threads)
    threadpool_limits(threads)


def _run_in_processes(
    jobs: Sequence[Job], request: Request, workers: int, threads: int, progress: Progress | None
) -> Generator[Outcome]:
    """Yield outcomes as they come. A worker that dies fails its own job, and another takes its place.

    The standard pools will not do: when a damaged file crashes a decoder they fail every job or hang,
    and their workers outlive a parent that is killed.
    """
    waiting = deque(jobs)
    processes: dict[Connection, BaseProcess] = {}
    running: dict[Connection, Job] = {}

    def assign(pipe: Connection) -> None:
        running[pipe] = waiting.popleft()
        with suppress(OSError):  # a dead worker is noticed when we read from it
            pipe.send(running[pipe])

    try:
        while waiting or running:
            while waiting and len(running) < workers:
                pipe, processes[pipe] = _start_worker(request, threads)
                assign(pipe)
            for pipe in cast(list[Connection], wait(list(running))):
                try:
                    message = pipe.recv()
                except EOFError, OSError:
                    source, process = running.pop(pipe).source, processes.pop(pipe)
                    process.join()
                    pipe.close()
                    yield Outcome(source, "failed", f"{source}: the process tracking it died ({process.exitcode})")
                    continue
                if isinstance(message, Outcome):
                    del running[pipe]
                    if waiting:
                        assign(pipe)
                    else:
                        pipe.close()
                    yield message
                elif progress:
                    progress(*message)
    finally:
        for pipe, process in processes.items():
            if pipe in running:
                process.terminate()
            pipe.close()
        for process in processes.values():
            process.join(_GRACE_SECONDS)
            process.kill()
            process.join()
        for job in running.values():  # a worker that had to be killed could not tidy up
            discard_abandoned(job.stem)


def _start_worker(request: Request, threads: int) -> tuple[Connection, BaseProcess]:
    context = multiprocessing.get_context("spawn")  # forking a process that has threads can deadlock
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, request, threads), daemon=True)
    # The terminal sends Ctrl-C to the workers too. They inherit deafness to it, from their very first import.
    if threading.current_thread() is threading.main_thread():
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
    else:
        process.start()
    theirs.close()
    return cast(Connection, ours), process


def _serve(pipe: Connection, request: Request, threads: int) -> None:
    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sys.exit(1)  # an exception, so that partial files are removed

    def send(*message: object) -> None:
        try:
            pipe.send(message)
        except OSError:  # the parent was killed
            stop()

    stop_on_sigterm(stop)
    _limit_threads(threads)
    with suppress(EOFError, OSError):
        while True:
            pipe.send(track_clip(pipe.recv(), request, threads, send))
    os._exit(0)  # all is on disk, and taking numba apart would keep the parent waiting


def _run_on_cluster(jobs: Sequence[Job], request: Request, address: str) -> Generator[Outcome]:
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
            future = client.submit(_run_on_worker, job, request, f"{batch}-{rank}", pure=False, priority=-rank)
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


def _run_on_worker(job: Job, request: Request, starts: str) -> Outcome:
    """`starts` is the key under which the scheduler counts how often this job has begun."""
    client = import_extra("distributed", "cluster").get_client()
    client.set_metadata(starts, client.get_metadata(starts, 0) + 1)
    _limit_threads(1)
    # A worker may have died between finishing a clip and saying so.
    return finished(job, request) or track_clip(job, request, threads=1)
