"""A local file's video stream, decoded."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream

from facetrail.cores import usable_cores
from facetrail.errors import FacetrailError
from facetrail.video.inputs import MAX_FRAME_PIXELS, too_large
from facetrail.video.truncation import ends_early

# Playlists and image2's patterns open other files and addresses, and FFmpeg would render text files as video.
NOT_VIDEO = {"hls", "dash", "concat", "imf", "image2", "sdp", "rtp", "rtsp", "sap", "tty", "bin", "xbin", "adf", "idf"}
# Decoders pad each row before they compare with their limit.
DECODER_LIMIT = {"max_pixels": str(MAX_FRAME_PIXELS + 2**20)}
FALLBACK_RATE = 25.0
MAX_REORDER = 16  # frames by which H.264 and HEVC may store a frame out of order
MAX_THREADS = 8  # each holds frames of its own, and more would outrun the tracker anyway


def open_local(path: Path) -> InputContainer:
    """Open a file so that neither its name nor its content can lead to another file or to the network."""
    options = {"protocol_whitelist": "file", "format_whitelist": ",".join(av.formats_available - NOT_VIDEO)}
    try:
        return av.open(f"file:{path.absolute()}", container_options=options, options=DECODER_LIMIT)
    except av.FFmpegError as error:
        with path.open("rb") as file:
            if file.read(8).endswith(b"ftyp"):
                raise FacetrailError(
                    f"{path}: the video is damaged or cut short: its index is missing, so no frame can be read"
                ) from error
        raise FacetrailError(f"{path}: not a video or a photo, or damaged at its start") from error


def video_stream(container: InputContainer, source: Path | str) -> av.VideoStream:
    """The stream that a player would show, ready to decode."""
    stills = Disposition.attached_pic | Disposition.timed_thumbnails
    streams = [stream for stream in container.streams.video if not stream.disposition & stills]
    if not streams:
        content = "sound and cover art" if container.streams.video else "sound" if container.streams.audio else "data"
        raise FacetrailError(f"{source}: has no video, only {content}")
    if container.metadata.get("major_brand") in ("heic", "heix", "mif1"):  # FFmpeg would give one tile of it
        raise FacetrailError(f"{source}: HEIC photos cannot be read; export it as JPEG")
    best = container.streams.best("video")
    stream = next((stream for stream in streams if stream is best), streams[0])
    if stream.codec_context is None:
        raise FacetrailError(f"{source}: there is no decoder for its video; convert it to H.264")
    if stream.codec_context.width * stream.codec_context.height > MAX_FRAME_PIXELS:
        raise too_large(source, MAX_FRAME_PIXELS)
    stream.codec_context.options = dict(DECODER_LIMIT)
    return stream


def skip_other_streams(container: InputContainer, wanted: Stream) -> None:
    """Let the demuxer skip the bytes of every other stream."""
    for stream in container.streams:
        if stream.index != wanted.index:
            stream.discard = Discard.all


def frame_rate(stream: av.VideoStream) -> float:
    """The nominal rate. Where a file states none, FFmpeg reports the rate of its clock, 1000 or more."""
    rates = (float(rate) for rate in (stream.average_rate, stream.guessed_rate) if rate)
    return next((rate for rate in rates if 0 < rate < 1000), FALLBACK_RATE)


class Decoder:
    """Decodes what it can, as a player does, and notes in `lost_after` where it first could not."""

    def __init__(self, path: Path, threads: int = 0) -> None:
        self.container = open_local(path)
        try:
            self.stream = video_stream(self.container, path)
        except FacetrailError:
            self.container.close()
            raise
        skip_other_streams(self.container, self.stream)
        self.stream.codec_context.thread_type = "AUTO"
        self.stream.codec_context.thread_count = threads or min(MAX_THREADS, usable_cores() + 1)
        self.rate = frame_rate(self.stream)
        self._path, self._format, self._torn = path, self.container.format.name, False
        self.lost_after: int | None = None  # a count of frames
        self._origin = (self.container.start_time or 0) / av.time_base
        self._tick = float(self.stream.time_base or 0)

    def close(self) -> None:
        self.container.close()

    def is_cut_short(self) -> bool:
        """By what the container declares, and by what has been decoded so far."""
        return self._torn or ends_early(self._path, self._format)

    def seconds(self, pts: int) -> float:
        """A timestamp on the player's clock, which starts with the container."""
        return pts * self._tick - self._origin

    def duration(self, frame: av.VideoFrame) -> float:
        stated = (frame.duration or 0) * self._tick
        return stated if stated > 0.001 else 1 / self.rate

    def frames(self, packets: Iterable[av.Packet] | None = None) -> Iterator[av.VideoFrame]:
        count = 0
        last = None
        for packet in self._whole(self.container.demux(self.stream) if packets is None else packets):
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                # A stream that was cut between key frames starts with packets that no player can show.
                if count and self.lost_after is None:
                    self.lost_after = count
                continue
            for last in frames:
                count += 1
                yield last
        if last is not None and last.is_corrupt:
            self._torn = True

    def frames_from(self, key_pts: int) -> Iterator[av.VideoFrame] | None:
        """The frames from the key frame with this timestamp on, or None if the container cannot find it again."""
        for early in (0, 1, 10):  # seconds; formats without an index land only near the time asked for
            try:
                self.container.seek(key_pts - round(early / self._tick), stream=self.stream)
                packets = self.container.demux(self.stream)
                key = next((p for p in packets if p.is_keyframe and p.pts is not None and p.pts >= key_pts), None)
            except av.FFmpegError:
                continue
            if key is not None and key.pts == key_pts:
                frames = self.frames(chain([key], packets))
                # An open group of pictures starts with frames that belong before its key frame.
                first = next((frame for frame in islice(frames, MAX_REORDER) if frame.pts == key_pts), None)
                return chain([first], frames) if first is not None and first.key_frame else None
        return None

    def _whole(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet | None]:
        """The packets, less a torn last one, and then None, which drains the decoder.

        An error that surfaced while draining would take the good frames still in the decoder with it.
        """
        suspect = None
        try:
            for packet in packets:
                if not packet.size:  # a repeated frame in some formats, but the end to a decoder
                    continue
                if suspect is not None:
                    yield suspect
                suspect = packet if packet.is_corrupt else None
                if suspect is None:
                    yield packet
        except av.FFmpegError:
            self._torn = True
        if suspect is not None:
            self._torn = True
        yield None
