"""Shutting and widening eyes. People seldom blink or stare in photos, and often do in video."""

import numpy as np
from numpy.typing import NDArray

from facetrail.model.scheme import Indices
from facetrail_training.examples import Example, remap, surroundings

# In units of an eye's width.
LASHES = 0.1  # the band along the upper lid that moves with it, unstretched
SKIN = 0.3  # the band above that, which stretches to cover the eye
IRIS = 0.21  # its radius
NARROW = 0.2  # an eye less open than this shows too little to take its tones from

Places = NDArray[np.complex128]


class Eye:
    """Places are complex numbers: the corners are at 0 and 1, and the imaginary part runs downwards."""

    def __init__(self, example: Example, upper: Indices, lower: Indices) -> None:
        plane = example.points @ (1, 1j)
        self.origin, self.axis = plane[upper[0]], plane[upper[-1]] - plane[upper[0]] or 1
        self.points = (plane - self.origin) / self.axis
        self.lids = [np.sort_complex(self.points[list(lid)]) for lid in (upper, lower)]
        self.others = np.ones(len(plane), bool)
        self.others[[*upper, *lower]] = False
        middle = example.points[[upper[0], upper[-1]]].mean(axis=0)
        self.left, self.top, width, height = surroundings(example.image, middle, 0.9 * abs(self.axis))
        self.window = np.s_[self.top : self.top + height, self.left : self.left + width]
        self.pixels = np.arange(self.left, self.left + width) + 1j * np.arange(self.top, self.top + height)[:, None]
        self.grid = (self.pixels - self.origin) / self.axis
        self.usable = abs(self.axis) >= 4 and self.lids[1].imag.mean() > self.lids[0].imag.mean()

    def opening(self, places: Places | complex) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """How far each place lies below the upper lid, and the gap between the lids there."""
        top, bottom = (np.interp(np.real(places), lid.real, lid.imag) for lid in self.lids)
        return np.imag(places) - top, np.maximum(bottom - top, 0)

    def share(self, depth: NDArray[np.float64]) -> NDArray[np.float64]:
        """From 0 to 1 over the pixel in which `depth` passes 0, so that an edge does not alias."""
        return np.clip(depth * abs(self.axis) + 0.5, 0, 1)

    def in_picture(self, places: Places) -> NDArray[np.float64]:
        plane = self.origin + self.axis * places
        return np.column_stack([plane.real, plane.imag])


def move_lid(example: Example, upper: Indices, lower: Indices, amount: float) -> Example:
    """Draw an upper lid down by this share of the gap; up, if it is negative."""
    eye = Eye(example, upper, lower)
    if not eye.usable:
        return example
    below, gap = eye.opening(eye.grid)
    travel = np.maximum(amount * gap, -0.8 * SKIN)
    stretch = np.clip((below + LASHES + SKIN) / (SKIN + travel), 0, 1)
    sources = (eye.pixels - 1j * eye.axis * travel * stretch).astype(np.complex64)
    image = remap(example.image, eye.left, eye.top, sources.view(np.float32).reshape(*sources.shape, 2))
    lid = eye.share(np.maximum(travel, 0) - below)
    image[eye.window] = lid * image[eye.window] + (1 - lid) * example.image[eye.window] + 0.5

    below, gap = eye.opening(eye.points)
    travel = np.maximum(amount * gap, -0.8 * SKIN)
    covered = eye.others & (below > 0) & (below < travel)
    moving = covered.copy()
    moving[list(upper)] = True
    points = eye.in_picture(eye.points + moving * 1j * (travel - below))
    return example._replace(image=image, points=points, visible=example.visible & ~covered)


def paint_eye(example: Example, upper: Indices, lower: Indices, gaze: complex) -> Example:
    """Paint the white and a whole iris between the lids, in the eye's own tones. A point there is the pupil."""
    eye = Eye(example, upper, lower)
    below, gap = eye.opening(eye.grid)
    inside = eye.share(np.minimum(below, gap - below) - 0.02) * (np.abs(eye.grid.real - 0.5) < 0.45)
    middle_below, widest = eye.opening(0.5)
    if not eye.usable or widest < NARROW or inside.max(initial=0) < 1:
        return example
    dark, light = np.percentile(example.image[eye.window][inside > 0.5], (8, 97))
    pupil = 0.5 + 1j * (0.6 * widest - middle_below) + gaze
    iris = eye.share(IRIS - np.abs(eye.grid - pupil))
    white = light * (1 - np.square(eye.grid.real - 0.5))
    image = example.image.copy()
    image[eye.window] = inside * (iris * dark + (1 - iris) * white) + (1 - inside) * image[eye.window] + 0.5
    below, gap = eye.opening(eye.points)
    points = eye.in_picture(np.where(eye.others & (below > 0) & (below < gap), pupil, eye.points))
    return example._replace(image=image, points=points)
