"""What a container's own bytes say about damage. FFmpeg skips a hole, and takes an early end, without a word.

A gap in the timestamps proves nothing, since cameras drop frames and phones vary their rate. But a container is a
chain of chunks, each of which says where the next starts, and only damage breaks that chain.
"""

import math
import struct
from collections.abc import Callable
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import BinaryIO

ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
MATROSKA_SEGMENT, MATROSKA_CLUSTER, MATROSKA_GROUP = bytes.fromhex("18538067"), bytes.fromhex("1f43b675"), b"\xa0"
TS_SYNC, ASF_SYNC = 0x47, 0x82  # the first byte of each packet
TS_SIZES = (188, 192, 204)  # bytes in a packet: plain, with a camcorder's time code, with error correction
TS_SEARCH = 20_000  # packets within which every video stream that is running starts a frame
GIF_TRAILER = 0x3B
LONGEST_HEADER = 282  # bytes, of an Ogg page
MATROSKA_BLOCKS = (b"\xa1", b"\xa3")


class ContainerFile:
    """`format` is the first of FFmpeg's names for the container. Positions are those of FFmpeg's packets."""

    def __init__(self, path: Path, format: str) -> None:
        self.format, self._size = format, path.stat().st_size
        self._file = path.open("rb")

    def close(self) -> None:
        self._file.close()

    def ends_early(self) -> bool:
        """Whether the file is shorter than it declares, or stops within a packet."""
        tail = self._read(self._size - 1024, 1024).rjust(1024, b"\0")
        if self.format == "mpegts":
            return TS_SYNC not in (tail[-188], tail[-204]) and any(tail[-188:])
        if self.format == "gif":
            return GIF_TRAILER not in tail.rstrip(b"\0")[-1:]
        return self._declared_size > self._size

    def has_hole(self, after: int | None, before: int | None) -> bool:
        """Whether the chain of chunks breaks between two packets. None is the file's start, or its end."""
        if self.format == "mov":  # FFmpeg finds frames by the index, but it stops at a fragment that it cannot find
            return before is None and self._has_lost_fragments()
        if not self._chunk_lengths or (None in (after, before) and self.format not in ("avi", "matroska")):
            return False  # the others may start and end anywhere
        starts = [0] if after is None else self._chunk_starts(after)
        ends = [] if before is None else self._chunk_starts(before)
        # A browser's recording declares no size, and may stop within a frame or its header.
        has_size = self._declared_size > (after or 0)
        end = min(ends, default=self._declared_size if has_size else self._size - 12)
        for start, chunk_length in product(starts, self._chunk_lengths):
            position = start
            while (length := chunk_length(self._read(position, LONGEST_HEADER))) and position < end:
                position += length
            if (length and position in ends) if ends else end <= position <= (end + 1 if has_size else math.inf):
                return False
        return bool(starts)

    def has_other_video(self, after: int | None, before: int | None) -> bool:
        """Whether another video stream runs between two packets and nowhere near them, as in joined recordings."""
        known = before if after is None else after
        if self.format != "mpegts" or known is None:
            return False
        for size in TS_SIZES:
            sync = known + 4 * (size == 192)
            if set(self._read(sync, 8 * size)[::size]) == {TS_SYNC}:
                first = sync % size if after is None else sync + size
                last = self._size if before is None else before + sync - known
                reach = TS_SEARCH * size
                if between := self._video_ids(first, min(last, first + reach), size):
                    between -= self._video_ids(max(first - reach, first % size), first, size)
                    return bool(between - self._video_ids(last, last + reach, size))
        return False

    def _read(self, position: int, count: int) -> bytes:
        self._file.seek(max(position, 0))
        return self._file.read(max(count, 0))

    def _chunk_starts(self, position: int) -> list[int]:
        """Where a packet's chunk starts. A Matroska block's header varies in length, so it may read in two ways."""
        if self.format != "matroska":
            return [position - 8 * (self.format == "avi")]
        header = self._read(position - 9, 9)
        return [
            position - 9 + at
            for at in range(8)
            if header.startswith(MATROSKA_BLOCKS, at) and _ebml_number(header[at + 1 :])[1] == 8 - at
        ]

    def _video_ids(self, start: int, end: int, size: int) -> set[int]:
        """The ids (PIDs) of the transport stream's packets in which a frame of video starts."""
        data, ids = self._read(start, end - start), set()
        for at in range(0, len(data) - 187, size):
            if data[at] == TS_SYNC and data[at + 1] & 0x40:
                payload = at + 4 + (1 + data[at + 4] if data[at + 3] & 0x20 else 0)
                if b"\0\0\1\xe0" <= data[payload : payload + 4] <= b"\0\0\1\xef":
                    ids.add(int.from_bytes(data[at + 1 : at + 3]) & 0x1FFF)
        return ids

    def _has_lost_fragments(self) -> bool:
        """Whether an MP4 is in fragments, and the last of them that can be found is followed by no box."""
        boxes = _mp4_boxes(self._file)
        return any(kind == b"moof" for kind, _ in boxes) and boxes[-1][0] != b"mfra" and boxes[-1][1] < self._size - 16

    @cached_property
    def _declared_size(self) -> int:
        """0 if the container declares none."""
        sizes = {"mov": _mp4_size, "avi": _avi_size, "matroska": _matroska_size, "asf": _asf_size}
        self._file.seek(0)
        return sizes[self.format](self._file) if self.format in sizes else 0

    @cached_property
    def _chunk_lengths(self) -> list[Callable[[bytes], int]]:
        """For each form that the container may have, a chunk's length from its first bytes; 0 if it is no chunk."""
        if self.format == "mpegts":
            return [partial(_fixed_length, size, 4 * (size == 192), TS_SYNC) for size in TS_SIZES]
        if self.format == "asf":
            size = int.from_bytes(_asf_properties(self._file)[76:80], "little")
            first = int.from_bytes(self._read(16, 8), "little") + 50  # after the header, and the data's own
            return [partial(_fixed_length, size, 0, ASF_SYNC)] * (
                self._read(min(first, self._size), 1) == bytes([ASF_SYNC])
            )
        lengths = {"avi": _avi_chunk, "matroska": _matroska_element, "mpeg": _mpeg_pack, "flv": _flv_tag}
        lengths |= {"ogg": _ogg_page}
        return [lengths[self.format]] if self.format in lengths else []


