"""Letting stages overlap."""

import atexit
import threading
from collections import deque
from collections.abc import Generator, Iterable


def ahead[Item](items: Iterable[Item], depth: int = 4) -> Generator[Item]:
    """Yield `items`, which a thread of their own produces at most `depth` ahead.

    An error in that thread is raised here, after the items that came before it. Closing this generator
    stops the thread, closes `items` if it is a generator, and waits for both.
    """
    ready: deque[Item] = deque()
    changed = threading.Condition()
    stopped = finished = False
    failure: BaseException | None = None

    def produce() -> None:
        nonlocal finished, failure
        try:
            try:
                for item in items:
                    with changed:
                        ready.append(item)
                        changed.notify()
                        if len(ready) >= depth:
                            changed.wait_for(lambda: stopped or len(ready) <= depth // 2)
                    if stopped:
                        break
            finally:
                if isinstance(items, Generator):
                    items.close()
        except BaseException as error:
            failure = error
        with changed:
            finished = True
            changed.notify()

    def stop() -> None:
        nonlocal stopped
        with changed:
            stopped = True
            changed.notify()
        if thread is not threading.current_thread():
            thread.join()

    thread = threading.Thread(target=produce, name="facetrail-stage", daemon=True)
    atexit.register(stop)  # a script may end with this generator still open, and the thread inside the decoder
    thread.start()
    try:
        while True:
            with changed:
                while not ready and not finished:
                    changed.wait()
                if not ready:
                    break
                item = ready.popleft()
                # Waking the producer takes the GIL from the consumer, so it is woken for half a queue at a time.
                if len(ready) == depth // 2:
                    changed.notify()
            yield item
        if failure is not None:
            raise failure
    finally:
        stop()
        atexit.unregister(stop)
