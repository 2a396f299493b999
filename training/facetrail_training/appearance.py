"""Learning the appearance descriptor: python -m facetrail_training.appearance DATA/faces FILE.npz

This is linear discriminant analysis. Each photo stands for one person in one video, and what may change within a video
is learned from perturbed copies of it, from CFP's photos of each person, and from what pose and expression explain.
"""

import itertools
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from facetrail.model.face import Image, Points, box_around
from facetrail.model.scheme import face87
from facetrail.model.shape import Floats, align_to, transform
from facetrail.tracking.appearance import CENTRE, HEIGHT, LANDMARKS, SIDE, WIDTH, features
from facetrail.video.photo import read_photo
from facetrail_training.labels.read import read_labels

Array = NDArray[np.float64]

SETS = ("300w-train", "aflw-train", "cfp-train", "fairface-train", "fairface-expressive", "wild-train")
PHOTOS = 3000  # of each set, at most
COPIES = 3  # of each photo
COMPONENTS, DIMENSIONS = 800, 256  # principal components of the features, and discriminants among those
ZOOM = 1.5  # photos are perturbed on a canvas this much larger than the descriptor's
GRID = 6  # pixels between the nodes of a warp
NUISANCES = 6  # the first modes of the shapes, which are pose and expression
SCHEME = face87()
HEAD = np.array(SCHEME.head.shape_3d)[:LANDMARKS]
MIRROR = list(SCHEME.mirror[:LANDMARKS])


def mean_face() -> Points:
    x, y, side, _ = box_around(HEAD[:, :2].copy())
    return np.ascontiguousarray((HEAD[:, :2] - (x + side / 2, y + side / 2)) * SIDE / side + CENTRE)


def photos(folder: Path, name: str) -> Iterator[tuple[Path, Image, Points]]:
    """Each face on a canvas, with its points there."""
    canvas, mean = (int(ZOOM * WIDTH), int(ZOOM * HEIGHT)), ZOOM * mean_face()
    pictures = read_labels([folder / f"{name}.json"], SCHEME).pictures
    for picture in pictures[:: math.ceil(len(pictures) / PHOTOS)]:
        for face in picture.faces[:1]:
            points = face.points[:LANDMARKS]
            if not np.isnan(points).any():
                matrix = align_to(points, mean)
                image = cv2.GaussianBlur(read_photo(picture.path, grey=True), (0, 0), 0.4 / np.hypot(*matrix[0, :2]))
                warped = cv2.warpAffine(image, matrix, canvas, borderMode=cv2.BORDER_REPLICATE)
                yield picture.path, np.asarray(warped, np.uint8), transform(matrix, points)


