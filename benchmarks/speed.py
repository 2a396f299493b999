"""Speed beside MediaPipe and beside the decoder. The sides take turns, and each figure is the median of its turns."""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np

import facetrail
from benchmarks import peers
from benchmarks.commands import FACETRAIL, SAMPLES, measure
from benchmarks.data import clip
from benchmarks.loops import loop_clip
from facetrail.video.overlay import X264
from facetrail.video.photo import read_photo
from facetrail.video.reader import Video

TURNS = 5
FRAMES = 4000
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}


def in_turns(sides, turns=TURNS):
    return dict(zip(sides, np.median([[side() for side in sides.values()] for _ in range(turns)], axis=0), strict=True))


def update_ms(python, kind, path, **variables):
    command = [python, peers.HERE / "per_frame.py", kind, path]
    result = subprocess.run(command, capture_output=True, check=True, env=os.environ | variables)
    return json.loads(result.stdout)["ms"]


def frames():
    print("ms a frame, one core              MediaPipe      one face    every face   one face, AVX2")
    for path in map(clip, ("sign_woman", "webcam_lowlight", "pexels_hand_passes", "mead")):
        rival, *ours = in_turns(
            {
                "MediaPipe": lambda path=path: update_ms(peers.PYTHON, "mediapipe", path),
                "one": lambda path=path: update_ms(sys.executable, "one-face", path),
                "every": lambda path=path: update_ms(sys.executable, "every-face", path),
                "AVX2": lambda path=path: update_ms(sys.executable, "one-face", path, **AVX2),
            }
        ).values()
        print(f"{path.stem:34}{rival:9.2f}", *(f"{ms:6.2f} ({rival / ms:.1f}x)" for ms in ours), flush=True)


def long_clip(source, folder):
    """At least FRAMES frames of H.264, without sound."""
    short = Path(folder) / f"{source.stem}.mp4"
    with av.open(source) as original:
        is_h264, count = (
            original.streams.video[0].codec_context.name == "h264",
            sum(1 for _ in original.decode(video=0)),
        )
    if not is_h264:
        measure(*peers.command("plain_loops", "encode", source, short, json.dumps(X264)))
    long = short.with_suffix(".long.mp4")
    return long, loop_clip(source if is_h264 else short, long, math.ceil(FRAMES / count))


def command():
    for source in map(clip, ("grid_dark_skin", "mead")):
        with tempfile.TemporaryDirectory() as folder:
            path, count = long_clip(source, folder)

            def track(*options, path=path, folder=folder):
                return measure(
                    *FACETRAIL, "track", path, "--max-faces", 1, "-o", tempfile.mkdtemp(dir=folder), *options
                ).seconds

            def plain(kind, *arguments, path=path):
                return measure(*peers.command("plain_loops", kind, path, *arguments)).seconds

            out = Path(folder) / "plain"
            seconds = in_turns(
                {
                    "MediaPipe loop": lambda out=out: plain("mediapipe", out.with_suffix(".csv")),
                    "track": track,
                    "decoding": lambda: plain("decode"),
                },
                turns=3,
            ) | in_turns(
                {
                    "track --overlay": lambda: track("--overlay"),
                    "decoding and encoding": lambda out=out: plain("encode", out.with_suffix(".mp4"), json.dumps(X264)),
                },
                turns=1,
            )
        print(f"{source.stem}, {count} frames:", ", ".join(f"{name} {value:.2f} s" for name, value in seconds.items()))
        rival, ours, decoding, overlay, encoding = seconds.values()
        print(
            f"  {rival / ours:.2f} times as fast as MediaPipe; {ours / decoding:.2f} times decoding; "
            f"the overlay {overlay / encoding:.2f} times decoding and encoding",
            flush=True,
        )


def tracking_ms(model, images, max_faces=None):
    """Each frame's mean, and the number of faces in the last."""
    tracker = facetrail.Tracker(model, max_faces)
    tracker.update(images[0], 0)
    began = time.perf_counter()
    found = [tracker.update(image, index / 30) for index, image in enumerate(images, 1)]
    return 1000 * (time.perf_counter() - began) / len(images), len(found[-1])


def lumas(name, first=0, size=None):
    with Video(clip(name)) as video:
        images = [frame.picture.luma().copy() for frame in video.frames() if frame.index >= first][:105]
    return [cv2.resize(image, size) for image in images] if size else images


def scenes():
    """`Tracker.update` on the decoder's luma, as the command calls it."""
    cv2.setNumThreads(1)
    model, portrait = facetrail.load_model(), read_photo(SAMPLES / "portrait.jpg", grey=True)
    tracking_ms(model, lumas("mead"))
    for size in ((640, 480), (1920, 1080)):
        for name, first in (("mead", 0), ("negative_no_face", 0), ("foreman", 200)):
            images = lumas(name, first, (size[0], size[0] * 9 // 16))
            (every, count), (one, _) = tracking_ms(model, images), tracking_ms(model, images, 1)
            print(f"{name} at {size[0]} px wide, {count} face(s): {every:.2f} ms; with max_faces=1, {one:.2f} ms")
    for count in (1, 2, 4, 8, 16, 32):
        wall = np.full((720, 1280), 128, np.uint8)
        for row, column in (divmod(place, 8) for place in range(count)):
            wall[180 * row : 180 * (row + 1), 160 * column : 160 * (column + 1)] = portrait[30:210, 144:304]
        print("{1} face(s) at 720p: {0:.2f} ms".format(*tracking_ms(model, [wall] * 60)))
    print("A crowd at 1080p, {1} faces: {0:.2f} ms".format(*tracking_ms(model, lumas("crowd"))))
    print("4K, {1} face: {0:.2f} ms".format(*tracking_ms(model, lumas("mead", size=(3840, 2160)))))
    for name, photo in (("512x512", portrait), ("12 megapixels", cv2.resize(lumas("crowd")[0], (4608, 2592)))):
        began = time.perf_counter()
        count = len(model.detect(photo))
        print(f"model.detect on {name}, {count} face(s): {1000 * (time.perf_counter() - began):.0f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (frames, command, scenes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for part in [parts[only]] if only else parts.values():
        part()
