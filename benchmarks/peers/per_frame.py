"""Time one tracker on RGB frames that are already in memory, on one core. Runs in either environment.

per_frame.py mediapipe|one-face|every-face CLIP [MODEL]   prints {"ms": mean per frame, "faces": mean per frame}
"""

import itertools
import json
import os
import sys
import time

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # before any library counts the cores

import av

FRAMES = 300


def mediapipe_tracker():
    import mediapipe

    mesh = mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=False, max_num_faces=1)
    return lambda image, _: mesh.process(image).multi_face_landmarks or []


def facetrail_tracker(max_faces):
    import facetrail

    return facetrail.Tracker(facetrail.load_model(*sys.argv[3:]), max_faces).update


if __name__ == "__main__":
    kind, clip = sys.argv[1:3]
    with av.open(clip) as container:
        rate = float(container.streams.video[0].guessed_rate)
        frames = [frame.to_ndarray(format="rgb24") for frame in itertools.islice(container.decode(video=0), FRAMES)]
    update = mediapipe_tracker() if kind == "mediapipe" else facetrail_tracker(1 if kind == "one-face" else None)
    # Backwards first, to warm up, so that the timed run goes on from there without a cut.
    for index, frame in enumerate(reversed(frames)):
        update(frame, index / rate)
    began = time.perf_counter()
    faces = sum(len(update(frame, (len(frames) + index) / rate)) for index, frame in enumerate(frames))
    print(json.dumps({"ms": 1000 * (time.perf_counter() - began) / len(frames), "faces": faces / len(frames)}))
