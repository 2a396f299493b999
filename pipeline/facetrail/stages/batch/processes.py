"""Running jobs on this machine's cores.

The standard pools will not do: when a damaged file crashes a decoder they fail every job or hang,
and their workers outlive a parent that is killed.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import cast

from facetrail.stages.batch.clip import track_clip
from facetrail.stages.batch.job import Job, Outcome, Progress, Request

_GRACE_SECONDS = 3


def limit_threads(threads: int) -> None:
    """Keep the libraries' own pools from competing with the other workers."""
    import cv2
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(threads)
    threadpool_limits(threads)


def run_in_processes(
    jobs: Sequence[Job], request: Request, workers: int, threads: int, progress: Progress | None
) -> Generator[Outcome]:
    """Yield outcomes as they come. A worker that dies fails its own job, and another takes its place."""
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

    signal.signal(signal.SIGTERM, stop)
    limit_threads(threads)
    with suppress(EOFError, OSError):
        while True:
            pipe.send(track_clip(pipe.recv(), request, threads, send))
    os._exit(0)  # all is on disk, and taking numba apart would keep the parent waiting
