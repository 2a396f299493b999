"""MediaPipe's error on 300w-test. Its points are not iBUG's, so a linear map between them is fitted on 300w-train."""

import json

import numpy as np

from benchmarks import peers
from benchmarks.data import OUT, faces
from facetrail.model.face import box_around, same_place
from facetrail_training.evaluation.errors import face_errors

POINTS = 68
RIDGE = 0.005  # in squared face sizes; the best on a fifth of 300w-train


def meshes_and_labels(labels):
    """Of the faces that it finds, both relative to the mesh's centre and size."""
    OUT.mkdir(parents=True, exist_ok=True)
    (OUT / "pictures.json").write_text(json.dumps([str(picture.path) for picture in labels.pictures]))
    pairs = []
    for picture, found in zip(labels.pictures, peers.run("mediapipe_mesh", OUT / "pictures.json"), strict=True):
        truth = picture.faces[0].points
        for mesh in [mesh for mesh in map(np.array, found) if same_place(box_around(mesh), box_around(truth))][:1]:
            pairs.append([(points - mesh.mean(axis=0)) / box_around(mesh)[2] for points in (mesh, truth)])
    return map(np.array, zip(*pairs, strict=True))


if __name__ == "__main__":
    mesh, truth = (
        shapes.transpose(0, 2, 1).reshape(2 * len(shapes), -1) for shapes in meshes_and_labels(faces("300w-train"))
    )
    to_ibug = np.linalg.solve(mesh.T @ mesh + RIDGE * np.eye(mesh.shape[1]), mesh.T @ truth[:, :POINTS])
    test = faces("300w-test")
    mesh, truth = meshes_and_labels(test)
    errors = face_errors(to_ibug.T @ mesh, truth[:, :POINTS], test.scheme)
    print(
        f"Found {len(errors) / len(test.faces):.1%}; on those, mean {errors.mean():.2f}, median {np.median(errors):.2f}"
    )
