"""A folder of 200 one-second clips, against one of them alone and against their frames as a single clip."""

import shutil
import tempfile
from pathlib import Path

import av

from benchmarks.commands import SAMPLES, facetrail
from benchmarks.loops import loop_clip

COUNT, FRAMES = 200, 30


def cut_first_second(destination: Path) -> None:
    """The sample has a key frame every 30 frames."""
    with av.open(SAMPLES / "moving.mp4") as clip, av.open(destination, "w") as output:
        stream = output.add_stream_from_template(clip.streams.video[0])
        for packet in list(clip.demux(video=0))[:FRAMES]:
            packet.stream = stream
            output.mux(packet)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "clips").mkdir()
        cut_first_second(folder / "one.mp4")
        loop_clip(folder / "one.mp4", folder / "joined.mp4", COUNT)
        for number in range(COUNT):
            shutil.copy(folder / "one.mp4", folder / "clips" / f"{number:03}.mp4")
        facetrail("track", folder / "one.mp4", "-o", folder / "warm")
        for title, source, output, options in [
            ("one clip", "one.mp4", "one", []),
            (f"{COUNT} clips joined into one", "joined.mp4", "joined", []),
            (f"{COUNT} clips, one core", "clips", "serial", ["--jobs", 1]),
            (f"{COUNT} clips, all cores", "clips", "parallel", []),
            (f"{COUNT} clips, all finished already", "clips", "parallel", []),
        ]:
            cost = facetrail("track", folder / source, "-o", folder / output, *options)
            print(f"{title:34}{cost.seconds:7.2f} s{cost.cpu_seconds:7.2f} s of CPU")


if __name__ == "__main__":
    main()
