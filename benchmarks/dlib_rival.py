"""Training and evaluating dlib's shape predictor on the same faces, and from the same boxes, as facetrail."""

import json

import numpy as np

from benchmarks import peers
from benchmarks.data import OUT
from facetrail_training.evaluation.errors import face_errors, rough_box
from facetrail_training.work import Work

POINTS = 68  # dlib cannot learn from partly labelled faces


def _job(labels):
    def describe(picture, rng):
        shapes = (face.points[:POINTS] for face in picture.faces)
        return [{"path": str(picture.path), "box": rough_box(s, rng), "points": s.tolist()} for s in shapes]

    pictures = [picture for picture in labels.pictures if picture.faces]
    described = Work(0, lambda *_: None).map("Evaluating", describe, pictures)  # draws the boxes that `evaluate` does
    OUT.mkdir(parents=True, exist_ok=True)
    path = OUT / f"dlib-{len(labels.faces)}-faces.json"
    path.write_text(json.dumps({"mirror": labels.scheme.mirror[:POINTS], "faces": sum(described, [])}))  # noqa: RUF017
    return path


def train_dlib(labels):
    """The model's path and what its training cost. It is kept, by the number of faces, for later runs."""
    model = OUT / f"dlib-{len(labels.faces)}.dat"
    record = model.with_suffix(".json")
    if not record.exists():
        record.write_text(json.dumps(peers.run("dlib_predictor", "train", _job(labels), model)))
    return model, json.loads(record.read_text())


def dlib_errors(model, labels):
    fitted = np.full_like(labels.shapes, np.nan)
    fitted[:, :POINTS] = peers.run("dlib_predictor", "predict", _job(labels), model)
    return face_errors(fitted, labels.shapes, labels.scheme)
