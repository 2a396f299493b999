"""Live latency, from a frame's sending to its JSON line; and with --memory SECONDS, memory over a long session."""

import argparse
import json
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.data import DATA
from benchmarks.stream_sender import RATE, Sender, load_clip


@contextmanager
def live_command(url: str, *options: str) -> Iterator[subprocess.Popen[bytes]]:
    command = [Path(sys.executable).with_name("facetrail"), "live", url, "--jsonl", "--no-window", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def latencies(clip: Sequence, count: int, codec: str, pause: float = 0.0) -> tuple[np.ndarray, int]:
    """Milliseconds for each line, and the number of lines with a face."""
    delays, with_face = [], 0
    with Sender(clip, [count], stall=True, codec=codec) as sender, live_command(sender.url) as process:
        for line in process.stdout:
            now, frame = time.monotonic(), json.loads(line)
            delays.append(1000 * (now - sender.sent[frame["frame"]]))
            with_face += bool(frame["faces"])
            if frame["frame"] >= count - (10 if pause else 1):
                break
            time.sleep(pause)
    return np.array(delays), with_face


def report_latency(clips: Path) -> None:
    count = 8 * RATE
    for name, codec in (("webcam_warm_light_300p.mp4", "rawvideo"), ("webcam_three_people_480p.avi", "libx264")):
        clip = load_clip(clips / name, (640, 480), count)
        delays, with_face = latencies(clip, count, codec)
        print(
            f"{name} at 640x480 as {codec}: median {np.median(delays):.1f} ms, 95th percentile "
            f"{np.percentile(delays, 95):.1f} ms, {count - len(delays)} of {count} dropped, {with_face} with a face"
        )
    first, _, last = map(np.median, np.array_split(latencies(clip, count, codec, pause=0.1)[0], 3))
    print(f"a reader that takes 100 ms a line: median {first:.0f} ms at first, {last:.0f} ms at last")


def report_memory(clips: Path, seconds: int, size: tuple[int, int]) -> None:
    """With every output but the window."""
    clip, count, megabytes = load_clip(clips / "webcam_warm_light_300p.mp4", size), seconds * RATE, []
    osc = socket.socket(type=socket.SOCK_DGRAM)
    osc.bind(("127.0.0.1", 0))
    with (
        tempfile.TemporaryDirectory() as folder,
        Sender(clip, [count + RATE], stall=True) as sender,
        osc,
        live_command(sender.url, "--record", folder, "--osc", f"127.0.0.1:{osc.getsockname()[1]}") as process,
    ):
        for line in process.stdout:
            index = json.loads(line)["frame"]
            if index >= (len(megabytes) + 1) * count // 10:
                megabytes.append(psutil.Process(process.pid).memory_info().rss / 1e6)
            if index >= count:
                break
    print(f"resident MB at each tenth of {seconds} s at {size[0]}x{size[1]}:", *(f"{each:.1f}" for each in megabytes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=Path, default=DATA / "clips")
    parser.add_argument("--memory", type=int, metavar="SECONDS")
    parser.add_argument("--size", type=int, nargs=2, default=(640, 480), help="for --memory")
    arguments = parser.parse_args()
    if arguments.memory:
        report_memory(arguments.clips, arguments.memory, tuple(arguments.size))
    else:
        report_latency(arguments.clips)
