"""The source with its faces drawn on it: an MP4 with the source's sound, or a PNG for a photo."""

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

import av
import cv2
import numpy as np
import PIL.Image
from av.container import OutputContainer
from av.filter import Graph
from PIL.PngImagePlugin import putchunk

from facetrail.errors import FacetrailError
from facetrail.model.scheme import Scheme
from facetrail.video.decoder import open_local, skip_other_streams
from facetrail.video.drawing import Painter
from facetrail.video.encoder import Encoder, planes_of
from facetrail.video.frame import Frame
from facetrail.video.inputs import check_file
from facetrail.video.reader import LONGEST_PAUSE, DamagedVideo, Video

# With its look-ahead back, this preset comes within a tenth of the next one's file size, in two thirds of the time.
X264 = {"preset": "superfast", "crf": "21", "x264-params": "mbtree=1:rc-lookahead=10:weightp=0"}
BACKGROUND_RGB, BACKGROUND_YUV = (40, 40, 40), (50, 128, 128)
# A file's comment says which it is, since a record need not be beside it.
SHOWN, HIDDEN = "facetrail overlay", "facetrail overlay without picture"
PNG_HEADER = 33  # bytes

SAMPLE_RATE = 48_000
RESTART = 0.2  # seconds; timestamps that fall back further than this have started again, as in joined recordings
LONGEST_SILENCE = 10.0  # seconds; a longer gap is left empty, since hours of silence take minutes to encode


def overlay_kind(path: Path) -> str | None:
    """SHOWN or HIDDEN. None for any other file, and for an overlay of 0.1.0."""
    comment = None
    with suppress(FacetrailError, OSError, PIL.Image.DecompressionBombError):
        check_file(path)
        if path.suffix == ".png":
            with PIL.Image.open(path) as photo:
                comment = photo.info.get("Comment")
        else:
            with open_local(path) as container:
                comment = container.metadata.get("comment")
    return comment if comment in (SHOWN, HIDDEN) else None


class OverlayWriter:
    """Writes the frames of `video.frames()`. With `hide_picture`, nothing of the source but its size and timing.

    The overlay of a span starts at the span's start. `path` may have any suffix.
    """

    def __init__(
        self,
        path: Path,
        video: Video,
        scheme: Scheme,
        hide_picture: bool = False,
        threads: int = 0,
        names: Mapping[int, str] | None = None,
    ) -> None:
        self._path, self._video, self._hide_picture, self._threads = Path(path), video, hide_picture, threads
        self._painter = Painter(scheme, names)
        self._comment = HIDDEN if hide_picture else SHOWN
        self._open = ExitStack()
        self._encoder: Encoder | None = None
        self._sound: Sound | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or issubclass(kind, DamagedVideo):
            self.close()
        else:
            with suppress(av.FFmpegError, OSError):  # the first error is the one to report
                self._open.close()

    def write(self, frame: Frame) -> None:
        with self._reporting():
            if self._video.is_photo:
                self._write_photo(frame)
                return
            encoder = self._encoder or self._start()
            picture = None if self._hide_picture else frame.picture
            canvas = encoder.copy(picture) if picture else encoder.blank(BACKGROUND_YUV)
            self._painter.draw_yuv(planes_of(canvas), frame.faces)
            time = frame.time - self._video.span[0]
            encoder.encode(canvas, time)
            if self._sound:
                self._sound.write_until(time)

    def close(self) -> None:
        with self._reporting(), self._open:
            encoder, self._encoder = self._encoder, None
            if encoder:
                encoder.finish()
            if encoder and self._sound:
                start, end = self._video.span
                self._sound.write_until(end - start)

    def _start(self) -> Encoder:
        # With the index in front, a browser can play the file before all of it has arrived.
        container = av.open(f"file:{self._path.absolute()}", "w", "mp4", container_options={"movflags": "faststart"})
        self._open.enter_context(container)
        container.metadata["comment"] = self._comment
        self._encoder = Encoder(container, self._video.size, self._video.rate, X264, self._threads)
        if not self._hide_picture:
            self._sound = Sound(self._video.path, container, self._video.span[0])
            self._open.callback(self._sound.close)
        return self._encoder

    def _write_photo(self, frame: Frame) -> None:
        width, height = self._video.size
        if self._hide_picture or frame.picture is None:
            rgb = np.full((height, width, 3), BACKGROUND_RGB, np.uint8)
        else:
            rgb = frame.picture.rgb()
        self._painter.draw_rgb(rgb, frame.faces)
        # Three times as fast as Pillow at its quickest.
        png = cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR, rgb))[1].data
        with self._path.open("wb") as file:
            file.write(png[:PNG_HEADER])
            putchunk(file, b"tEXt", b"Comment\0" + self._comment.encode())
            file.write(png[PNG_HEADER:])

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise FacetrailError(
                f"{self._video.path}: its overlay cannot be written in {self._path.parent}: {error.strerror or error}"
            ) from error


