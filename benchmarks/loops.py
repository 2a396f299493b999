"""Long clips from short ones."""

from pathlib import Path

import av


def loop_clip(source: Path, destination: Path, times: int) -> int:
    """Repeat a clip's picture without encoding it again. Returns the number of frames."""
    frames = offset = 0
    with av.open(destination, "w") as output:
        for turn in range(times):
            with av.open(source) as clip:
                if not turn:
                    stream = output.add_stream_from_template(clip.streams.video[0])
                packets = [packet for packet in clip.demux(video=0) if packet.size]
                length = max(p.pts + p.duration for p in packets) - min(p.pts for p in packets)
                for packet in packets:
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                    output.mux(packet)
            frames, offset = frames + len(packets), offset + length
    return frames
