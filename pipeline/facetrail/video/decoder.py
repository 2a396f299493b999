"""A local file's video stream: its packets, their index, and the frames that they decode to."""

import math
import os
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.stream import Discard, Disposition, Stream
from numpy.typing import NDArray

from facetrail.errors import FacetrailError
from facetrail.video.containers import ContainerFile
from facetrail.video.inputs import MAX_FRAME_PIXELS, too_large

# Playlists and image2's patterns open other files and addresses, and FFmpeg would render text files as video.
NOT_VIDEO = {"hls", "dash", "concat", "imf", "image2", "sdp", "rtp", "rtsp", "sap", "tty", "bin", "xbin", "adf", "idf"}
# Decoders pad each row before they compare with their limit.
DECODER_LIMIT = {"max_pixels": str(MAX_FRAME_PIXELS + 2**20)}
FALLBACK_RATE = 25.0
MAX_REORDER = 16  # frames by which H.264 and HEVC may store a frame out of order
MAX_THREADS = 8  # each holds frames of its own, and more would outrun the tracker anyway
TS_OPTIONS = {"resync_size": str(2**31 - 1)}  # search past a hole of any size
CHUNK_HEADERS = 24  # bytes between two packets that leave no room for a hole
COUNTED = {"avi", "asf", "ogg"}  # containers whose timestamps may run on evenly across a hole
ZEROS = bytes(512)  # a sector of a disk
MAX_READ_ERRORS = 1000  # in a row; each passes over a part of a hole

# In these, a packet is one shown frame and carries its own timestamp. Not so in AVI, MPEG-4 part 2 or VP8.
INDEXED_CONTAINERS = {"mov", "matroska", "mpegts", "flv"}
INDEXED_CODECS = {"h264", "hevc", "vp9", "av1", "libdav1d", "prores", "dnxhd", "mjpeg", "ffv1"}


