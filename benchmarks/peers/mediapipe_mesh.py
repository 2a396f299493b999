"""MediaPipe's face mesh on photos. Runs in the peers' environment.

mediapipe_mesh.py PICTURES.json   for a list of paths, prints each picture's faces as x and y in pixels
"""

import json
import sys
from pathlib import Path

import cv2
import mediapipe


def meshes(mesh, path):
    image = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
    height, width = image.shape[:2]
    mesh.reset()
    for _ in range(3):  # as in a video, where it crops by its last result, and is more accurate
        faces = mesh.process(image).multi_face_landmarks or []
    return [[(round(p.x * width, 2), round(p.y * height, 2)) for p in face.landmark] for face in faces]


if __name__ == "__main__":
    with mediapipe.solutions.face_mesh.FaceMesh(max_num_faces=4, refine_landmarks=True) as face_mesh:
        print(json.dumps([meshes(face_mesh, path) for path in json.loads(Path(sys.argv[1]).read_text())]))
