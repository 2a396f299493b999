"""Where a live session's frames go: lines of JSON, Open Sound Control messages over UDP, and a recording."""

import itertools
import json
import logging
import math
import os
import re
import select
import socket
import stat
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pythonosc.udp_client import SimpleUDPClient

from facetrail.atomic import Placement, publish, staging
from facetrail.errors import FacetrailError, reporting
from facetrail.stages.live.session import Session
from facetrail.tracking.measures import measure_names
from facetrail.tracks.record import Record, Source, write_record
from facetrail.tracks.writer import TrackWriter
from facetrail.video.encoder import Recorder
from facetrail.video.frame import Frame

WATCH = 0.1  # seconds between looks at the pipe
_SUFFIXES = (".mkv", ".csv", ".json")
QUEUED = 8  # frames waiting for the encoder; few enough to finish within a moment of Ctrl-C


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
        with reporting("standard output", "written"):
            try:
                while line:
                    line = line[os.write(self._descriptor, line) :]
            except ConnectionError:
                self._on_closed()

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


class OscSender:
    """Each message about a face starts with its id. The messages are listed in docs/live.md."""

    def __init__(self, address: str) -> None:
        self._address, self._failed = address, False
        parts = re.fullmatch(r"\[?(.+?)\]?:(\d{1,5})", address)
        if not parts or not 0 < int(parts[2]) < 65536:
            raise FacetrailError(f"--osc {address}: expected HOST:PORT, as in 127.0.0.1:9000")
        try:
            found = socket.getaddrinfo(parts[1], int(parts[2]), type=socket.SOCK_DGRAM)
        except (OSError, UnicodeError) as error:
            raise FacetrailError(f"--osc {address}: no such host") from error
        # Looked up once, not for each message; and IPv4 first, since most OSC programs listen only there.
        family, *_, (host, port, *_) = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        self._client = SimpleUDPClient(str(host), int(port), family=family)

    def write(self, frame: Frame) -> None:
        send = self._client.send_message
        width, height = frame.picture.size if frame.picture else (0, 0)
        try:
            send("/facetrail/frame", [frame.index, float(frame.time), len(frame.faces), width, height])
            for face in frame.faces:
                send("/facetrail/face", [face.id, float(face.confidence)])
                send("/facetrail/points", [face.id, *face.points.ravel().tolist()])
                send("/facetrail/point_confidence", [face.id, *face.point_confidence.tolist()])
                for name, value in face.measures.items():
                    if math.isfinite(value):  # a NaN would stay for good in a receiver's filter
                        send("/facetrail/measure/" + re.sub(r"[^\w-]", "_", name, flags=re.ASCII), [face.id, value])
        except OSError as error:  # a network that comes and goes must not end a performance
            if not self._failed:
                logging.getLogger("facetrail").warning(f"--osc {self._address}: cannot send: {error.strerror}")
            self._failed = True

    def close(self) -> None:
        self._client.close()


class Recording:
    """Writes live-DATE-TIME.mkv, .csv and .json in `folder`, in a thread, so that encoding adds no latency.

    The table numbers and times the frames as the video does: a dropped frame is a longer step in `time`.
    """

    def __init__(self, folder: Path, session: Session, model_name: str) -> None:
        self._source, scheme = session.feed.source, session.model.scheme
        self._record = Record(
            scheme=scheme,
            model={"name": model_name, "digest": session.model.digest},
            settings={"live": self._source.name, **session.settings.recorded()},
        )
        self._recorder: Recorder | None = None
        self._origin, self._milliseconds = 0.0, -1
        self._with_face = self.frames = 0
        self._pending: deque[Future[None]] = deque()
        self._thread = ThreadPoolExecutor(1, "facetrail-recording")
        with reporting(folder, "written"):
            self.path = _claim_name(folder)
        self._tracks = TrackWriter(self.path.with_suffix(".csv"), scheme, measure_names(scheme))
        self._tracks.flush()  # so that its kernel is ready too

    def write(self, frame: Frame) -> None:
        while self._pending and (len(self._pending) >= QUEUED or self._pending[0].done()):
            self._pending.popleft().result()
        self._pending.append(self._thread.submit(self._store, frame))

    def close(self) -> None:
        self._thread.shutdown()
        with reporting(self.path, "written"), ExitStack() as files:
            files.callback(self._describe if self._recorder else self._remove)
            files.callback(self._tracks.close)
            if self._recorder:
                files.callback(self._recorder.close)
            while self._pending:
                self._pending.popleft().result()

    def _store(self, frame: Frame) -> None:
        assert frame.picture
        with reporting(self.path, "written"):
            if self._recorder is None:
                self._recorder, self._origin = Recorder(self.path, frame.picture.size, self._source.rate), frame.time
                self._describe(finished=False)  # now, in case of a crash
            self._milliseconds = max(round((frame.time - self._origin) * 1000), self._milliseconds + 1)
            self._recorder.write(frame.picture, self._milliseconds / 1000)
        self._tracks.write(replace(frame, index=self.frames, time=self._milliseconds / 1000))
        self.frames += 1
        self._with_face += bool(frame.faces)

    def _describe(self, finished: bool = True) -> None:
        record = replace(self._record, source=Source.of(self.path))
        if finished:
            record = replace(record, frames=self.frames, frames_with_face=self._with_face)
        write_record(self.path.with_suffix(".json"), record)

    def _remove(self) -> None:
        """No frame ever came."""
        for suffix in _SUFFIXES:
            self.path.with_suffix(suffix).unlink()


def _claim_name(folder: Path) -> Path:
    """Publish empty files, which then grow in place, so that they can be read after a crash."""
    stem = f"live-{datetime.now():%Y%m%d-%H%M%S}"
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    with staging(folder / "live") as staged:
        for suffix in _SUFFIXES:
            (staged / suffix).touch()
        placements = (Placement({stem + suffix: staged / suffix for suffix in _SUFFIXES}) for stem in stems)
        return publish(staged, placements, "choose another folder")[0]
