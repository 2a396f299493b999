"""Open Sound Control messages over UDP, for TouchDesigner, Max, Pure Data and their kin."""

import logging
import math
import re
import socket

from pythonosc.udp_client import SimpleUDPClient

from facetrail.errors import FacetrailError
from facetrail.video.frame import Frame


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
