"""dlib's shape predictor with its default settings. Runs in the peers' environment.

    dlib_predictor.py train FACES.json MODEL.dat     prints {"cpu_seconds", "wall_seconds"}
    dlib_predictor.py predict FACES.json MODEL.dat   prints each face's points

FACES.json is {"mirror": permutation or null, "faces": [{"path", "box": [x, y, w, h], "points"}]}.
"""

import json
import os
import sys
import time
from pathlib import Path

import dlib
import numpy as np


def rectangle(x, y, width, height):
    return dlib.rectangle(round(x), round(y), round(x + width), round(y + height))


def train(job, model):
    images, labels = [], []

    def add(image, box, points):
        parts = [dlib.point(round(x), round(y)) for x, y in points]
        images.append(np.ascontiguousarray(image))
        labels.append([dlib.full_object_detection(rectangle(*box), parts)])

    wall, cpu = time.perf_counter(), time.process_time()
    for face in job["faces"]:
        image, points = dlib.load_grayscale_image(face["path"]), np.array(face["points"])
        x, y, width, height = face["box"]
        add(image, face["box"], points)
        if job["mirror"]:
            right = image.shape[1] - 1
            mirrored = points[job["mirror"]] * (-1, 1) + (right, 0)
            add(image[:, ::-1], (right - x - width, y, width, height), mirrored)
    options = dlib.shape_predictor_training_options()
    options.num_threads = os.cpu_count()
    dlib.train_shape_predictor(images, labels, options).save(model)
    return {"cpu_seconds": time.process_time() - cpu, "wall_seconds": time.perf_counter() - wall}


def predict(job, model):
    predictor = dlib.shape_predictor(model)
    shapes = (predictor(dlib.load_grayscale_image(face["path"]), rectangle(*face["box"])) for face in job["faces"])
    return [[(point.x, point.y) for point in shape.parts()] for shape in shapes]


if __name__ == "__main__":
    action, faces, model = sys.argv[1:]
    print(json.dumps({"train": train, "predict": predict}[action](json.loads(Path(faces).read_text()), model)))