def open_local(path: Path) -> InputContainer:
    """Open a file so that neither its name nor its content can lead to another file or to the network."""
    options = {"protocol_whitelist": "file", "format_whitelist": ",".join(av.formats_available - NOT_VIDEO)}
    try:
        container = av.open(f"file:{path.absolute()}", container_options=options, options=DECODER_LIMIT)
        if container.format.name != "mpegts":
            return container
        container.close()
        return av.open(f"file:{path.absolute()}", container_options=options | TS_OPTIONS, options=DECODER_LIMIT)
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
        raise FacetrailError(f"{source}: this is a HEIC photo; give it the suffix .heic")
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
    """Decodes what it can, as a player does, and notes what it could not.

    `damaged` holds the numbers, counted from where decoding began, of the frames that are spoilt or precede a hole.
    """

    def __init__(self, path: Path, threads: int = 0) -> None:
        self.container = open_local(path)
        try:
            self.stream = video_stream(self.container, path)
        except FacetrailError:
            self.container.close()
            raise
        skip_other_streams(self.container, self.stream)
        self.stream.codec_context.thread_type = "AUTO"
        self.stream.codec_context.thread_count = threads or min(MAX_THREADS, (os.process_cpu_count() or 1) + 1)
        self.rate = frame_rate(self.stream)
        self.file = ContainerFile(path, self.container.format.name.split(",")[0])
        self.damaged: set[int] = set()
        self.has_other_video = False  # a part of the file is in a stream that is not read
        # Without timestamps or an index, nothing tells how many frames a hole took.
        self.loses_time = bool(self.container.format.flags & Flags.no_timestamps.value)
        self._path, self._torn, self._count = path, False, 0
        self._holes: deque[float] = (
            deque()
        )  # the last packet's timestamp before each hole that decoding has yet to reach
        self._last_stamp = -math.inf  # of the last packet that was read
        self._origin = (self.container.start_time or 0) / av.time_base
        self._tick = float(self.stream.time_base or 0)

    def close(self) -> None:
        self.container.close()
        self.file.close()

    def is_cut_short(self) -> bool:
        """By what the container declares, and by what has been decoded so far."""
        return self._torn or self.file.ends_early()

    def seconds(self, pts: int) -> float:
        """A timestamp on the player's clock, which starts with the container."""
        return pts * self._tick - self._origin

    def duration(self, frame: av.VideoFrame) -> float:
        stated = (frame.duration or 0) * self._tick
        return stated if stated > 0.001 else 1 / self.rate

    @property
    def has_holes(self) -> bool:
        """Among the packets that have been read but not decoded."""
        return bool(self._holes)

    def frames(self, packets: Iterable[av.Packet] | None = None) -> Iterator[av.VideoFrame]:
        self._count, starts_whole, last = 0, None, None
        for packet in chain(self.packets() if packets is None else packets, [None]):  # None drains the decoder
            # A stream that was cut between key frames starts with packets that no player can show.
            if starts_whole is None:
                starts_whole = packet is not None and packet.is_keyframe
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                if self._count or starts_whole:
                    self.damaged.add(max(self._count - 1, 0))
                continue
            for last in frames:
                while self._holes and (last.pts is None or last.pts > self._holes[0]):
                    self._holes.popleft()
                    self.damaged.add(max(self._count - 1, 0))
                starts_whole = starts_whole or last.key_frame
                if last.is_corrupt and starts_whole:
                    self.damaged.add(self._count)
                self._count += 1
                yield last
        if self._holes:
            self.damaged.add(self._count - 1)
        elif last is not None and last.is_corrupt:
            self._torn = True

    def packets(self, from_start: bool = True) -> Iterator[av.Packet]:
        """The packets with their true timestamps, less a torn last one. Holes between them are noted."""
        self._holes.clear()
        self._last_stamp = -math.inf
        is_hevc, suspect, doubt = self.stream.codec_context.name == "hevc", None, 0
        for packet in self._chained(self._demuxed(), from_start):
            # MPEG-TS marks a packet or two before lost ones. So it does before a join, but a key frame follows that.
            if (doubt == 1 and not packet.is_keyframe) or (is_hevc and _has_zeroed_sector(bytes(packet))):
                self._holes.append(self._last_stamp)
            doubt = doubt - 1 if doubt and not packet.is_keyframe else 2 * packet.is_corrupt
            self._last_stamp = packet.pts or packet.dts or 0
            # A torn packet's error would surface while draining, and take the decoder's good frames with it.
            if suspect is not None:
                yield suspect
            suspect = packet if packet.is_corrupt else None
            if suspect is None:
                yield packet
        self._torn |= suspect is not None

    def frames_from(self, key_pts: int) -> Iterator[av.VideoFrame] | None:
        """The frames from the key frame with this timestamp on, or None if the container cannot find it again."""
        for early in (0, 1, 10):  # seconds; formats without an index land only near the time asked for
            try:
                self.container.seek(key_pts - round(early / self._tick), stream=self.stream)
                packets = self.packets(from_start=False)
                key = next((p for p in packets if p.is_keyframe and p.pts is not None and p.pts >= key_pts), None)
            except av.FFmpegError:
                continue
            if key is not None and key.pts == key_pts:
                frames = self.frames(chain([key], packets))
                # An open group of pictures starts with frames that belong before its key frame.
                first = next((frame for frame in islice(frames, MAX_REORDER) if frame.pts == key_pts), None)
                self._count, self.damaged = 1, set()
                return chain([first], frames) if first is not None and first.key_frame else None
        return None

    def _demuxed(self) -> Iterator[av.Packet]:
        """Some demuxers give up at a hole, but go on if they are asked again."""
        errors = 0
        while errors < MAX_READ_ERRORS:
            with suppress(av.FFmpegError):
                for packet in self.container.demux(self.stream):
                    if packet.size:  # else a repeated frame in some formats, but the end to a decoder
                        if errors:
                            self._holes.append(self._last_stamp)
                        errors = 0
                        yield packet
                break
            errors += 1
        self._torn |= errors > 0

    def _chained(self, packets: Iterable[av.Packet], from_start: bool) -> Iterator[av.Packet]:
        """Asks the container about the bytes between two packets wherever frames may be missing there."""
        format = self.file.format
        position: int | None = None  # of the last packet that has one, which ends at `end`
        end, stamp, since, shift = 0, None, 0, 0
        step = 1 / (self.rate * self._tick) if self._tick else math.inf  # the shortest between two frames so far
        for packet in packets:
            since += 1
            if (pos := packet.pos) is not None and pos > (position or -1):
                # Matroska stores no decoding times, and those that FFmpeg makes up show a gap some packets late.
                now = packet.pts if format == "matroska" else packet.dts
                passed = math.inf if now is None or stamp is None else abs(now - stamp)
                is_steady = format not in COUNTED and 0 < passed < (since + 0.5) * step
                if not is_steady and pos - end > CHUNK_HEADERS and (from_start or position is not None):
                    self.has_other_video |= self.file.has_other_video(position, pos)
                    if self.file.has_hole(position, pos):
                        shift = self._pass_hole(packet, shift)
                position, end, stamp, since, step = pos, pos + packet.size, now, 0, min(step, passed / since or step)
            if shift:
                packet.pts, packet.dts = (None if each is None else each + shift for each in (packet.pts, packet.dts))
            yield packet
        if position is not None:
            self.has_other_video |= self.file.has_other_video(position, None)
            has_all = format == "avi" and (stamp or 0) + shift + 1 >= self.stream.frames
            if not has_all and not self.is_cut_short() and self.file.has_hole(position, None):
                self._holes.append(math.inf)

    def _pass_hole(self, packet: av.Packet, shift: int) -> int:
        """Note the hole before a packet, and return the ticks to add to timestamps from there on."""
        lost = self._lost_in_avi(packet) if self.file.format == "avi" and not self.loses_time else None
        if lost != shift:  # else the chain is broken, but no frame is missing
            self._holes.append(self._last_stamp)
        if self._last_stamp == -math.inf:
            self._origin = 0.0  # FFmpeg took the first frame after the hole for the start
        return max(shift, lost or 0)

    def _lost_in_avi(self, packet: av.Packet) -> int:
        """How many frames FFmpeg has missed before a packet. An AVI has no timestamps, so it just counts on."""
        with open_local(self._path) as container:  # afresh, since FFmpeg adds its own count to the index as it reads
            stream = container.streams[self.stream.index]
            entries, chunk = stream.index_entries, (packet.pos or 0) - 8
            at = bisect_left(entries, chunk, key=lambda entry: entry.pos)
            if at < len(entries) and entries[at].pos == chunk:
                lost = entries[at].timestamp - (packet.dts or 0)
                if lost or entries[-1].timestamp + 1 == stream.frames:
                    return lost
            # The index is lost too. The header's count tells what is missing, which is right if there is one hole.
            self.loses_time, last = True, 0
            with suppress(av.FFmpegError):
                for each in container.demux(stream):
                    last = each.dts or last
            return stream.frames - 1 - last


