"""Live frames into a Matroska file that is readable up to the moment of a crash."""

from pathlib import Path

import av

from facetrail.video.encoder import Encoder
from facetrail.video.frame import Picture

# Nothing is held back: not by the encoder, nor for more than a fifth of a second by the container.
X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "18", "g": "60"}
MATROSKA = {"cluster_time_limit": "200", "flush_packets": "1"}


class Recorder:
    """Matroska keeps times to the millisecond. Failures are OSErrors."""

    def __init__(self, path: Path, size: tuple[int, int], rate: float) -> None:
        self._container = av.open(f"file:{path.absolute()}", "w", "matroska", container_options=MATROSKA)
        self._encoder = Encoder(self._container, size, rate, X264, threads=1)

    def write(self, picture: Picture, time: float) -> None:
        self._encoder.encode(self._encoder.copy(picture), time)

    def close(self) -> None:
        with self._container:
            self._encoder.finish()
