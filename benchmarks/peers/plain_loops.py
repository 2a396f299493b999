"""What `facetrail track` is compared with. Runs in the peers' environment.

plain_loops.py mediapipe CLIP OUT.csv   the loop that a user of MediaPipe would write
plain_loops.py decode CLIP              decoding alone, on all cores
plain_loops.py encode CLIP OUT.mp4 OPTIONS   decoding and encoding alone; OPTIONS are x264's, as JSON
"""

import csv
import json
import sys
from pathlib import Path

import av


def decoded(container):
    container.streams.video[0].codec_context.thread_type = "AUTO"
    return container.decode(video=0)


def mediapipe_loop(container, output):
    import mediapipe

    with mediapipe.solutions.face_mesh.FaceMesh(max_num_faces=1) as mesh, Path(output).open("w", newline="") as file:
        writer = csv.writer(file)
        for index, frame in enumerate(decoded(container)):
            for face in mesh.process(frame.to_ndarray(format="rgb24")).multi_face_landmarks or []:
                points = face.landmark[:87]  # no more than we write
                writer.writerow([index, frame.time, *(round(value, 4) for p in points for value in (p.x, p.y))])


def decode_loop(container):
    for _ in decoded(container):
        pass


def encode_loop(container, output, options):
    source = container.streams.video[0]
    with av.open(output, "w") as destination:
        stream = destination.add_stream("libx264", source.guessed_rate, json.loads(options))
        context, given = stream.codec_context, source.codec_context
        context.width, context.height, context.thread_type = given.width, given.height, "AUTO"
        for frame in decoded(container):
            frame.pict_type = 0
            destination.mux(stream.encode(frame))
        destination.mux(stream.encode())


if __name__ == "__main__":
    with av.open(sys.argv[2]) as opened:
        {"mediapipe": mediapipe_loop, "decode": decode_loop, "encode": encode_loop}[sys.argv[1]](opened, *sys.argv[3:])