def _has_zeroed_sector(data: bytes) -> bool:
    """HEVC allows a run of zeros only before a start code or at the end, yet its decoder takes one anywhere."""
    return ZEROS in data and data.partition(ZEROS)[2].lstrip(b"\0")[:1] > b"\1"


@dataclass(frozen=True)
class KeyFrame:
    index: int
    pts: int


@dataclass(frozen=True, eq=False)
class FrameIndex:
    times: NDArray[np.float64]
    keys: list[KeyFrame]

    def key_before(self, index: int) -> KeyFrame | None:
        """The last key frame at or before a frame."""
        return next((key for key in reversed(self.keys) if key.index <= index), None)


def index_packets(path: Path, until: float = math.inf) -> FrameIndex | None:
    """Number the frames up to `until` seconds from their packets, which is hundreds of times faster than decoding.

    None where only decoding can tell what the frames are.
    """
    with closing(Decoder(path)) as decoder:
        container, codec = decoder.file.format, decoder.stream.codec_context.name
        if container not in INDEXED_CONTAINERS or codec not in INDEXED_CODECS or decoder.is_cut_short():
            return None
        opening = [(frame.pts, frame.interlaced_frame) for frame in islice(decoder.frames(), MAX_REORDER)]
    if not opening or any(pts is None or interlaced for pts, interlaced in opening):  # a field may be a packet
        return None
    with closing(Decoder(path)) as decoder:
        packets = _scan(decoder, opening[0][0] or 0, until)
    if packets is None:
        return None
    stored, keys = packets
    shown = np.sort(stored)
    is_plain = (
        shown[: len(opening)].tolist() == [pts for pts, _ in opening]
        and (np.diff(shown) > 0).all()
        and np.abs(np.searchsorted(shown, stored) - np.arange(len(stored))).max() <= MAX_REORDER
    )
    if not is_plain or decoder.seconds(shown[0]) < 0:
        return None
    times = np.array([decoder.seconds(pts) for pts in shown.tolist()])
    return FrameIndex(times, [KeyFrame(int(np.searchsorted(shown, pts)), pts) for pts in keys])


def _scan(decoder: Decoder, first_pts: int, until: float) -> tuple[list[int], list[int]] | None:
    """The timestamps of the frames and of the key frames, in the order stored; None if the file is irregular."""
    stored: list[int] = []
    keys: list[int] = []
    beyond = 0
    for packet in decoder.packets():
        if packet.is_discard:  # an edit list cuts these out
            continue
        if packet.pts is None or packet.is_corrupt or (packet.pts < first_pts and len(stored) > MAX_REORDER):
            return None
        if decoder.has_holes or not any(memoryview(packet)[:16]):  # an MP4's index still lists what a hole took
            return None
        if packet.pts >= first_pts:  # earlier ones refer to frames from before a cut
            stored.append(packet.pts)
            keys += [packet.pts] * packet.is_keyframe
        beyond += decoder.seconds(packet.pts) > until
        if beyond > 3 * MAX_REORDER:
            break
    return None if decoder.is_cut_short() else (stored, keys)