class Perturber:
    """Copies of one face, as it might look elsewhere in the same video. `other` is another photo."""

    def __init__(self, image: Image, points: Points, other: Image, rng: np.random.Generator) -> None:
        self.image, self.points, self.other, self.rng = image, points, other, rng
        rows, columns = np.mgrid[GRID / 2 : image.shape[0] : GRID, GRID / 2 : image.shape[1] : GRID]
        self.nodes = np.dstack([columns, rows]) - 0.5
        weights = np.exp(-((self.nodes[:, :, None] - points) ** 2).sum(axis=3) / (2 * (0.09 * ZOOM * SIDE) ** 2))
        self.weights = weights / (weights.sum(axis=2, keepdims=True) + 0.01)  # far from the face, nothing moves
        self.x, self.y = ((self.nodes - ZOOM * np.array(CENTRE)) / (ZOOM * SIDE)).transpose(2, 0, 1)

    def _enlarged(self, grid: Array) -> Floats:
        return np.asarray(cv2.resize(grid.astype(np.float32), self.image.shape[::-1]), np.float32)

    def _posed(self, image: Floats) -> tuple[Floats, Points]:
        """Turn the head by moving each landmark by its depth, open the jaw, and tilt the body."""
        rng, size = self.rng, ZOOM * SIDE
        depth = (HEAD[:, 2].max() - HEAD[:, 2]) / np.ptp(HEAD[:, 0]) * size
        shifts = depth[:, None] * rng.normal(0, (0.13, 0.09))
        shifts[[*range(5, 12), *range(55, 60), 65, 66, 67], 1] += rng.normal(0, 0.025 * size)
        shifts[17:27, 1] += rng.normal(0, 0.012 * size)
        shifts[48:] += (self.points[48:] - self.points[48:].mean(axis=0)) * rng.normal(0, 0.08)
        body = np.clip(self.y - 0.4, 0, 1)[..., None] * rng.normal(0, (0.25 * size, 0.12 * size))
        rows, columns = np.indices(image.shape, np.float32)
        source = np.dstack([columns, rows]) - self._enlarged(self.weights @ shifts + body)
        moved = cv2.remap(image, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(moved, np.float32), self.points + shifts

    def _surrounded(self) -> Floats:
        """Before another background, or partly behind something."""
        rng, x, y = self.rng, self.x, self.y
        share = np.zeros_like(x)
        if rng.random() < 0.4:
            share = 1.0 * ((np.hypot(x / 0.7, (y + 0.15) / 0.95) > 1) & (y < 0.6 + 0.3 * np.abs(x)))
        if rng.random() < 0.25:
            share = np.maximum(share, np.hypot(x - rng.uniform(-0.7, 0.7), y - rng.uniform(0, 1.2)) < 0.35)
        image = self.image.astype(np.float32)
        return image + self._enlarged(share) * (self.other[::-1] - image)

    def copy(self) -> tuple[Image, Points]:
        rng = self.rng
        posed, points = self._posed(self._surrounded())
        light = rng.normal(-0.1, 0.3) + rng.normal(0, 0.3) * np.tanh(3 * self.x) + rng.normal(0, 0.2) * self.y
        lit = 255 * (posed / 255) ** float(np.exp(rng.normal(0, 0.2))) * self._enlarged(np.exp(light))
        if rng.random() < 0.25:  # the picture's edge cuts the hair or the clothes off
            top, bottom = int(ZOOM * rng.uniform(0, 18)), int(ZOOM * rng.uniform(66, HEIGHT))
            lit[:top], lit[bottom:] = lit[top], lit[bottom]
        scale = rng.uniform(0.4, 1.1)
        small = cv2.resize(lit, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if rng.random() < 0.3:
            small = cv2.GaussianBlur(small, (0, 0), rng.uniform(0.3, 1.2), sigmaY=rng.uniform(0.3, 1.2))
        noisy = small + rng.uniform(0, 3) * rng.standard_normal(small.shape, np.float32)
        image = np.clip(noisy, 0, 255).astype(np.uint8)
        points += rng.normal(0, 0.5, points.shape) + rng.normal(0, 0.4, 2)
        points[:17] += rng.normal(0, 0.8, 2) + (points[:17] - points.mean(axis=0)) * rng.normal(0, 0.03, 2)
        points = (points + 0.5) * scale - 0.5
        if rng.random() < 0.15:
            return image[:, ::-1].copy(), points[MIRROR] * (-1, 1) + (image.shape[1] - 1, 0)
        return image, points


def samples(folder: Path) -> tuple[Floats, Array, list[Path]]:
    """The features, (photos, COPIES, features), each photo's shape, and its file."""
    rng, mean = np.random.default_rng(0), mean_face()
    found, shapes, paths = [], [], []
    every = itertools.chain.from_iterable(photos(folder, name) for name in SETS)
    for (_, other, _), (path, image, points) in itertools.pairwise(every):
        if rng.random() < 0.5:  # CFP's profiles all face one way
            image, points = image[:, ::-1], points[MIRROR] * (-1, 1) + (image.shape[1] - 1, 0)
        perturber = Perturber(image, points, other, rng)
        found.append(np.array([features(*perturber.copy(), mean) for _ in range(COPIES)]))
        shapes.append(points.ravel())
        paths.append(path)
    return np.array(found), np.array(shapes), paths


def scatter(rows: NDArray[np.floating]) -> Array:
    return np.asarray(rows.T @ rows / len(rows), float)


def explained_by_shape(means: Floats, shapes: Array) -> Array:
    """The scatter of the features that pose and expression predict, by quadratic regression."""
    modes = np.linalg.svd(shapes - shapes.mean(axis=0), full_matrices=False).U[:, :NUISANCES].T
    terms = np.column_stack([*modes, *(a * b for a, b in itertools.combinations_with_replacement(modes, 2))])
    explained = np.linalg.qr(terms - terms.mean(axis=0)).Q.T @ means
    return explained.T @ explained / len(means)


def within_people(means: Floats, paths: list[Path]) -> Array:
    """The scatter among each person's photos. CFP's files are named by person."""
    people = np.array([path.stem.split("_")[0] if path.parent.name == "cfp-train" else "" for path in paths])
    groups = (means[people == person] for person in np.unique(people) if person)
    return scatter(np.vstack([group - group.mean(axis=0) for group in groups]))


def learn(found: Floats, shapes: Array, paths: list[Path]) -> dict[str, np.ndarray]:
    """The arrays of the descriptor's file. The scatters' weights were chosen on the benchmark's tuning people."""
    centre = found.mean(axis=(0, 1))
    means = found.mean(axis=1) - centre
    between = scatter(means)
    within = scatter((found - found.mean(axis=1, keepdims=True)).reshape(-1, len(centre))) * COPIES / (COPIES - 1)
    within += 0.4 * within.diagonal().mean() * np.eye(len(centre))
    within += 0.3 * within_people(means, paths) + 3 * explained_by_shape(means, shapes)

    principal = np.linalg.eigh(between).eigenvectors[:, -COMPONENTS:]
    whitening = principal @ np.linalg.inv(np.linalg.cholesky(principal.T @ within @ principal)).T
    ratios, directions = np.linalg.eigh(whitening.T @ between @ whitening)
    # Left at full strength, the first few directions would make all people of one age and sex look alike.
    weights = (whitening @ directions[:, -DIMENSIONS:] / ratios[-DIMENSIONS:] ** 0.1).T
    whole = np.ascontiguousarray(np.rint(127 * weights / np.abs(weights).max()), np.int8)
    return {"mean": mean_face(), "centre": centre, "weights": whole}


if __name__ == "__main__":
    np.savez_compressed(sys.argv[2], allow_pickle=False, **learn(*samples(Path(sys.argv[1]))))