class Sound:
    """AAC is copied. Other codecs become AAC, the one that both browsers and QuickTime play in an MP4.

    Time 0 of the output is `start` on the source's clock.
    """

    def __init__(self, source: Path, output: OutputContainer, start: float) -> None:
        self._container, self._output = open_local(source), output
        self._origin = (self._container.start_time or 0) / av.time_base + start
        self._packets: Iterator[av.Packet] = iter(())
        self._reached = -math.inf
        stream = self._container.streams.best("audio")
        if not isinstance(stream, av.AudioStream) or not stream.codec_context or not stream.codec_context.sample_rate:
            return
        skip_other_streams(self._container, stream)
        # Bare AAC, as in MPEG-TS, has no header to copy.
        if stream.codec_context.name == "aac" and stream.codec_context.extradata:
            self._stream = output.add_stream_from_template(stream)
            self._stream.metadata.clear()
            self._packets = self._copied(stream)
        else:
            layout, bit_rate = ("mono", 80_000) if stream.codec_context.channels == 1 else ("stereo", 160_000)
            self._stream = output.add_stream(
                "aac", SAMPLE_RATE, {"aac_coder": "fast"}, layout=layout, bit_rate=bit_rate
            )
            self._packets = self._encoded(stream)

    def write_until(self, time: float) -> None:
        while self._reached < time and (packet := next(self._packets, None)) is not None:
            self._reached = float(((packet.pts or 0) + (packet.duration or 0)) * packet.time_base)
            packet.stream = self._stream
            self._output.mux(packet)

    def close(self) -> None:
        self._container.close()

    def _shifted(self, stream: av.AudioStream) -> Iterator[av.Packet]:
        """The source's packets on the output's clock, from just before its start."""
        tick = float(stream.time_base or 1)
        shift, expected = -round(self._origin / tick), None
        with suppress(av.FFmpegError):  # the reader reports damage; the sound goes as far as it can
            for packet in self._container.demux(stream):
                if not packet.size:
                    continue
                pts = (expected or 0) if packet.pts is None else packet.pts + shift
                if expected is not None and not -RESTART <= (pts - expected) * tick <= LONGEST_PAUSE:
                    shift, pts = shift + expected - pts, expected
                packet.pts = packet.dts = pts
                expected = pts + (packet.duration or 0)
                if expected * tick > -0.1:  # a decoder needs a little of what came before
                    yield packet

    def _copied(self, stream: av.AudioStream) -> Iterator[av.Packet]:
        last = -math.inf
        for packet in self._shifted(stream):
            if packet.pts is not None and packet.pts > last:
                last = packet.pts
                yield packet

    def _encoded(self, stream: av.AudioStream) -> Iterator[av.Packet]:
        for frame in self._resampled(stream):
            yield from self._stream.encode(frame)
        yield from self._stream.encode(None)

    def _resampled(self, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
        """The sound from time 0. Silence fills its gaps, so that every player keeps what follows them in step."""
        graph, form, samples = None, None, 0
        for packet in self._shifted(stream):
            with suppress(av.FFmpegError):
                for frame in stream.decode(packet):
                    if (frame.time or 0) > samples / SAMPLE_RATE + LONGEST_SILENCE:
                        graph, samples = None, round((frame.time or 0) * SAMPLE_RATE)
                    if graph is None or form != (frame.format.name, frame.layout.name, frame.sample_rate):
                        form = frame.format.name, frame.layout.name, frame.sample_rate
                        graph = self._resampler(frame, samples)
                    graph.push(frame)
                    for resampled in _ready(graph):
                        samples += resampled.samples
                        yield resampled
        if graph is not None:
            graph.push(None)
            yield from _ready(graph)

    def _resampler(self, frame: av.AudioFrame, first_sample: int) -> Graph:
        graph = Graph()
        graph.threads = 1
        first_pts = first_sample * frame.sample_rate // SAMPLE_RATE
        graph.link_nodes(
            graph.add_abuffer(
                sample_rate=frame.sample_rate, format=frame.format, layout=frame.layout.name, time_base=frame.time_base
            ),
            graph.add("aresample", f"{SAMPLE_RATE}:async=1:min_hard_comp=0.02:first_pts={first_pts}"),
            graph.add("aformat", f"sample_fmts=fltp:channel_layouts={self._stream.codec_context.layout.name}"),
            graph.add("abuffersink"),
        ).configure()
        return graph


def _ready(graph: Graph) -> Iterator[av.AudioFrame]:
    with suppress(BlockingIOError, EOFError):
        while isinstance(frame := graph.pull(), av.AudioFrame):
            yield frame