def _fixed_length(size: int, offset: int, sync: int, header: bytes) -> int:
    return size if header[offset : offset + 1] == bytes([sync]) else 0


def _avi_chunk(header: bytes) -> int:
    if header.startswith((b"RIFF", b"LIST")):  # these hold further chunks
        return 12
    size = int.from_bytes(header[4:8], "little")
    return 8 + size + size % 2 if header[:4].replace(b" ", b"").isalnum() else 0


def _matroska_element(header: bytes) -> int:
    if len(header) < 2 or (id_length := 9 - header[0].bit_length()) > 4:
        return 0
    size, length = _ebml_number(header[id_length:])
    if length > 8:
        return 0
    holds_elements = header.startswith((MATROSKA_SEGMENT, MATROSKA_CLUSTER, MATROSKA_GROUP))
    return id_length + length + (0 if holds_elements else size)


def _ebml_number(data: bytes) -> tuple[int, int]:
    """Its value, 0 if it is left unknown, and its length in bytes, which its leading zeros give."""
    length = 9 - int.from_bytes(data[:1]).bit_length()
    unknown = (1 << 7 * length) - 1
    return (int.from_bytes(data[:length]) & unknown) % unknown, length


def _mpeg_pack(header: bytes) -> int:
    padding = len(header) - len(header.lstrip(b"\0")) - 2
    if 0 < padding < 64:  # a Video CD fills its sectors with zeros
        return padding
    if len(header) < 14 or not header.startswith(b"\0\0\1"):
        return 0
    if header[3] == 0xBA:  # a pack's header, of MPEG-2 or MPEG-1
        return 14 + header[13] % 8 if header[4] & 0x40 else 12
    return 4 if header[3] == 0xB9 else 6 + int.from_bytes(header[4:6])


def _flv_tag(header: bytes) -> int:
    return 15 + int.from_bytes(header[1:4]) if header.startswith((b"\x08", b"\x09", b"\x12")) else 0


def _ogg_page(header: bytes) -> int:
    segments = int.from_bytes(header[26:27])
    return 27 + segments + sum(header[27 : 27 + segments]) if header.startswith(b"OggS") else 0


def _mp4_boxes(file: BinaryIO) -> list[tuple[bytes, int]]:
    """The kind and the end of each box. Phones append other things, which need not be boxes."""
    position, boxes = file.seek(0), []
    while len(header := file.read(16)) == 16:
        size, kind, long_size = struct.unpack(">I4sQ", header)
        size = long_size if size == 1 else size
        if not 8 <= size < 2**48 or not kind.isascii():
            break
        position = file.seek(position + size)
        boxes.append((kind, position))
    return boxes


def _mp4_size(file: BinaryIO) -> int:
    return max((end for kind, end in _mp4_boxes(file) if kind in (b"mdat", b"moof")), default=0)


def _avi_size(file: BinaryIO) -> int:
    end = 0
    while len(header := file.read(8)) == 8 and header.startswith(b"RIFF") and header[4:] != b"\xff" * 4:
        end = file.seek(end + 8 + int.from_bytes(header[4:], "little"))
    return end


def _matroska_size(file: BinaryIO) -> int:
    before, segment, after = file.read(256).partition(MATROSKA_SEGMENT)
    size, length = _ebml_number(after)  # browsers leave it unknown
    return size and len(before + segment) + length + size


def _asf_properties(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read(65536).partition(ASF_FILE_PROPERTIES)[2]


def _asf_size(file: BinaryIO) -> int:
    properties = _asf_properties(file)
    is_broadcast = int.from_bytes(properties[72:73]) & 1
    return 0 if is_broadcast else int.from_bytes(properties[24:32], "little")
