"""The methods under comparison: trained once on the same faces, and kept in a folder."""

from pathlib import Path

import numpy as np

from benchmarks.paper.baselines import GaborModel, Gaussians, ProfileModel
from facetrail.align.model import Model, load_model
from facetrail.align.region import Region
from facetrail.model.face import box_around
from facetrail.model.parameters import Level
from facetrail.video.photo import read_photo
from facetrail_training.labels.labelled import Labels
from facetrail_training.settings import Settings
from facetrail_training.shape import fill_unlabelled
from facetrail_training.train import train
from facetrail_training.work import Work

BASELINES = {"classical": ProfileModel, "gabor": GaborModel}
TITLES = {"classical": "Classical ASM", "gabor": "Gabor ASM", "boosted": "Real AdaBoost ASM", "default": "Our default"}
WORK = Work(0, lambda *_: None)


def trained_methods(labels: Labels, folder: Path, default: Path | None, retrain: bool) -> dict[str, Model]:
    """A model for each of TITLES. Those that `folder` lacks are trained, and kept there."""

    def kept(method: str) -> Model:
        path = folder / f"{method}.npz"
        if retrain or not path.exists():
            train(labels, Settings(method=method, detector=False)).save(path)
        return load_model(path)

    folder.mkdir(parents=True, exist_ok=True)
    ours, boosted = load_model(default) if default else kept("default"), kept("paper")
    path = folder / f"baselines-{boosted.digest[:12]}.npz"
    if retrain or not path.exists():
        np.savez(path, **train_baselines(labels, boosted))
    return {name: load_baseline(name, boosted, path) for name in BASELINES} | {"boosted": boosted, "default": ours}


def train_baselines(labels: Labels, boosted: Model) -> dict[str, np.ndarray]:
    """They share the boosted model's shape model and levels, so that only the local model differs."""
    scheme, mean, mirror = boosted.scheme, boosted.shape.mean, list(boosted.scheme.mirror)
    models = {
        f"{name}_{number}": kind(scheme, level)
        for name, kind in BASELINES.items()
        for number, level in enumerate(boosted.parameters.all(Level))
    }
    paths = [picture.path for picture in labels.pictures for _ in picture.faces]
    shapes = fill_unlabelled(labels.shapes, mean)

    def describe(face: int, _: np.random.Generator) -> dict[str, list[np.ndarray]]:
        image, points = read_photo(paths[face], grey=True), shapes[face]
        views = (image, points), (image[:, ::-1].copy(), points[mirror] * (-1, 1) + (image.shape[1] - 1, 0))
        regions = [(Region(image, box_around(points)), points) for image, points in views]
        return {key: [model.describe_truth(*view, mean) for view in regions] for key, model in models.items()}

    described = WORK.repeat("Describing", describe, len(paths))
    labelled = np.array([mask for face in labels.faces for mask in (face.labelled, face.labelled[mirror])])
    arrays = {}
    for key, model in models.items():
        descriptors = np.array([view for face in described for view in face[key]])
        arrays[f"{key}_means"], arrays[f"{key}_whiteners"] = Gaussians.fit(descriptors, labelled[:, model.level.points])
    return arrays


def load_baseline(name: str, boosted: Model, path: Path) -> Model:
    with np.load(path) as arrays:
        local_models = [
            BASELINES[name](
                boosted.scheme, level, Gaussians(arrays[f"{name}_{number}_means"], arrays[f"{name}_{number}_whiteners"])
            )
            for number, level in enumerate(boosted.parameters.all(Level))
        ]
    return Model(boosted.parameters, local_models)
