"""A line of JSON for each frame."""

import json
import os
import select
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from facetrail.errors import FacetrailError
from facetrail.video.frame import Frame

WATCH = 0.1  # seconds between looks at the pipe


def json_line(frame: Frame) -> bytes:
    faces = [
        {
            "id": face.id,
            "confidence": round(float(face.confidence), 3),
            "points": face.points.round(2).tolist(),
            "point_confidence": face.point_confidence.round(3).tolist(),
        }
        for face in frame.faces
    ]
    fields = {"frame": frame.index, "time": round(frame.time, 6), "faces": faces}
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


class JsonLines:
    """Writes to a file descriptor, unbuffered, and calls `on_closed` once nobody reads it any more.

    A pipe holds a second or more of lines, and for a slow reader all of that would be lag. So while the last line
    is unread, frames are dropped from this output, and counted in `dropped`.
    """

    def __init__(self, descriptor: int, on_closed: Callable[[], None]) -> None:
        self._descriptor, self._on_closed = descriptor, on_closed
        self._is_pipe = sys.platform != "win32" and stat.S_ISFIFO(os.fstat(descriptor).st_mode)
        self._held: Frame | None = None
        self._closed, self._lock = threading.Event(), threading.Lock()
        self.dropped = 0
        if self._is_pipe:
            threading.Thread(target=self._watch, name="facetrail-pipe", daemon=True).start()

    def write(self, frame: Frame) -> None:
        with self._lock:
            self.dropped += self._held is not None
            self._held = frame
            self._send_if_read()

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            if self._held and self._is_pipe and select.select([], [self._descriptor], [], 0)[1]:
                self._send()
            self._held = None

    def _send_if_read(self) -> None:
        if self._held and not (self._is_pipe and _unread_bytes(self._descriptor)):
            self._send()

    def _send(self) -> None:
        assert self._held
        line, self._held = json_line(self._held), None
        try:
            while line:
                line = line[os.write(self._descriptor, line) :]
        except ConnectionError:
            self._on_closed()
        except OSError as error:
            raise FacetrailError(f"standard output cannot be written: {error.strerror}") from error

    def _watch(self) -> None:
        """Even while no frame comes, notice the reader leave, or become ready for the frame that was held."""
        poll = select.poll()
        poll.register(self._descriptor, select.POLLERR | select.POLLHUP)
        while not self._closed.is_set():
            if any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0)):
                self._on_closed()
                return
            self._closed.wait(WATCH)
            with self._lock:
                self._send_if_read()


def _unread_bytes(pipe: int) -> int:
    import fcntl
    import termios

    with suppress(OSError):
        return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
    return 0
