"""A stand-in for a network camera: a clip sent as NUT over loopback TCP, at its own pace."""

import itertools
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av

RATE = 30


def load_clip(path: Path, size: tuple[int, int], count: int = 120) -> list[av.VideoFrame]:
    with av.open(path) as container:
        return [frame.reformat(*size, "yuv420p") for frame in itertools.islice(container.decode(video=0), count)]


class Sender:
    """Serves one connection for each of `counts`, with that many frames, going to and fro in the clip.

    With `stall`, a connection stays open and silent after its frames; otherwise it is closed.
    `sent` holds each frame's time.monotonic from just before it was written.
    """

    def __init__(
        self,
        clip: Sequence[av.VideoFrame],
        counts: Sequence[int],
        stall: bool = False,
        codec: str = "rawvideo",
        container_format: str = "nut",
    ) -> None:
        self.sent: list[float] = []
        self._frames = itertools.cycle([*clip, *clip[-2:0:-1]])
        self._size = {"width": clip[0].width, "height": clip[0].height}
        self._codec, self._format = codec, container_format
        self._server = socket.create_server(("127.0.0.1", 0))
        self._server.settimeout(0.1)
        self.address = f"127.0.0.1:{self._server.getsockname()[1]}"
        self.url = f"tcp://{self.address}"
        self._sockets = [self._server]
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, args=(counts, stall), daemon=True)

    def __enter__(self) -> Sender:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join(5)
        for each in self._sockets:
            each.close()

    def _serve(self, counts: Sequence[int], stall: bool) -> None:
        for count in counts:
            connection = None
            while connection is None:
                if self._closing.is_set():
                    return
                with suppress(TimeoutError):
                    connection = self._server.accept()[0]
            self._sockets.append(connection)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(OSError):
                self._send(connection, count)
            if not stall:
                connection.close()
        if not stall:
            self._server.close()

    def _send(self, connection: socket.socket, count: int) -> None:
        pending = _Pending()
        with av.open(pending, "w", self._format, options={"flush_packets": "1"}) as output:
            options = {"preset": "ultrafast", "tune": "zerolatency"} if self._codec == "libx264" else {}
            stream = output.add_stream(self._codec, RATE, options, **self._size)
            start = time.monotonic()
            for index, frame in zip(range(count), self._frames, strict=False):
                frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, RATE), 0
                output.mux(stream.encode(frame))
                if self._closing.wait(start + index / RATE - time.monotonic()):
                    return
                self.sent.append(time.monotonic())
                connection.sendall(pending.take())


class _Pending:
    """What the muxer has written and the socket has yet to get."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._parts.append(data)

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)
